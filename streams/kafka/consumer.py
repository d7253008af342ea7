"""A Faust consumer whose events are chunks: runs of records from one partition.

Faust's cost is for each event, so a chunk spreads it over many records. This consumer also keeps
its own account of what may be committed, because Faust's can pass a record that was never
acknowledged.
"""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError, UnknownMemberIdError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message
from mode.utils.futures import maybe_async

from scorers.runtime.batching import cut_by_size
from streams.kafka.connection import client_options
from streams.kafka.producer import METADATA_AGE_MS
from streams.kafka.records import Record, leave_uncopied
from streams.settings import Settings

log = logging.getLogger("feedscore")

MAX_RECORDS = 8192
FETCH_BYTES = 8_000_000
SESSION_MS = 6000
"""How long a killed worker keeps its partitions: the least that brokers allow by default."""
RECORD_OVERHEAD_BYTES = 40
"""Added to each value's size, so that a run of tombstones is bounded too."""
BATCHES_AHEAD = 2
FETCH_WAIT_MS = 100
"""A broker answers one fetch at a time: a long wait on idle partitions stalls the busy ones."""
HELD_BACK_POLL_SECONDS = 0.02


class Chunk(Message):
    __slots__ = ("records", "size", "values")

    def __init__(self, tp: TP, records: list[Record], values: list[bytes], generation: int) -> None:
        first = records[0]
        super().__init__(
            *tp, first.offset, 0.0, 0, None, None, b"", None, tp=tp, generation_id=generation
        )
        self.records, self.values = records, values
        """Emptied once they are acknowledged, or given up in a rebalance."""
        self.size = sum(map(len, values)) + RECORD_OVERHEAD_BYTES * len(values)


class Backlog:
    """One topic's chunks that wait for its agent."""

    def __init__(self, batch_bytes: int) -> None:
        self.batch_bytes = batch_bytes
        self.in_flight = asyncio.Lock()
        self.unacknowledged: Counter[TP] = Counter()
        self._chunks: deque[Chunk] = deque()
        self._size = 0

    @property
    def full(self) -> bool:
        return self._size >= BATCHES_AHEAD * self.batch_bytes

    def add(self, tp: TP, records: list[Record], generation: int) -> Chunk:
        """Returns the last of their chunks."""
        values = [record.value or b"" for record in records]
        chunks = [Chunk(tp, records, values, generation)]
        if chunks[0].size > self.batch_bytes:
            sizes = map(RECORD_OVERHEAD_BYTES.__add__, map(len, values))
            parts = cut_by_size(sizes, self.batch_bytes)
            chunks = [Chunk(tp, records[part], values[part], generation) for part in parts]
        self._chunks += chunks
        self.unacknowledged[tp] += len(records)
        self._size += sum(chunk.size for chunk in chunks)
        return chunks[-1]

    def take(self) -> list[Chunk]:
        """The oldest chunk, and as many more as fit in a batch."""
        taken: list[Chunk] = []
        size = 0
        while self._chunks and (not taken or size + self._chunks[0].size <= self.batch_bytes):
            taken.append(self._chunks.popleft())
            size += taken[-1].size
        self._size -= size
        return taken

    def release(self, chunk: Chunk) -> None:
        self.unacknowledged[chunk.tp] -= len(chunk.records)
        chunk.records, chunk.values = [], []

    def clear(self) -> None:
        while self._chunks:
            self.release(self._chunks.pop())
        self._size = 0


class Fetched(NamedTuple):
    epoch: int
    records: dict[TP, list[Record]]
    positions: dict[TP, int]


