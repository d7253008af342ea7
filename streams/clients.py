"""The two ends of the topics, for `send`, `tail` and the demo."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from typing import Any

import orjson
from aiokafka import AIOKafkaConsumer, ConsumerRecord
from aiokafka.partitioner import murmur2

from scorers.parsing import Parser
from streams import topics
from streams.errors import ServiceError
from streams.publisher import Message, Publisher, open_publisher
from streams.settings import Settings


async def send(
    publisher: Publisher, topic: str, parser: Parser[Any], values: Iterable[bytes]
) -> list[int]:
    """Publish JSON keyed by its id, on the partition that Java clients choose for that key.

    Returns the positions of the values too large to send.
    """
    partitions = await publisher.partitions(topic)
    messages: dict[int, list[Message]] = defaultdict(list)
    too_large = []
    for position, value in enumerate(values):
        key = str(event["id"]).encode() if (event := parser.head(value)) else None
        if publisher.fits((key, value, [])):
            messages[(murmur2(key or b"") & 0x7FFFFFFF) % partitions].append((key, value, []))
        else:
            too_large.append(position)
    await publisher.publish(publisher.pack(topic, messages))
    return too_large


async def send_all(
    settings: Settings, topic: str, parser: Parser[Any], batches: Iterable[list[bytes]]
) -> int:
    await topics.require(settings.kafka, [topic])
    read, too_large = 0, []
    async with open_publisher(settings) as publisher:
        for values in batches:
            too_large += [read + at + 1 for at in await send(publisher, topic, parser, values)]
            read += len(values)
    if too_large:
        raise ServiceError(
            f"sent all but {len(too_large)} records, the first of them number {too_large[0]}: "
            f"they are over FEEDSCORE_MAX_MESSAGE_BYTES ({settings.max_message_bytes})"
        )
    return read


async def follow(
    kafka: str, names: list[str], from_start: bool
) -> AsyncGenerator[list[ConsumerRecord], None]:
    """Records as they come, and an empty list when none do. It joins no group."""
    await topics.require(kafka, names)
    async with AIOKafkaConsumer(
        *names,
        bootstrap_servers=kafka.split(","),
        auto_offset_reset="earliest" if from_start else "latest",
        fetch_max_wait_ms=100,
    ) as consumer:
        while True:
            fetched = await consumer.getmany(timeout_ms=200)
            yield [record for records in fetched.values() for record in records]


async def tail(
    kafka: str, topic: str, from_start: bool, count: int | None, write: Callable[[bytes], None]
) -> None:
    async with aclosing(follow(kafka, [topic], from_start)) as batches:
        async for records in batches:
            write(b"".join(map(_as_line, records[:count])))
            if count is not None and (count := count - len(records)) <= 0:
                return


def _as_line(record: ConsumerRecord) -> bytes:
    if record.value is None:
        id_ = (record.key or b"").decode(errors="backslashreplace")
        return orjson.dumps({"id": id_, "deleted": True}) + b"\n"
    return bytes(record.value) + b"\n"
