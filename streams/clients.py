"""The two ends of the topics, for `send`, `tail` and the demo."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing

import orjson
from aiokafka import AIOKafkaConsumer, ConsumerRecord
from aiokafka.partitioner import murmur2
from pydantic import ValidationError

from scorers.events import EVENT
from streams import topics
from streams.errors import ServiceError
from streams.publisher import Message, Publisher, open_publisher
from streams.settings import Settings


async def send(publisher: Publisher, kind: str, values: Iterable[bytes]) -> list[int]:
    """Publish JSON keyed by its id, on the partition that Java clients choose for that key.

    Returns the positions of the values too large to send.
    """
    partitions = await publisher.partitions(kind)
    messages: dict[int, list[Message]] = defaultdict(list)
    too_large = []
    for position, value in enumerate(values):
        key = _key(value)
        if publisher.fits((key, value, ())):
            messages[(murmur2(key or b"") & 0x7FFFFFFF) % partitions].append((key, value, ()))
        else:
            too_large.append(position)
    await publisher.publish({(kind, n): publisher.pack(some) for n, some in messages.items()})
    return too_large


async def send_all(settings: Settings, kind: str, batches: Iterable[list[bytes]]) -> int:
    await topics.require(settings.kafka, [str(kind)])
    read, too_large = 0, []
    async with open_publisher(settings) as publisher:
        for values in batches:
            too_large += [read + place + 1 for place in await send(publisher, str(kind), values)]
            read += len(values)
    if too_large:
        raise ServiceError(
            f"sent all but {len(too_large)} records, the first of them number {too_large[0]}: "
            f"they are over FEEDSCORE_MAX_MESSAGE_BYTES ({settings.max_message_bytes})"
        )
    return read


def _key(value: bytes) -> bytes | None:
    try:
        return str(EVENT.validate_json(value)["id"]).encode()
    except ValidationError:
        return None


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