class ChunkThread(driver.AIOKafkaConsumerThread):
    """Faust's consumer thread, run on the main loop: a hop between threads delays every batch."""

    consumer: "ChunkConsumer"

    async def start(self) -> None:
        self._thread_started.set()
        await self._default_start()

    async def stop(self) -> None:
        if self._started.is_set() and not self._stopped.is_set():
            self._stopped.set()
            await self._shutdown_thread()

    async def call_thread(self, fun: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return await maybe_async(fun(*args, **kwargs))

    def _create_worker_consumer(self, transport: driver.Transport) -> AIOKafkaConsumer:
        """Faust has no setting for several of these."""
        settings = self.consumer.app.settings
        return AIOKafkaConsumer(
            **client_options(settings),
            group_id=settings.group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            fetch_max_wait_ms=FETCH_WAIT_MS,
            fetch_max_bytes=FETCH_BYTES,
            session_timeout_ms=SESSION_MS,
            heartbeat_interval_ms=1000,
            rebalance_timeout_ms=60_000,
            metadata_max_age_ms=METADATA_AGE_MS,
        )

    async def on_start(self) -> None:
        await super().on_start()
        leave_uncopied(self._ensure_consumer(), self._is_held_back)

    def _is_held_back(self, partition: TopicPartition) -> bool:
        return self.consumer.app.backlogs[partition.topic].full

    async def fetch(self, partitions: set[TP], seconds: float) -> Fetched:
        """With the epoch that the records belong to."""
        consumer = self._ensure_consumer()
        with consumer._subscription.fetch_context():
            records = await consumer._fetcher.fetched_records(partitions, seconds, MAX_RECORDS)
        positions = {tp: state._position for tp, state in self.states().items()}
        return Fetched(self.consumer.epoch, records, positions)

    def states(self) -> dict[TP, Any]:
        """Of the assigned partitions whose position is known."""
        subscription = self._ensure_consumer()._subscription.subscription
        assignment = subscription and subscription.assignment
        states = (
            {TP(*tp): assignment.state_value(tp) for tp in assignment.tps} if assignment else {}
        )
        return {tp: state for tp, state in states.items() if state._position is not None}

    async def _commit(self, offsets: Mapping[TP, int]) -> bool:
        """Faust would crash on a commit that fails. A later one covers the same records."""
        consumer = self._ensure_consumer()
        assigned = consumer.assignment()
        try:
            await consumer.commit(
                {TopicPartition(*tp): at for tp, at in offsets.items() if tp in assigned}
            )
        except (CommitFailedError, IllegalStateError, UnknownMemberIdError) as error:
            log.warning(
                "a commit came too late, so some events will repeat: %s", type(error).__name__
            )
            return False
        return True


class ChunkConsumer(driver.Consumer):
    app: "ChunkApp"
    _thread: ChunkThread

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.epoch = 0
        """Rises each time the partitions are given up. Records from before are fetched anew."""
        self._confirmed: dict[TP, int] = {}
        super().__init__(*args, **kwargs)

    @asynccontextmanager
    async def batch(self, topic: str) -> AsyncIterator[list[Chunk]]:
        """The chunks that wait. Leaving the block unharmed acknowledges them.

        After a failure, take no more: the next batch's offsets would pass these records.
        """
        backlog = self.app.backlogs[topic]
        async with backlog.in_flight:
            chunks = backlog.take()
            yield chunks
            for chunk in chunks:
                self._confirmed[chunk.tp] = chunk.records[-1].offset + 1
                backlog.release(chunk)

    def lag(self, topic: str) -> int:
        """As of the last fetch from each partition."""
        states = [state for tp, state in self._thread.states().items() if tp.topic == topic]
        unfetched = sum(max((state.lso or 0) - (state._position or 0), 0) for state in states)
        return unfetched + self.app.backlogs[topic].unacknowledged.total()

    def partitions(self, topic: str) -> set[int]:
        return {tp.partition for tp in self.assignment() if tp.topic == topic}

    def _new_consumer_thread(self) -> ChunkThread:
        return ChunkThread(self, loop=self.loop, thread_loop=self.loop, beacon=self.beacon)

    async def _drain_messages(self, fetcher: Any) -> None:
        while not (self.should_stop or fetcher.should_stop):
            await self.can_resume_flow.wait()
            assigned = self.assignment()
            wanted = {tp for tp in assigned if not self.app.backlogs[tp.topic].full}
            if not wanted:
                await asyncio.sleep(HELD_BACK_POLL_SECONDS)
                continue
            seconds = 1.0 if wanted == assigned else HELD_BACK_POLL_SECONDS
            fetched = await self._thread.fetch(wanted, seconds)
            await self.can_resume_flow.wait()
            if fetched.epoch != self.epoch:
                continue
            generation = self.app.consumer_generation_id
            newest = {
                tp.topic: self.app.backlogs[tp.topic].add(TP(*tp), records, generation)
                for tp, records in fetched.records.items()
            }
            # With nothing unacknowledged, only markers and aborted records lie before a position.
            for tp, position in fetched.positions.items():
                if not self.app.backlogs[tp.topic].unacknowledged[tp]:
                    self._confirmed[tp] = position
            for chunk in newest.values():
                await self.callback(chunk)

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        await self.wait_empty()
        await super().on_partitions_revoked(revoked)

    async def wait_empty(self) -> None:
        """Drop what waits, finish what is in flight, and commit."""
        self.stop_flow()
        self.epoch += 1
        for backlog in self.app.backlogs.values():
            backlog.clear()
        for backlog in self.app.backlogs.values():
            async with backlog.in_flight:
                pass
        await self.maybe_wait_for_commit_to_finish()
        await self.commit()
        self._confirmed.clear()

    def _filter_committable_offsets(self, tps: Iterable[TP]) -> dict[TP, int]:
        return {tp: at for tp, at in self._confirmed.items() if self._should_commit(tp, at)}

    async def perform_seek(self) -> None:
        """aiokafka starts each assignment at the committed offsets already."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's alarms count its own events, and would take a long backlog for a hang."""


class ChunkApp(faust.App):
    consumer: ChunkConsumer

    class BootStrategy(faust.App.BootStrategy):  # type: ignore[misc, valid-type]
        # Faust's producer only warns when a send fails. See publisher.py.
        enable_kafka_producer = False
        enable_web = False

    def __init__(self, settings: Settings, batch_bytes: dict[str, int]) -> None:
        self.settings = settings
        self.backlogs = {topic: Backlog(size) for topic, size in batch_bytes.items()}
        super().__init__(
            settings.group,
            broker=[f"kafka://{server.strip()}" for server in settings.kafka.split(",")],
            broker_commit_interval=1.0,
            key_serializer="raw",
            value_serializer="raw",
            stream_buffer_maxsize=2**20,
            stream_recovery_delay=0.0,
            table_standby_replicas=0,
            topic_disable_leader=True,
            web_enabled=False,
            loop=asyncio.get_running_loop(),
        )

    def _new_consumer(self) -> ChunkConsumer:
        return ChunkConsumer(
            self.transport,
            callback=self.topics.on_message,
            on_partitions_revoked=self._on_partitions_revoked,
            on_partitions_assigned=self._on_partitions_assigned,
            loop=self.loop,
            beacon=self.beacon,
        )

    def _create_directories(self) -> None:
        """There are no tables, so nothing goes on disk."""

    async def raise_on_crash(self) -> None:
        await self._crashed.wait()
        raise self.crash_reason or RuntimeError("Faust crashed")
