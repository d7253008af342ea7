"""One kind's way from Kafka to Kafka."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from aiokafka import ConsumerRecord

from scorers import Kind
from scorers.events import Outcome
from scorers.scorer import Scorer
from streams import metrics
from streams.batcher import Batcher
from streams.chunks import ChunkConsumer
from streams.outbox import Outbox
from streams.publisher import Batches, Publisher
from streams.settings import REJECTED_TOPIC, Settings
from streams.store import Store

RECENT_IDS = 12


class Pipeline:
    def __init__(self, kind: Kind, scorer: Scorer[Any], store: Store, settings: Settings) -> None:
        self.kind, self.topic = kind, settings.topic(kind)
        self.batcher = Batcher(kind, scorer)
        self.stage: tuple[str, float] | None = None
        """What the batch in flight is doing, and since when."""
        self.delivered = 0
        self.recent_ids: deque[str | int] = deque(maxlen=RECENT_IDS)
        self._store, self._output = store, settings.scored_topic(kind)

    async def deliver(self, consumer: ChunkConsumer, publisher: Publisher) -> None:
        """The promise: records are acknowledged only once the broker has confirmed their output."""
        async with consumer.batch(self.topic) as records:
            with self._timed("score"):
                outcomes = await self.batcher.score([record.value or b"" for record in records])
            # Before publishing, so that whoever reads a scored event finds it in Redis too.
            with self._timed("store"):
                outbox, batches = await asyncio.to_thread(self._stow, records, outcomes, publisher)
            with self._timed("publish"):
                await publisher.publish(batches)
            self._count(records, outbox)

    def _stow(
        self, records: list[ConsumerRecord], outcomes: list[Outcome], publisher: Publisher
    ) -> tuple[Outbox, Batches]:
        outbox = Outbox(publisher)
        for record, outcome in zip(records, outcomes, strict=True):
            outbox.add(record, outcome)
        self._store.write(outbox.about, outbox.values)
        scored = publisher.pack(self._output, outbox.scored)
        return outbox, scored | publisher.pack(REJECTED_TOPIC, outbox.rejected)

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        self.stage = stage, time.monotonic()
        with metrics.STAGE.labels(self.kind, stage).time():
            yield
        self.stage = None

    def _count(self, records: list[ConsumerRecord], outbox: Outbox) -> None:
        self.delivered += len(records)
        self.recent_ids += [event["id"] for event in outbox.events[-RECENT_IDS:]]
        metrics.EVENTS.labels(self.kind, "scored").inc(len(outbox.events))
        metrics.EVENTS.labels(self.kind, "deleted").inc(outbox.deletions)
        metrics.EVENTS.labels(self.kind, "rejected").inc(outbox.rejections.total())
        for reason, count in outbox.rejections.items():
            metrics.REJECTIONS.labels(self.kind, reason).inc(count)
        field = self.batcher.scorer.score_field
        metrics.SCORES.observe(self.kind, [event[field] for event in outbox.events])
        sent = np.array([record.timestamp for record in records if record.timestamp]) / 1000
        metrics.AGE.observe(self.kind, np.maximum(time.time() - sent, 0))
