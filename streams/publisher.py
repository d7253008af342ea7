"""Produce whole record batches, and return only when the broker has confirmed them."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder

from streams.settings import Settings

Headers = list[tuple[str, bytes]]
Message = tuple[bytes | None, bytes | None, Headers]
"""Key, value and headers."""
Batches = dict[tuple[str, int], list[BatchBuilder]]
"""By topic and partition."""

PLAIN, GZIP = 0, 1
FRAMING_BYTES = 1024
"""Room for what Kafka adds around one record."""
HEADER_BYTES = 8


class Publisher:
    def __init__(self, producer: AIOKafkaProducer, max_bytes: int) -> None:
        self._producer = producer
        self.max_bytes = max_bytes - FRAMING_BYTES

    def fits(self, message: Message) -> bool:
        key, value, headers = message
        parts = [key, value, *(part for name, item in headers for part in (name.encode(), item))]
        whole = b"".join(filter(None, parts)) + bytes(HEADER_BYTES * len(headers))
        return len(whole) <= self.max_bytes or len(zlib.compress(whole)) <= 0.95 * self.max_bytes

    def pack(self, topic: str, messages: Mapping[int, Iterable[Message]]) -> Batches:
        return {(topic, partition): self._pack(some) for partition, some in messages.items()}

    def _pack(self, messages: Iterable[Message]) -> list[BatchBuilder]:
        """Batches in order. Only a record too large to go plain pays for compression."""
        batches: list[BatchBuilder] = []
        batch = None
        for key, value, headers in messages:
            if batch and batch.append(timestamp=None, key=key, value=value, headers=headers):
                continue
            for codec in PLAIN, GZIP:
                batch = BatchBuilder(self.max_bytes, codec)
                batch.append(timestamp=None, key=key, value=value, headers=headers)
                if batch.size() <= self.max_bytes:
                    break
            batches.append(batch)
        return batches

    async def partitions(self, topic: str) -> int:
        return len(await self._producer.partitions_for(topic))

    async def publish(self, batches: Batches) -> None:
        """A partition number past a topic's last wraps around, which keeps each key's order."""

        async def in_order(topic: str, partition: int) -> None:
            target = partition % await self.partitions(topic)
            for batch in batches[topic, partition]:
                await (await self._producer.send_batch(batch, topic, partition=target))

        await asyncio.gather(*(in_order(*where) for where in batches))


@asynccontextmanager
async def open_publisher(settings: Settings) -> AsyncIterator[Publisher]:
    producer = AIOKafkaProducer(
        bootstrap_servers=settings.kafka.split(","), client_id="feedscore", enable_idempotence=True
    )
    await producer.start()
    yield Publisher(producer, settings.max_message_bytes)
    # Not in a `finally`: stopping waits for every send, for ever if the broker is gone.
    await producer.stop()
