"""Carry fresh outputs to Redis without making the next batch wait."""

import asyncio

from aiokafka import TopicPartition

from streams.redis_view.connection import FAILURES
from streams.redis_view.writer import Part, RedisWriter, ShardWrites

MAX_UNWRITTEN = 4096
"""Redis takes one batch while the next is scored. With more records than this, scoring waits."""
PAUSE_SECONDS = 0.025
"""Writes are this far apart, so that the small batches of a light load share them."""


class WriteBehind:
    """It never raises or retries, because the topics hold whatever Redis misses."""

    def __init__(self, writer: RedisWriter) -> None:
        self._writer = writer
        self._parts: list[Part] = []
        self._unwritten = 0
        self._arrived, self._writing = asyncio.Event(), asyncio.Lock()

    def add(
        self, where: TopicPartition, offsets: range, records: int, writes: list[ShardWrites]
    ) -> None:
        """Queue `records` outputs that lie somewhere in `offsets`."""
        self._parts.append(Part(where, offsets if len(offsets) == records else range(0), writes))
        self._unwritten += records
        self.wake()

    async def make_room(self) -> None:
        if self._unwritten > MAX_UNWRITTEN:
            await self.flush()

    def wake(self) -> None:
        """Write soon, if only the cache's new entries."""
        self._arrived.set()

    async def run(self) -> None:
        while await self._arrived.wait():
            self._arrived.clear()
            await self.flush()
            await asyncio.sleep(PAUSE_SECONDS)

    async def flush(self) -> None:
        async with self._writing:
            parts, self._parts, self._unwritten = self._parts, [], 0
            try:
                if self._writer.available and await self._writer.write(parts):
                    return
            except FAILURES as error:
                await self._writer.lost(error)
            if parts:
                self._writer.gap.set()
