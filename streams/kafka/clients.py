"""The two ends of the topics, for `send`, `tail`, `resend` and the demo."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager
from typing import Any

import uvloop
from aiokafka import TopicPartition
from aiokafka.partitioner import murmur2

from scorers.events.inputs import Event
from scorers.events.parsing import Parser
from streams.errors import ServiceError
from streams.kafka import topics
from streams.kafka.codecs import Codec
from streams.kafka.connection import open_consumer
from streams.kafka.producer import Batches, Messages, Producer, open_producer
from streams.kafka.range_reader import TIMEOUT_SECONDS, json_of
from streams.kafka.records import Record
from streams.settings import Settings


class Sender:
    """A publisher for a command, which blocks, and gives up on a broker that has gone."""

    def __init__(
        self, runner: asyncio.Runner, producer: Producer, partitions: dict[str, int]
    ) -> None:
        self._runner, self.producer, self.partitions = runner, producer, partitions

    def publish(self, batches: Batches) -> None:
        try:
            self._runner.run(asyncio.wait_for(self.producer.publish(batches), TIMEOUT_SECONDS))
        except TimeoutError:
            raise ServiceError(f"Kafka confirmed nothing for {TIMEOUT_SECONDS} s") from None


@contextmanager
def open_sender(
    settings: Settings, names: list[str], events: dict[str, type] | None = None
) -> Iterator[Sender]:
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        stack = AsyncExitStack()
        producer = runner.run(stack.enter_async_context(open_producer(settings, names, events)))
        yield Sender(runner, producer, runner.run(topics.require(settings, names)))
        runner.run(stack.aclose())


def keyed(
    producer: Producer, topic: str, partitions: int, parser: Parser[Any], values: Iterable[bytes]
) -> tuple[Batches, list[int]]:
    """Key JSON by its id, in the partition that Java clients choose for that key.

    Also returns the positions of the values too large to send.
    """
    messages: dict[int, Messages] = defaultdict(Messages)
    too_large = []
    for position, value in enumerate(values):
        key = str(event["id"]).encode() if (event := parser.head(value)) else None
        if len(value) < producer.max_bytes // 2 or producer.fits(key, value, []):
            messages[(murmur2(key or b"") & 0x7FFFFFFF) % partitions].add(key, value, [])
        else:
            too_large.append(position)
    by_partition = {TopicPartition(topic, number): some for number, some in messages.items()}
    return producer.pack(by_partition), too_large


def send(
    settings: Settings, topic: str, parser: Parser[Any], batches: Iterable[list[bytes]]
) -> int:
    read, unsent = 0, []
    with open_sender(settings, [topic]) as sender:
        for values in batches:
            packed, too_large = keyed(
                sender.producer, topic, sender.partitions[topic], parser, values
            )
            sender.publish(packed)
            unsent += [read + at + 1 for at in too_large]
            read += len(values)
    if unsent:
        raise ServiceError(
            f"sent all but {len(unsent)} records, the first of them number {unsent[0]}: they are "
            f"{sender.producer.too_large}"
        )
    return read


async def follow(
    settings: Settings, names: list[str], from_start: bool
) -> AsyncGenerator[list[tuple[str, Record]], None]:
    """Records with their topics as they come, and an empty list when none do. It joins no group."""
    await topics.require(settings, names)
    start = "earliest" if from_start else "latest"
    async with open_consumer(settings, auto_offset_reset=start) as consumer:
        consumer.subscribe(names)
        while True:
            fetched = await consumer.getmany(timeout_ms=200)
            yield [(where.topic, each) for where, records in fetched.items() for each in records]


async def tail(
    settings: Settings,
    topic: str,
    from_start: bool,
    count: int | None,
    write: Callable[[bytes], None],
) -> None:
    codec = Codec(Parser(Event, {}), settings)
    async with aclosing(follow(settings, [topic], from_start)) as batches:
        async for records in batches:
            write(b"".join(json_of(record, codec) + b"\n" for _, record in records[:count]))
            if count is not None and (count := count - len(records)) <= 0:
                return
