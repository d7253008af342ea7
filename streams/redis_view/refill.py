"""Fill Redis from the output topics, after an outage, a flush or a crash."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from itertools import groupby

import orjson
import redis
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError
from pydantic import TypeAdapter

from scorers import Kind
from scorers.events.inputs import Scored
from scorers.events.outputs import Marker
from scorers.events.timestamps import epoch_seconds
from scorers.kinds import KINDS
from streams.errors import ServiceError
from streams.kafka.connection import METADATA_AGE_MS, open_consumer
from streams.kafka.output_records import MARKER_HEADER, Outputs
from streams.kafka.producer import Producer
from streams.kafka.range_reader import Run, offsets_at, read_runs
from streams.kafka.records import Record
from streams.redis_view.writer import RedisWriter, Writes
from streams.settings import Settings

log = logging.getLogger("feedscore")

CHECK_SECONDS = 1.0
AGE_STEP_MS = 600_000
"""Records this close in time are given the same remaining life."""


class Refiller:
    def __init__(self, kind: Kind, settings: Settings, writer: RedisWriter) -> None:
        self._kind, self._settings, self._writer = kind, settings, writer
        self._check_event = TypeAdapter[Scored](KINDS[kind].scored).validate_python
        self._check_marker = TypeAdapter(Marker).validate_python
        self._ends: dict[TopicPartition, int] = {}
        self.missing = 0
        """Output records that Redis is known to lack."""
        self.behind_since: float | None = None

    async def run(self, producer: Producer, assigned: Callable[[], set[int]]) -> None:
        """`assigned` gives the input partitions that this worker holds."""
        async with open_consumer(self._settings, metadata_max_age_ms=METADATA_AGE_MS) as consumer:
            while True:
                urgent = self._writer.gap.is_set()
                self._writer.gap.clear()
                try:
                    await self._check(consumer, await self._own(producer, assigned()), urgent)
                    self._writer.regained()
                except redis.RedisError as error:
                    self._writer.lost(error)
                    await asyncio.sleep(CHECK_SECONDS)
                except (KafkaError, ServiceError, TimeoutError) as error:
                    log.warning("%s: cannot compare Redis with Kafka: %r", self._kind, error)
                    await asyncio.sleep(CHECK_SECONDS)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._writer.gap.wait(), CHECK_SECONDS)

    async def _own(self, producer: Producer, assigned: set[int]) -> list[TopicPartition]:
        """The output partitions that this worker writes to, and its share of any beyond those."""
        inputs, own = await producer.partitions(self._settings.topic(self._kind)), []
        for topic in self._settings.scored_topic(self._kind), self._settings.rejected_topic:
            count = await producer.partitions(topic)
            numbers = {n % count for n in range(max(count, inputs)) if n % inputs in assigned}
            own += [TopicPartition(topic, number) for number in sorted(numbers)]
        return own

    async def _check(
        self, consumer: AIOKafkaConsumer, own: list[TopicPartition], urgent: bool
    ) -> None:
        positions = await self._writer.positions(own)
        earlier, ends = self._ends, await consumer.end_offsets(own) if own else {}
        self._ends = ends
        for where in own:
            if positions[where] > ends[where]:
                log.warning("%s has been created anew; reading it from its start", where.topic)
                await self._writer.forget(where)
                positions[where] = 0
        # What was published since the last check may still be on its way to Redis.
        due = ends if urgent else ends | {w: min(earlier[w], ends[w]) for w in own if w in earlier}
        gaps = {
            where: range(positions[where], ends[where])
            for where in own
            if positions[where] < due[where]
        }
        self.missing = sum(map(len, gaps.values()))
        self.behind_since = (self.behind_since or time.monotonic()) if gaps else None
        for _, partitions in groupby(gaps, lambda where: where.topic):
            await self._fill(consumer, {where: gaps[where] for where in partitions})
        if not self.missing:
            self.behind_since = None

    async def _fill(self, consumer: AIOKafkaConsumer, gaps: dict[TopicPartition, range]) -> None:
        stops = {where: offsets.stop for where, offsets in gaps.items()}
        unexpired = await offsets_at(consumer, time.time() - self._settings.ttl_seconds, stops)
        for where, offsets in gaps.items():
            if unexpired[where] > offsets.start:
                await self._write(Run(where, range(offsets.start, unexpired[where]), []))
                gaps[where] = range(unexpired[where], offsets.stop)
        async for run in read_runs(consumer, gaps):
            if not await self._write(run):
                return

    async def _write(self, run: Run) -> bool:
        """False if Redis has lost what came before."""
        for offsets, writes, age in await asyncio.to_thread(list, self._prepared(run)):
            if not await self._writer.write([(run.where, offsets, writes)], age):
                return False
            self._writer.regained()
            self.missing -= len(offsets)
        return True

    def _prepared(self, run: Run) -> Iterator[tuple[range, Writes, float]]:
        start = run.offsets.start
        for step, group in groupby(run.records, lambda record: record.timestamp // AGE_STEP_MS):
            outputs = Outputs()
            for record in group:
                event = self._meaning(run.where.topic, record)
                outputs.events.append(event)
                outputs.values.append(event and orjson.dumps(event))  # type: ignore[arg-type]
                outputs.timestamps.append(record.timestamp)
            age = time.time() - step * AGE_STEP_MS / 1000
            yield range(start, start := record.offset + 1), RedisWriter.prepare(outputs), age
        if start < run.offsets.stop:
            yield range(start, run.offsets.stop), RedisWriter.prepare(Outputs()), 0

    def _meaning(self, topic: str, record: Record) -> Scored | None:
        """Nothing for another kind's rejection, or for what feedscore did not write."""
        event: Scored
        try:
            if record.value is None or topic == self._settings.rejected_topic:
                event = self._check_marker(orjson.loads(dict(record.headers)[MARKER_HEADER]))  # type: ignore[assignment]
            else:
                self._check_event(event := orjson.loads(record.value))
                epoch_seconds(event.get("created_at") or 0)
            ours = event["source"]["topic"] == self._settings.topic(self._kind)
        except (KeyError, ValueError):
            return None
        return event if ours else None
