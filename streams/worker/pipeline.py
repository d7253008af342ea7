"""How one kind's records are decoded, scored, published, stored and acknowledged."""

import asyncio
import logging
import math
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
from aiokafka import TopicPartition
from numpy.typing import NDArray

from model_store.errors import FeedscoreError
from scorers import Kind
from scorers.events.inputs import Outcome, Totals
from scorers.scorer import Scorer
from streams import metrics
from streams.kafka.backlog import Backlog, Chunk
from streams.kafka.codecs import Codec
from streams.kafka.consumer import Consumer, Notify
from streams.kafka.output_records import OutputRecords, Outputs, Route
from streams.kafka.producer import Batches, Producer
from streams.kafka.records import Record
from streams.redis_view.refill import Refiller
from streams.redis_view.write_behind import WriteBehind
from streams.redis_view.writer import RedisWriter, ShardWrites
from streams.settings import Settings
from streams.worker.batcher import Batcher
from streams.worker.large_records import LargeRecords
from streams.worker.schemas import SchemaFetcher
from streams.worker.shadow import Sample, Shadow

log = logging.getLogger("feedscore")

BATCHES_AHEAD = 2
RECENT_IDS = 12
RETRY_SECONDS = 30

Writes = dict[TopicPartition, tuple[int, list[ShardWrites]]]
"""For each output partition, the number of records and what they mean to Redis."""


@dataclass(frozen=True)
class ScoredBatch:
    """A batch in a few large objects, so that the event loop does nothing for each record."""

    batches: Batches
    writes: Writes
    scores: NDArray[np.float64]
    timestamps: NDArray[np.float64]
    last_ids: list[str]
    deletions: int
    rejections: Counter[str]
    samples: list[Sample]
    totals: list[tuple[Record, Totals]]


