"""Read a fixed range of a topic. It always ends, and touches no consumer group."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncGenerator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson
import uvloop
from aiokafka import AIOKafkaConsumer, TopicPartition

from scorers.events.files import POSITION, DataSource
from scorers.events.inputs import Event
from scorers.events.parsing import Parser
from scorers.events.tables import Columns
from scorers.events.timestamps import epoch_seconds
from scorers.progress import progress_bar
from streams.errors import ServiceError, SettingsError, UndecodableError
from streams.kafka import topics
from streams.kafka.codecs import Codec
from streams.kafka.connection import open_consumer
from streams.kafka.records import Record
from streams.kafka.topic_ids import open_topic_ids
from streams.settings import Settings

log = logging.getLogger("feedscore")

TIMEOUT_SECONDS = 60
MAX_RECORDS = 4096
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class Run(NamedTuple):
    """The records that lie in some offsets of one partition. There may be none."""

    where: TopicPartition
    offsets: range
    records: list[Record]


async def read_runs(
    consumer: AIOKafkaConsumer, ranges: Mapping[TopicPartition, range]
) -> AsyncGenerator[Run, None]:
    """It goes by the consumer's position, which passes markers, aborted records and gaps."""
    left = {where: offsets for where, offsets in ranges.items() if offsets}
    if not left:
        return
    consumer.assign(list(left))
    for where, offsets in left.items():
        consumer.seek(where, offsets.start)
    moved = time.monotonic()
    while left:
        fetched = await consumer.getmany(timeout_ms=100, max_records=MAX_RECORDS)
        async with asyncio.timeout(TIMEOUT_SECONDS):
            positions = {where: await consumer.position(where) for where in left}
        for where, offsets in list(left.items()):
            if (reached := min(positions[where], offsets.stop)) > offsets.start:
                if reached == offsets.stop:
                    del left[where]
                    consumer.pause(where)
                else:
                    left[where] = range(reached, offsets.stop)
                records = [record for record in fetched.get(where, []) if record.offset < reached]
                yield Run(where, range(offsets.start, reached), records)
                moved = time.monotonic()
        if time.monotonic() - moved > TIMEOUT_SECONDS:
            raise ServiceError(f"Kafka has sent nothing for {TIMEOUT_SECONDS} s; is it down?")


async def offsets_at(
    consumer: AIOKafkaConsumer, seconds: float, ends: Mapping[TopicPartition, int]
) -> dict[TopicPartition, int]:
    """Return the offset of each partition's first record from that time on."""
    found = await consumer.offsets_for_times(dict.fromkeys(ends, max(int(seconds * 1000), 0)))
    return {
        where: min(found[where].offset, end) if found[where] else end for where, end in ends.items()
    }


@dataclass(frozen=True)
class TopicRange:
    settings: Settings
    topic: str
    offsets: dict[TopicPartition, range]
    notes: list[str]
    topic_id: str | None

    @classmethod
    def freeze(
        cls,
        settings: Settings,
        topic: str,
        since: str | None = None,
        until: str | None = None,
        offsets: str | None = None,
    ) -> "TopicRange":
        """What is written to the topic after this call lies outside the range."""
        times = [None if text is None else _moment(text) for text in (since, until)]
        if times[0] is not None and times[1] is not None and times[0] > times[1]:
            raise SettingsError(f"--since {since} is later than --until {until}")
        frozen = cls(settings, topic, *uvloop.run(_freeze(settings, topic, times, offsets)))
        for note in frozen.notes:
            log.warning("%s", note)
        return frozen

    def runs(self) -> Iterator[Run]:
        done, total = 0, sum(map(len, self.offsets.values()))
        with (
            asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner,
            progress_bar(f"reading {self.topic}", total) as show,
        ):
            runs = self._runs()

            async def next_run() -> Run | None:
                return await anext(runs, None)

            try:
                while run := runner.run(next_run()):
                    yield run
                    show(done := done + len(run.offsets))
            finally:
                runner.run(_closed(runs))

    async def _runs(self) -> AsyncGenerator[Run, None]:
        async with open_consumer(self.settings) as consumer:
            async for run in read_runs(consumer, self.offsets):
                first = run.records[0].offset if run.records else run.offsets.stop
                if first > run.offsets.start:
                    [oldest] = (await consumer.beginning_offsets([run.where])).values()
                    if oldest > run.offsets.start:
                        self.notes.append(_removed(run.where, oldest))
                        log.warning("%s", self.notes[-1])
                yield run

    def as_source(self, fields: Mapping[str, str]) -> DataSource:
        """Each row also gets its position, so that a reader can order an id's rows."""
        codec = Codec(Parser(Event, {k: v for k, v in fields.items() if k == "id"}), self.settings)

        def row(partition: int, record: Record) -> bytes:
            value, key = json_of(record, codec).strip(), codec.id_in_key(record.key)
            position = (
                partition,
                record.offset,
                record.timestamp,
                (key or "") if record.key else None,
                record.value is None,
            )
            if not value.startswith(b"{") or not value[1:-1].strip():
                return value
            return b"%b,%b" % (orjson.dumps({POSITION: position})[:-1], value[1:])

        def batches(_: Columns, __: int) -> Iterator[list[bytes]]:
            return ([row(run.where.partition, each) for each in run.records] for run in self.runs())

        return DataSource(f"topic {self.topic}", batches)


