"""Fill Redis from the output topics, after an outage, a flush or a crash."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import orjson
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError
from pydantic import TypeAdapter

from scorers import Kind
from scorers.events.inputs import Scored
from scorers.events.outputs import Marker, Ranked
from scorers.events.timestamps import epoch_seconds
from scorers.kinds import KINDS
from streams import metrics
from streams.errors import ServiceError, SettingsError, UndecodableError
from streams.kafka import topics
from streams.kafka.codecs import open_registry
from streams.kafka.connection import METADATA_AGE_MS, open_consumer
from streams.kafka.output_records import MARKER_HEADER, Outputs
from streams.kafka.producer import Producer
from streams.kafka.range_reader import Run, offsets_at, read_runs
from streams.kafka.records import Record
from streams.redis_view.connection import FAILURES
from streams.redis_view.writer import LEASE_SECONDS, Part, RedisWriter
from streams.settings import Settings

log = logging.getLogger("feedscore")

CHECK_SECONDS = 1.0
AGE_STEPS = 100
"""Records that lie within one such share of the TTL are given the same remaining life."""
CALM_SECONDS, MAX_CALM_SECONDS = 2.0, 600.0


class Refiller:
    def __init__(self, kind: Kind, settings: Settings, writer: RedisWriter) -> None:
        self._kind, self._settings, self._writer = kind, settings, writer
        self.topics = [settings.scored_topic(kind), settings.rejected_topic]
        self._check_event = TypeAdapter[Scored](KINDS[kind].scored).validate_python
        self._check_marker = TypeAdapter(Marker).validate_python
        self._check_rank = TypeAdapter(Ranked).validate_python
        self._registry = open_registry(settings)
        self._ends: dict[TopicPartition, int] = {}
        self._evicted: int | None = None
        self._repair_at: float | None = None
        self._calm_seconds = CALM_SECONDS
        self.missing = 0
        """Output records that Redis is known to lack."""
        self.behind_since: float | None = None

    async def claim(self, wait: bool = False) -> None:
        """Refuse to share keys with another input topic. A stopped worker's lease soon runs out."""
        deadline = time.monotonic() + wait * (LEASE_SECONDS + 1)
        while rival := await self._writer.rival_topic():
            if time.monotonic() >= deadline:
                raise SettingsError(
                    f"a worker for the topic {rival} keeps its {self._kind} under the same Redis "
                    "keys: give each input topic its own FEEDSCORE_REDIS_PREFIX"
                )
            await asyncio.sleep(CHECK_SECONDS / 4)

    async def hold_claim(self) -> None:
        """This is apart from `run`, which a long refill or a lost broker would hold up."""
        while True:
            try:
                await self.claim()
            except FAILURES as error:
                await self._writer.lost(error)
            await asyncio.sleep(CHECK_SECONDS)

    async def check_topics(self) -> None:
        own = [name for name in self.topics if name != self._settings.rejected_topic]
        await topics.check_compaction(self._settings, own)

    async def run(self, producer: Producer, assigned: Callable[[], set[int]]) -> None:
        """`assigned` gives the input partitions that this worker holds."""
        async with open_consumer(self._settings, metadata_max_age_ms=METADATA_AGE_MS) as consumer:
            while True:
                urgent = self._writer.gap.is_set()
                self._writer.gap.clear()
                try:
                    own = await self._own(producer, assigned())
                    await self._repair_evictions(own)
                    await self._check(consumer, own, urgent)
                    await self.claim()
                    self._writer.regained()
                except FAILURES as error:
                    await self._writer.lost(error)
                    await asyncio.sleep(CHECK_SECONDS)
                except (KafkaError, ServiceError, TimeoutError) as error:
                    log.warning("%s: cannot compare Redis with Kafka: %r", self._kind, error)
                    await asyncio.sleep(CHECK_SECONDS)
                # Workers that share an output partition leave gaps all the time.
                await asyncio.sleep(CHECK_SECONDS / 10)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._writer.gap.wait(), CHECK_SECONDS)

    async def _own(self, producer: Producer, assigned: set[int]) -> list[TopicPartition]:
        """Return the output partitions that this worker writes to, and its share of the rest."""
        inputs, own = await producer.partitions(self._settings.topic(self._kind)), []
        for topic in self.topics:
            count = await producer.partitions(topic)
            numbers = {n % count for n in range(max(count, inputs)) if n % inputs in assigned}
            own += [TopicPartition(topic, number) for number in sorted(numbers)]
        return own

    async def _repair_evictions(self, own: list[TopicPartition]) -> None:
        """Refill once evictions have stopped. A refill may cause more, so the wait grows."""
        before, self._evicted = self._evicted, await self._writer.store.evicted_keys()
        metrics.REDIS_EVICTED.set(self._evicted)
        if before is not None and self._evicted > before:
            if self._repair_at is None:
                log.error(
                    "%s: Redis is evicting keys, and will be refilled once it stops: give it more "
                    "memory and the policy noeviction, or lower FEEDSCORE_TTL_SECONDS",
                    self._kind,
                )
            self._repair_at = time.monotonic() + self._calm_seconds
        elif self._repair_at and time.monotonic() > self._repair_at:
            for where in own:
                await self._writer.forget(where)
            self._repair_at = None
            self._calm_seconds = min(4 * self._calm_seconds, MAX_CALM_SECONDS)

    async def _check(
        self, consumer: AIOKafkaConsumer, own: list[TopicPartition], urgent: bool
    ) -> None:
        reached = await self._writer.positions(own)
        earlier, ends = self._ends, await consumer.end_offsets(own) if own else {}
        self._ends, positions = ends, {where: span.start for where, span in reached.items()}
        for where in own:
            if reached[where].stop > ends[where]:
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
        if any(offsets.start == 0 for offsets in gaps.values()):
            await self.check_topics()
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
        """Return false if Redis has lost what came before."""
        for part, age in await asyncio.to_thread(list, self._prepared(run)):
            if not await self._writer.write([part], age):
                return False
            self._writer.regained()
            self.missing -= len(part.offsets)
        return True

    def _prepared(self, run: Run) -> Iterator[tuple[Part, float]]:
        start, step_ms = run.offsets.start, self._settings.ttl_seconds * 1000 // AGE_STEPS
        for _, group in groupby(run.records, lambda record: record.timestamp // step_ms):
            outputs = Outputs()
            for record in group:
                outputs.events.append(event := self._meaning(run.where.topic, record))
                outputs.values.append(event and orjson.dumps(event))  # type: ignore[arg-type]
            offsets = range(start, start := record.offset + 1)
            yield (
                Part(run.where, offsets, self._writer.prepare(outputs)),
                time.time() - record.timestamp / 1000,
            )
        if start < run.offsets.stop:
            yield (
                Part(run.where, range(start, run.offsets.stop), self._writer.prepare(Outputs())),
                0,
            )

    def _read(self, record: Record) -> Any:
        value = record.value or b""
        return orjson.loads(
            self._registry.read(value) if self._registry and value[:1] == b"\0" else value
        )

    def _meaning(self, topic: str, record: Record) -> Scored | None:
        """Return nothing for another kind's rejection, or for what feedscore did not write."""
        event: Any
        try:
            if topic == self._settings.ranked_topic:
                return dict(self._check_rank(self._read(record)))
            if record.value is None or topic == self._settings.rejected_topic:
                event = self._check_marker(orjson.loads(dict(record.headers)[MARKER_HEADER]))
                # A marker from 0.1 has no time. Its own record's is the nearest that is known.
                event["source"].setdefault("timestamp", record.timestamp)
            else:
                self._check_event(event := self._read(record))
                epoch_seconds(event.get("created_at") or 0)
                epoch_seconds(event["scored_at"])
            ours = event["source"]["topic"] == self._settings.topic(self._kind)
        except (KeyError, ValueError, UndecodableError):
            return None
        return event if ours else None