class Pipeline:
    def __init__(
        self, kind: Kind, scorer: Scorer[Any], writer: RedisWriter, settings: Settings
    ) -> None:
        self.kind, self.topic = kind, settings.topic(kind)
        self.codec = Codec(scorer.parser, settings)
        self.schemas = SchemaFetcher(self.codec)
        self.backlog = Backlog(scorer.batch_bytes, BATCHES_AHEAD * scorer.batch_bytes)
        self.large = LargeRecords(scorer.large_bytes, scorer.batch_bytes, self.codec.output_key)
        self.batcher, self.writer = Batcher(kind, scorer), writer
        self.behind = WriteBehind(writer)
        self.refiller = Refiller(kind, settings, writer)
        self.shadow = Shadow(kind, settings) if settings.shadow_model(kind) else None
        self.on_totals: Callable[[list[tuple[Record, Totals]]], Awaitable[None]] | None = None
        self.publishing = asyncio.Lock()
        """Keeps outputs in one order in the topics and in Redis."""
        self.stages: dict[object, tuple[str, float]] = {}
        """What each batch in flight is doing, and since when."""
        self.delivered = 0
        self.recent_ids: deque[str] = deque(maxlen=RECENT_IDS)
        self._outputs = settings.scored_topic(kind), settings.rejected_topic

    async def deliver(
        self, consumer: Consumer, producer: Producer, notify: Notify, backlog: Backlog
    ) -> None:
        """Deliver one batch. It is acknowledged only once the broker has confirmed its output."""
        await self._until_open()
        async with self.schemas.batch(consumer, backlog) as chunks:
            aside: list[Chunk] = []
            if backlog is self.backlog and self.batcher.scorer.large_bytes < math.inf:
                chunks, aside = self.large.split(chunks)
            if chunks:
                started = time.monotonic()
                scored = await self.score(producer, chunks, large=backlog is not self.backlog)
                backlog.pace(sum(chunk.size for chunk in chunks), time.monotonic() - started)
                async with self.publishing:
                    await self.publish_and_store(producer, scored.batches, scored.writes)
                if scored.totals and self.on_totals:
                    await self.on_totals(scored.totals)
                self._count(scored)
                if self.shadow:
                    self.shadow.offer(scored.samples)
            for chunk in aside:
                await notify(
                    self.large.backlog,
                    self.large.backlog.add(chunk.tp, chunk.records, chunk.topic_id),
                )

    async def score(self, producer: Producer, chunks: list[Chunk], large: bool) -> ScoredBatch:
        records = [record for chunk in chunks for record in chunk.records]
        pack = partial(self.pack, producer, await self.routes(producer), chunks)
        size = sum(chunk.size for chunk in chunks)
        with self._timed("score"):
            return await self.batcher.score_at_once(
                partial(self.codec.decode, records), size, pack, large
            )

    async def routes(self, producer: Producer) -> list[Route]:
        return [Route(topic, await producer.partitions(topic)) for topic in self._outputs]

    async def publish_and_store(self, producer: Producer, batches: Batches, writes: Writes) -> None:
        with self._timed("publish"):
            offsets = await producer.publish(batches)
        with self._timed("store"):
            for where, (records, some) in writes.items():
                self.behind.add(where, offsets[where], records, some)
            await self.behind.make_room()

    async def reject(self, producer: Producer, chunk: Chunk, rejections: list[Outcome]) -> None:
        """Publish rejections of votes or corrections, which have no pipeline of their own."""
        packed = self.pack(producer, await self.routes(producer), [chunk], rejections)
        async with self.publishing:
            await self.publish_and_store(producer, packed.batches, packed.writes)

    async def _until_open(self) -> None:
        """Without its encoder, this kind's records wait in Kafka, and the other kinds go on."""
        while not self.batcher.scorer.model.is_open:
            with self._timed("open"):
                try:
                    await self.batcher.open()
                except FeedscoreError as error:
                    log.error("%s wait, to be tried again: %s", self.kind, error)
                    await asyncio.sleep(RETRY_SECONDS)

    def pack(
        self,
        producer: Producer,
        routes: list[Route],
        chunks: list[Chunk],
        outcomes: list[Outcome],
    ) -> ScoredBatch:
        output_records = OutputRecords(
            producer, self.codec, routes[0], routes[1], quotes=not self.batcher.scorer.hides
        )
        samples = []
        done = 0
        for chunk in chunks:
            its_outcomes = outcomes[done : (done := done + len(chunk.records))]
            output_records.add(chunk, its_outcomes)
            if self.shadow:
                samples += self.shadow.sample(
                    chunk, self.codec, its_outcomes, self.batcher.scorer.score_field
                )
        score_of = itemgetter(self.batcher.scorer.score_field)
        records = chain.from_iterable(chunk.records for chunk in chunks)
        return ScoredBatch(
            batches=producer.pack(output_records.outputs),
            writes=self.prepare(output_records.outputs),
            scores=np.fromiter(
                map(score_of, output_records.scored), np.float64, len(output_records.scored)
            ),
            timestamps=np.fromiter(map(attrgetter("timestamp"), records), np.float64),
            last_ids=[str(event["id"]) for event in output_records.scored[-RECENT_IDS:]],
            deletions=output_records.deletions,
            rejections=output_records.rejections,
            samples=samples,
            totals=output_records.totals,
        )

    def prepare(self, outputs: Mapping[TopicPartition, Outputs]) -> Writes:
        return {
            where: (len(some.keys), self.writer.prepare(some)) for where, some in outputs.items()
        }

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        self.stages[batch := object()] = stage, (started := time.monotonic())
        try:
            yield
        finally:
            del self.stages[batch]
        metrics.STAGE.labels(self.kind, stage).observe(time.monotonic() - started)

    def _count(self, scored_batch: ScoredBatch) -> None:
        self.delivered += len(scored_batch.timestamps)
        self.recent_ids += scored_batch.last_ids
        metrics.EVENTS.labels(self.kind, "scored").inc(len(scored_batch.scores))
        metrics.EVENTS.labels(self.kind, "deleted").inc(scored_batch.deletions)
        metrics.EVENTS.labels(self.kind, "rejected").inc(scored_batch.rejections.total())
        for reason, count in scored_batch.rejections.items():
            metrics.REJECTIONS.labels(self.kind, reason).inc(count)
        metrics.SCORES.observe(self.kind, scored_batch.scores)
        sent = scored_batch.timestamps[scored_batch.timestamps > 0] / 1000
        metrics.AGE.observe(self.kind, (time.time() - sent).clip(0))