async def _closed(runs: AsyncGenerator[Run, None]) -> None:
    await runs.aclose()


def json_of(record: Record, codec: Codec[Any]) -> bytes:
    """Return its value as JSON, or for a tombstone the event that means the same."""
    try:
        if (value := codec.as_json(record.value)) is not None:
            return value
    except UndecodableError as error:
        return orjson.dumps({"error": str(error)})
    return orjson.dumps({"id": codec.id_in_key(record.key), "deleted": True})


async def _freeze(
    settings: Settings, topic: str, times: list[float | None], offsets: str | None
) -> tuple[dict[TopicPartition, range], list[str], str | None]:
    count = (await topics.require(settings, [topic]))[topic]
    asked = {TopicPartition(topic, n): span for n, span in _asked(offsets, count).items()}
    async with open_consumer(settings) as consumer:
        oldest, ends = await consumer.beginning_offsets(asked), await consumer.end_offsets(asked)
        since, until = times
        starts = oldest if since is None else await offsets_at(consumer, since, ends)
        stops = ends if until is None else await offsets_at(consumer, until, ends)
    ranges, notes = {}, []
    for where, span in asked.items():
        start = max(span.start, starts[where])
        ranges[where] = range(start, max(start, min(span.stop, stops[where])))
        if span.start < oldest[where] == starts[where]:
            notes.append(_removed(where, oldest[where]))
    async with open_topic_ids(settings) as ask:
        return ranges, notes, (await ask([topic])).get(topic)


def _removed(where: TopicPartition, oldest: int) -> str:
    return (
        f"retention has removed the offsets below {oldest} from partition {where.partition} of "
        f"{where.topic}, so the range starts later than asked"
    )


def _asked(offsets: str | None, partitions: int) -> dict[int, range]:
    asked: dict[int, range] = {}
    for part in (offsets or "-").split(","):
        if not (match := re.fullmatch(r"\s*(?:(\d+):)?(\d*)-(\d*)\s*", part)):
            raise SettingsError(
                f"--offsets {part!r}: write FROM-TO or PARTITION:FROM-TO, as in 0:10-"
            )
        if match[1] and int(match[1]) >= partitions:
            raise SettingsError(f"--offsets {part!r}: the topic has {partitions} partitions")
        span = range(int(match[2] or 0), int(match[3] or 2**63 - 1))
        asked |= dict.fromkeys([int(match[1])] if match[1] else range(partitions), span)
    return asked


def _moment(text: str) -> float:
    if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip().lower()):
        return time.time() - float(age[1]) * UNIT_SECONDS[age[2]]
    try:
        return epoch_seconds(text)
    except ValueError:
        raise SettingsError(
            f"{text!r} is no time: write ISO 8601, epoch seconds, or an age such as 90m, 2h or 7d"
        ) from None
