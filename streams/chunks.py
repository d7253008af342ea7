"""A Faust consumer whose events are chunks: runs of records from one partition.

Faust's cost is for each event, so a chunk spreads it over many records. This consumer also keeps
its own account of what may be committed, because Faust's can pass a record that was never
acknowledged. Every use of a private part of Faust or aiokafka is in this module.
"""

import asyncio
from collections import OrderedDict, deque
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any, Protocol

import faust
from aiokafka import AIOKafkaConsumer
from aiokafka.consumer.fetcher import FetchResult
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message

from scorers.batching import cut_by_size

RECORD_OVERHEAD_BYTES = 40
"""Added to each value's size, so that a run of tombstones is bounded too."""
BATCHES_AHEAD = 2
FETCH_WAIT_MS = 100
"""A broker answers one fetch at a time: a long wait on idle partitions stalls the busy ones."""
HELD_BACK_POLL_SECONDS = 0.02


class Record(Protocol):
    """aiokafka's record as it is decoded, before it is copied into a `ConsumerRecord`."""

    offset: int
    timestamp: int | None
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]]


class Chunk(Message):
    __slots__ = ("records", "size")

    def __init__(self, tp: TP, records: list[Record], size: int, generation: int) -> None:
        first = records[0]
        super().__init__(
            *tp, first.offset, 0.0, 0, None, None, b"", None, tp=tp, generation_id=generation
        )
        self.records = records
        """Emptied once they are acknowledged, or given up in a rebalance."""
        self.size = size


class Backlog:
    """One topic's chunks that wait for its agent."""

    def __init__(self, batch_bytes: int) -> None:
        self.batch_bytes = batch_bytes
        self.in_flight = asyncio.Lock()
        self.unacknowledged = 0
        self._chunks: deque[Chunk] = deque()
        self._size = 0

    @property
    def full(self) -> bool:
        return self._size >= BATCHES_AHEAD * self.batch_bytes

    def add(self, tp: TP, records: list[Record], generation: int) -> list[Chunk]:
        sizes = [len(record.value or b"") + RECORD_OVERHEAD_BYTES for record in records]
        chunks = [
            Chunk(tp, records[part], sum(sizes[part]), generation)
            for part in cut_by_size(sizes, self.batch_bytes)
        ]
        self._chunks += chunks
        self.unacknowledged += len(records)
        self._size += sum(sizes)
        return chunks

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
        self.unacknowledged -= len(chunk.records)
        chunk.records = []

    def clear(self) -> None:
        while self._chunks:
            self.release(self._chunks.pop())
        self._size = 0


class UncopiedFetches(OrderedDict[TP, Any]):
    """Stands in for one fetcher's buffer. Making `ConsumerRecord`s is most of aiokafka's cost."""

    def __setitem__(self, tp: TP, fetched: Any) -> None:
        if isinstance(fetched, FetchResult):
            fetched._partition_records._consumer_record = lambda _, record: record
        super().__setitem__(tp, fetched)


class ChunkThread(driver.AIOKafkaConsumerThread):
    consumer: "ChunkConsumer"

    def _create_worker_consumer(self, transport: driver.Transport) -> AIOKafkaConsumer:
        # Faust has no setting for either.
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        consumer._fetch_max_wait_ms = FETCH_WAIT_MS
        return consumer

    async def on_start(self) -> None:
        await super().on_start()
        self._ensure_consumer()._fetcher._records = UncopiedFetches()

    async def fetch(self, partitions: set[TP], seconds: float) -> tuple[int, dict[TP, Any]]:
        """Runs in this thread, which also hears of rebalances, so the epoch fits the records."""
        consumer = self._ensure_consumer()
        with consumer._subscription.fetch_context():
            records = await consumer._fetcher.fetched_records(
                partitions, seconds, consumer._max_poll_records
            )
        return self.consumer.epoch, records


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
        subscription = self._thread._ensure_consumer()._subscription.subscription
        assignment = subscription and subscription.assignment
        states = (
            [assignment.state_value(tp) for tp in assignment.tps if tp.topic == topic]
            if assignment
            else []
        )
        unfetched = [
            max((state.lso or 0) - position, 0)
            for state in states
            if (position := state._position) is not None
        ]
        return sum(unfetched) + self.app.backlogs[topic].unacknowledged

    def _new_consumer_thread(self) -> ChunkThread:
        return ChunkThread(self, loop=self.loop, beacon=self.beacon)

    async def _drain_messages(self, fetcher: Any) -> None:
        while not (self.should_stop or fetcher.should_stop):
            await self.can_resume_flow.wait()
            assigned = self.assignment()
            wanted = {tp for tp in assigned if not self.app.backlogs[tp.topic].full}
            if not wanted:
                await asyncio.sleep(HELD_BACK_POLL_SECONDS)
                continue
            seconds = 1.0 if wanted == assigned else HELD_BACK_POLL_SECONDS
            epoch, fetched = await self._thread.call_thread(self._thread.fetch, wanted, seconds)
            await self.can_resume_flow.wait()
            if epoch != self.epoch:
                continue
            generation = self.app.consumer_generation_id
            chunks = [
                chunk
                for tp, records in fetched.items()
                for chunk in self.app.backlogs[tp.topic].add(TP(*tp), records, generation)
            ]
            for chunk in chunks:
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

    def __init__(self, group: str, kafka: str, batch_bytes: dict[str, int]) -> None:
        self.backlogs = {topic: Backlog(size) for topic, size in batch_bytes.items()}
        super().__init__(
            group,
            broker=[f"kafka://{server.strip()}" for server in kafka.split(",")],
            broker_client_id="feedscore",
            broker_commit_interval=1.0,
            broker_heartbeat_interval=1.0,
            broker_session_timeout=10.0,
            broker_max_poll_records=4096,
            consumer_auto_offset_reset="earliest",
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
