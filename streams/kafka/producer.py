"""Produce whole record batches, and return only when the broker has confirmed them."""

import asyncio
import time
import zlib
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.producer.message_accumulator import BatchBuilder

from streams.errors import ServiceError
from streams.kafka import patches, topics
from streams.kafka.codecs import open_registry
from streams.kafka.connection import METADATA_AGE_MS, client_options
from streams.settings import Settings

Headers = list[tuple[str, bytes]]
Encode = Callable[[bytes], bytes]
Batches = dict[TopicPartition, list[BatchBuilder]]

PLAIN, GZIP = 0, 1
FRAMING_BYTES = 1024
"""Room for what Kafka adds around one record."""
HEADER_BYTES = 8


@dataclass
class Messages:
    """For one partition, in columns, so that packing them runs no Python for each."""

    keys: list[bytes | None] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    headers: list[Headers] = field(default_factory=list)

    def add(self, key: bytes | None, value: bytes | None, headers: Headers) -> None:
        self.keys.append(key)
        self.values.append(value)
        self.headers.append(headers)


class Producer:
    def __init__(
        self, client: AIOKafkaProducer, limits: topics.Limits, encoders: Mapping[str, Encode]
    ) -> None:
        """`encoders` turn JSON into the format of the topics that have another."""
        self._client, self._encoders = client, encoders
        self.max_bytes, self._may_compress = limits.max_bytes - FRAMING_BYTES, limits.keeps_gzip

    def fits(self, key: bytes | None, value: bytes | None, headers: Headers) -> bool:
        parts = [key, value, *(part for name, item in headers for part in (name.encode(), item))]
        whole = b"".join(filter(None, parts)) + bytes(HEADER_BYTES * len(headers))
        if len(whole) <= self.max_bytes:
            return True
        return self._may_compress and len(zlib.compress(whole)) <= 0.95 * self.max_bytes

    @property
    def too_large(self) -> str:
        """Say why a record does not fit, and what to do."""
        how = "even compressed" if self._may_compress else "and the topic may not keep gzip"
        return (
            f"over {self.max_bytes} bytes, {how}: raise the topic's max.message.bytes and "
            "FEEDSCORE_MAX_MESSAGE_BYTES"
        )

    def pack(self, messages: Mapping[TopicPartition, Messages]) -> Batches:
        return {
            where: self._pack(self._encoded(where.topic, some))
            for where, some in messages.items()
            if some.keys
        }

    def _encoded(self, topic: str, messages: Messages) -> Messages:
        if not (encode := self._encoders.get(topic)):
            return messages
        return Messages(
            messages.keys, [value and encode(value) for value in messages.values], messages.headers
        )

    def _pack(self, messages: Messages) -> list[BatchBuilder]:
        """Fill batches in order. Only a record too large to go plain pays for compression."""
        batches, packed, now = [], 0, int(time.time() * 1000)
        while packed < len(messages.keys):
            rest = messages.keys[packed:], messages.values[packed:], messages.headers[packed:]
            for codec in PLAIN, GZIP:
                batch = BatchBuilder(self.max_bytes, codec)
                patches.append_all(batch, now, *rest)
                if batch.size() <= self.max_bytes:
                    break
            batches.append(batch)
            packed += batch.record_count()
        return batches

    async def partitions(self, topic: str) -> int:
        return len(await self._client.partitions_for(topic))

    async def publish(self, batches: Batches) -> dict[TopicPartition, range]:
        """Wait out any outage, and return the offsets that each partition's records lie in."""

        async def in_order(where: TopicPartition) -> range:
            starts = []
            for batch in batches[where]:
                sending = await self._client.send_batch(
                    batch, where.topic, partition=where.partition
                )
                starts.append((await sending).offset)
            return range(starts[0], starts[-1] + batch.record_count())

        try:
            if len(batches) == 1:
                return {where: await in_order(where) for where in batches}
            return dict(zip(batches, await asyncio.gather(*map(in_order, batches)), strict=True))
        except KafkaError as error:
            raise ServiceError(f"Kafka refused an output: {error!r}") from error


@asynccontextmanager
async def open_producer(
    settings: Settings, names: Collection[str], events: Mapping[str, type] | None = None
) -> AsyncIterator[Producer]:
    """`events` has the type of each topic that follows `output_format`."""
    await topics.require(settings, names)
    limits = await topics.limits(settings, names)
    encoders = {}
    if settings.output_format == "avro" and events and (registry := open_registry(settings)):
        encoders = {topic: registry.writer(topic, event) for topic, event in events.items()}
    client = AIOKafkaProducer(
        **client_options(settings), enable_idempotence=True, metadata_max_age_ms=METADATA_AGE_MS
    )
    patches.never_expire(client)
    try:
        await client.start()
        yield Producer(client, limits, encoders)
    except BaseException:
        await patches.abort(client)
        raise
    await client.stop()
