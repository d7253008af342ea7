"""The records that have been fetched and not yet delivered."""

import asyncio
from dataclasses import dataclass

from aiokafka import TopicPartition

from scorers.sizes import SizedQueue, cut_by_size
from streams.kafka.records import Record

RECORD_OVERHEAD_BYTES = 40
"""Added to each value's size, so that a run of tombstones is bounded too."""
BATCH_SECONDS = 0.05
"""A batch's first record waits for its last, and HTTP calls wait for the whole batch."""
CHUNKS_IN_A_BATCH = 16


@dataclass(eq=False)
class Chunk:
    """Some records of one partition, in order. It is emptied when delivered or given up."""

    tp: TopicPartition
    records: list[Record]
    size: int = 0
    topic_id: str | None = None


def record_sizes(records: list[Record]) -> list[int]:
    return [len(record.value or b"") + RECORD_OVERHEAD_BYTES for record in records]


class Backlog:
    """The chunks that wait for one agent."""

    def __init__(self, max_batch_bytes: int, full_bytes: int) -> None:
        self.batch_bytes = self._max_batch_bytes = max_batch_bytes
        self._chunk_bytes, self._full_bytes = max_batch_bytes // CHUNKS_IN_A_BATCH, full_bytes
        self.in_flight = asyncio.Lock()
        self.waiting = SizedQueue[Chunk]()
        self.outstanding: dict[Chunk, None] = {}
        """The chunks that wait or are in flight, oldest first."""

    @property
    def is_full(self) -> bool:
        return self.waiting.size >= self._full_bytes

    @property
    def undelivered(self) -> int:
        return sum(len(chunk.records) for chunk in self.outstanding)

    def add(self, tp: TopicPartition, records: list[Record], topic_id: str | None = None) -> Chunk:
        """Queue the records in chunks, and return the last chunk."""
        sizes = record_sizes(records)
        for part in cut_by_size(sizes, self._chunk_bytes):
            chunk = Chunk(tp, records[part], sum(sizes[part]), topic_id)
            self.waiting.put(chunk, chunk.size)
            self.outstanding[chunk] = None
        return chunk

    def pace(self, size: int, seconds: float) -> None:
        """Given what a batch took, size the next ones to take `BATCH_SECONDS`."""
        # A batch that is far from full says little about a full one.
        if size > self.batch_bytes / 2 or seconds > BATCH_SECONDS:
            wanted = (self.batch_bytes + size * BATCH_SECONDS / max(seconds, 1e-6)) / 2
            self.batch_bytes = int(min(max(wanted, self._chunk_bytes), self._max_batch_bytes))

    def put_back(self, chunks: list[Chunk]) -> None:
        """Return a batch to the front, and empty its list, so that none of it is acknowledged."""
        for chunk in [*chunks, *self.waiting.take(self.waiting.size)]:
            self.waiting.put(chunk, chunk.size)
        chunks.clear()

    def release(self, chunk: Chunk) -> None:
        del self.outstanding[chunk]
        chunk.records = []

    def clear(self) -> None:
        self.waiting.take(self.waiting.size)
        for chunk in list(self.outstanding):
            self.release(chunk)
