"""Carry fresh outputs to Redis without making the next batch wait."""

import asyncio
from collections.abc import Mapping

import redis
from aiokafka import TopicPartition

from streams.redis_view.writer import Part, RedisWriter, Writes

MAX_UNWRITTEN = 256
"""Records. With more than these, scoring waits for Redis."""
PAUSE_SECONDS = 0.01
"""Between writes, so that the small batches of a light load share them."""


class WriteBehind:
    """It never raises or retries: the topics hold what Redis misses."""

    def __init__(self, writer: RedisWriter, rejected_topic: str) -> None:
        self._writer, self._rejected_topic = writer, rejected_topic
        self._parts: dict[TopicPartition, Part] = {}
        self._arrived, self._writing = asyncio.Event(), asyncio.Lock()

    async def add(
        self, writes: Mapping[TopicPartition, Writes], offsets: Mapping[TopicPartition, range]
    ) -> None:
        for where, new in writes.items():
            span = offsets[where]
            _, before, earlier = self._parts.get(where) or (where, range(span.start), None)
            # Where another worker's records came between ours, ours are not the whole range.
            if len(span) != new.records or before.stop != span.start:
                self._writer.gap.set()
            elif earlier:
                self._parts[where] = where, range(before.start, span.stop), earlier.then(new)
            else:
                self._parts[where] = where, span, new
        if sum(len(span) for _, span, _ in self._parts.values()) > MAX_UNWRITTEN:
            await self.flush()
        else:
            self._arrived.set()

    def wake(self) -> None:
        """Write the cache's new entries soon, even if no output comes."""
        self._arrived.set()

    async def run(self) -> None:
        while await self._arrived.wait():
            self._arrived.clear()
            await self.flush()
            await asyncio.sleep(PAUSE_SECONDS)

    async def flush(self) -> None:
        """One round trip."""
        async with self._writing:
            # An eviction goes by the entry that it finds, so the entries go first.
            parts = sorted(self._parts.values(), key=lambda p: p[0].topic == self._rejected_topic)
            self._parts = {}
            try:
                if self._writer.available and await self._writer.write(parts):
                    return
            except redis.RedisError as error:
                self._writer.lost(error)
            if parts:
                self._writer.gap.set()
