"""A compacted topic of one partition, which every worker reads whole and then follows."""

import asyncio
from abc import ABC, abstractmethod

from aiokafka import TopicPartition

from streams.errors import SettingsError
from streams.kafka import topics
from streams.kafka.connection import open_admin, open_consumer
from streams.kafka.producer import Messages, Producer
from streams.kafka.range_reader import read_runs
from streams.kafka.records import Record
from streams.settings import Settings

CONFIG = {"cleanup.policy": "compact", "segment.bytes": str(32 * 2**20)}
"""The newest segment is never compacted, so a small one keeps a worker's start short."""


class SharedLog(ABC):
    def __init__(self, settings: Settings, topic: str) -> None:
        self._settings, self.topic, self._where = settings, topic, TopicPartition(topic, 0)
        self._position = 0
        self._advanced = asyncio.Condition()

    @abstractmethod
    def apply(self, records: list[Record]) -> None:
        """Take the next records. This runs in a thread."""

    async def create(self, replication: int | None = None) -> list[str]:
        created = await topics.create(self._settings, [self.topic], 1, replication, CONFIG)
        config = (await topics.configs(self._settings, [self.topic]))[self.topic]
        if "delete" in config.get("cleanup.policy", "") and config.get("retention.ms") != "-1":
            raise SettingsError(f"{self.topic} would forget: set its cleanup.policy to compact")
        return created

    async def load(self) -> None:
        """Read all that is there now, if the topic exists."""
        async with open_admin(self._settings) as admin:
            if self.topic not in await admin.list_topics():
                return
        async with open_consumer(self._settings) as consumer:
            [end] = (await consumer.end_offsets([self._where])).values()
            async for run in read_runs(consumer, {self._where: range(end)}):
                await asyncio.to_thread(self.apply, run.records)
            self._position = end

    async def follow(self) -> None:
        async with open_consumer(self._settings, fetch_max_wait_ms=500) as consumer:
            consumer.assign([self._where])
            consumer.seek(self._where, self._position)
            while True:
                if records := (await consumer.getmany(timeout_ms=1000)).get(self._where):
                    await asyncio.to_thread(self.apply, records)
                    self._position = records[-1].offset + 1
                    async with self._advanced:
                        self._advanced.notify_all()

    async def publish(self, producer: Producer, messages: Messages) -> None:
        """Return once this worker has read them back and applied them."""
        for offsets in (await producer.publish(producer.pack({self._where: messages}))).values():
            async with self._advanced:
                while self._position < offsets.stop:
                    await self._advanced.wait()
