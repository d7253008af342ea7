"""Fetch into backlogs, and commit up to the oldest record that is not yet delivered."""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence

from aiokafka import (
    AIOKafkaConsumer,
    ConsumerRebalanceListener,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)

from streams import metrics
from streams.errors import ServiceError
from streams.kafka.backlog import Backlog, Chunk
from streams.kafka.connection import METADATA_AGE_MS, client_options
from streams.kafka.patches import leave_uncopied
from streams.kafka.topic_ids import TopicIds, open_topic_ids
from streams.settings import Settings

log = logging.getLogger("feedscore")

FETCH_BYTES = 8_000_000
FETCH_WAIT_MS = 100
"""A broker answers one fetch at a time, so a long wait on idle partitions stalls the busy ones."""
MAX_BACKLOG_BYTES = 32_000_000
BEHIND_RECORDS, BEHIND_PAUSE_SECONDS = 600, 0.01
"""A worker that is behind fetches less often. Small fetches would take the CPU that it lacks."""
SESSION_MS = 6000
"""A killed worker keeps its partitions this long. Brokers allow no less by default."""
MAX_POLL_INTERVAL_MS = 300_000
COMMIT_SECONDS = 1.0
SKIPPED = "skipped by retention: "
"""Opens a commit's metadata, where `doctor` reads it."""

Notify = Callable[[Backlog, Chunk], Awaitable[None]]


class Consumer(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, settings: Settings, backlogs: Mapping[str, Sequence[Backlog]]) -> None:
        """A topic's records enter its first backlog. Its agent may move some to the others."""
        self._settings, self._backlogs = settings, backlogs
        self._client = AIOKafkaConsumer(
            **client_options(settings),
            group_id=settings.group,
            enable_auto_commit=False,
            # A reset would hide that records were lost.
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_wait_ms=FETCH_WAIT_MS,
            fetch_max_bytes=FETCH_BYTES,
            session_timeout_ms=SESSION_MS,
            heartbeat_interval_ms=1000,
            rebalance_timeout_ms=60_000,
            max_poll_interval_ms=MAX_POLL_INTERVAL_MS,
            metadata_max_age_ms=METADATA_AGE_MS,
        )
        self.joined = asyncio.Event()
        self.left_at = self.answered_at = time.monotonic()
        """When it last gave up its partitions, and when the group's broker last answered."""
        self._committing = asyncio.Lock()
        self._committed: dict[TopicPartition, int] = {}
        self._fetched_to: dict[TopicPartition, int] = {}
        self._resumed_at: dict[TopicPartition, float] = {}
        self._topic_ids: TopicIds = {}
        self._skipped = Counter[TopicPartition]()

    async def start(self) -> None:
        async with open_topic_ids(self._settings) as ask:
            self._topic_ids = await ask(self._backlogs)
        await self._client.start()
        leave_uncopied(self._client)
        self._client.subscribe(list(self._topic_ids), listener=self)

    async def watch_topics(self) -> None:
        """Subscribe to a topic once it exists, and read one that is created anew from its start."""
        async with open_topic_ids(self._settings) as ask:
            while True:
                await asyncio.sleep(COMMIT_SECONDS)
                with contextlib.suppress(errors.KafkaError):
                    for topic, id_ in (await ask(self._backlogs)).items():
                        if topic not in self._topic_ids:
                            self._topic_ids[topic] = id_
                            await self.on_partitions_revoked()
                            self._client.subscribe(list(self._topic_ids), listener=self)
                        elif id_ != self._topic_ids[topic] and id_:
                            await self._start_over(topic, id_)

    async def _start_over(self, topic: str, id_: str) -> None:
        log.warning("%s has been created anew; reading it from its start", topic)
        self._topic_ids[topic] = id_
        for tp in self._client.assignment():
            if tp.topic == topic:
                self._client.seek(tp, 0)
        # The worker that gets a partition in the meantime starts at its committed offset.
        await self._commit()

    async def fetch_forever(self, notify: Notify) -> None:
        """It polls even with nothing to fetch, or aiokafka would leave the group for good."""
        while True:
            try:
                fetched = await self._client.getmany(timeout_ms=1000)
            except errors.NoOffsetForPartitionError as error:
                await self._restart(error.args[0], None)
            except errors.OffsetOutOfRangeError as error:
                await self._restart(*next(iter(error.args[0].items())))
            except errors.GroupAuthorizationFailedError:
                raise ServiceError(
                    f"Kafka denies Read on the group {self._settings.group}: add that ACL"
                ) from None
            except errors.TopicAuthorizationFailedError as error:
                raise ServiceError(
                    f"Kafka denies Read on the topic {error.args[0]}: add that ACL"
                ) from None
            else:
                # Nothing is awaited until they are in a backlog, or a commit could pass them.
                newest = {}
                for tp, records in fetched.items():
                    backlog = self._backlogs[tp.topic][0]
                    newest[backlog] = backlog.add(tp, records, self._topic_ids[tp.topic])
                    self._fetched_to[tp] = records[-1].offset + 1
                    self._pause_if_full(tp)
                for backlog, chunk in newest.items():
                    await notify(backlog, chunk)
                if any(backlog.undelivered >= BEHIND_RECORDS for backlog in newest):
                    await asyncio.sleep(BEHIND_PAUSE_SECONDS)

    def _pause_if_full(self, tp: TopicPartition) -> None:
        """Pausing drops a fetch that is under way, so each partition may first deliver one."""
        backlogs = self._backlogs[tp.topic]
        if backlogs[0].waiting.size > MAX_BACKLOG_BYTES:
            self._client.pause(
                *(each for each in self._client.assignment() if each.topic == tp.topic)
            )
        elif any(backlog.is_full for backlog in backlogs):
            self._client.pause(tp)

    def _resume_if_room(self) -> None:
        for tp in self._client.paused():
            if not any(backlog.is_full for backlog in self._backlogs[tp.topic]):
                self._client.resume(tp)
                self._resumed_at[tp] = time.time()

    async def _restart(self, tp: TopicPartition, offset: int | None) -> None:
        """Go to the oldest record. If this fails, the next fetch raises the same error again."""
        with contextlib.suppress(errors.KafkaError):
            oldest = (await self._client.beginning_offsets([tp]))[tp]
            self._client.seek(tp, oldest)
            if offset is not None and offset < oldest:
                self._skipped[tp] += oldest - offset
                metrics.SKIPPED.labels(tp.topic).inc(oldest - offset)
                log.error(
                    "retention removed offsets %d to %d of %s partition %d before they were read",
                    *(offset, oldest - 1, *tp),
                )
            elif offset is not None:
                log.warning("%s partition %d is shorter than it was; reading it all", *tp)

    @contextlib.asynccontextmanager
    async def batch(self, backlog: Backlog) -> AsyncIterator[list[Chunk]]:
        """Take the chunks that wait. Leaving the block with no error acknowledges them."""
        await self.joined.wait()
        async with backlog.in_flight:
            chunks = backlog.waiting.take(backlog.batch_bytes) if self.joined.is_set() else []
            self._resume_if_room()
            yield chunks
            for chunk in chunks:
                backlog.release(chunk)

    async def commit_forever(self) -> None:
        any_partition = TopicPartition(next(iter(self._backlogs)), 0)
        while True:
            await asyncio.sleep(COMMIT_SECONDS)
            with contextlib.suppress(errors.KafkaError):
                if self.joined.is_set() and not await self._commit():
                    # With nothing to commit, this shows whether the broker still answers.
                    await self._client.committed(any_partition)
                self.answered_at = time.monotonic()

    async def _commit(self) -> bool:
        """Return whether there was anything to commit."""
        async with self._committing:
            offsets = await self._positions()
            for backlog in self._every_backlog():
                for chunk in backlog.outstanding:
                    if chunk.topic_id != self._topic_ids[chunk.tp.topic]:
                        continue
                    first = chunk.records[0].offset
                    offsets[chunk.tp] = min(first, offsets.get(chunk.tp, first))
            if not (new := dict(offsets.items() - self._committed.items())):
                return False
            notes = {tp: f"{SKIPPED}{count}" for tp, count in self._skipped.items()}
            try:
                await self._client.commit(
                    {tp: OffsetAndMetadata(at, notes.get(tp, "")) for tp, at in new.items()}
                )
                self._committed |= new
            except (errors.CommitFailedError, errors.IllegalStateError) as error:
                log.warning(
                    "a commit came too late, so some events will repeat: %s", type(error).__name__
                )
            return True

    async def _positions(self) -> dict[TopicPartition, int]:
        """Return those that are known now. A position passes markers and aborted records."""
        positions = {}
        for tp in self._client.assignment():
            with contextlib.suppress(TimeoutError, errors.IllegalStateError):
                async with asyncio.timeout(0):
                    positions[tp] = await self._client.position(tp)
        self._fetched_to |= positions
        return positions

    def _every_backlog(self) -> list[Backlog]:
        return [backlog for backlogs in self._backlogs.values() for backlog in backlogs]

    async def on_partitions_revoked(self, revoked: object = None) -> None:
        """Finish what is in flight, commit, and drop what waits."""
        self.joined.clear()
        self.left_at = time.monotonic()
        for backlog in self._every_backlog():
            async with backlog.in_flight:
                pass
        try:
            await self._commit()
        finally:
            for backlog in self._every_backlog():
                backlog.clear()

    async def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._committed, self._fetched_to = {}, {}
        self._resumed_at = dict.fromkeys(assigned, time.time())
        self.answered_at = time.monotonic()
        self.joined.set()

    async def stop(self) -> None:
        """Call this after cancelling `fetch_forever` and `commit_forever`."""
        if self.joined.is_set():
            await self.on_partitions_revoked()
        await self._client.stop()

    def partitions(self, topic: str) -> set[int]:
        return {tp.partition for tp in self._client.assignment() if tp.topic == topic}

    def lag(self, topic: str) -> int:
        """Count the records up to the end of each partition, as of its last fetch."""
        unfetched = sum(
            max((self._client.last_stable_offset(tp) or 0) - self._fetched_to[tp], 0)
            for tp in self._client.assignment() & self._fetched_to.keys()
            if tp.topic == topic
        )
        return unfetched + sum(backlog.undelivered for backlog in self._backlogs.get(topic, ()))

    def silent_seconds(self) -> float:
        """Return how long the group's broker, or a partition's leader, has not answered."""
        fetched_at = [
            max((self._client.last_poll_timestamp(tp) or 0) / 1000, self._resumed_at[tp])
            for tp in (self._client.assignment() - self._client.paused()) & self._resumed_at.keys()
        ]
        unfetched = time.time() - min(fetched_at, default=time.time())
        return max(unfetched, time.monotonic() - self.answered_at)
