"""One kind's way from Kafka to Kafka."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from scorers import Kind
from scorers.events import Outcome
from scorers.scorer import Scorer
from streams import metrics
from streams.batcher import Batcher
from streams.chunks import ChunkConsumer
from streams.outbox import LAST_IDS, Outbox, Parcel
from streams.publisher import Publisher
from streams.settings import Settings
from streams.store import Store


class Pipeline:
    def __init__(self, kind: Kind, scorer: Scorer[Any], store: Store, settings: Settings) -> None:
        self.kind, self.topic = kind, settings.topic(kind)
        self.batcher = Batcher(kind, scorer)
        self.stage: tuple[str, float] | None = None
        """What the batch in flight is doing, and since when."""
        self.delivered = 0
        self.recent_ids: deque[str] = deque(maxlen=LAST_IDS)
        self.store, self._output = store, settings.scored_topic(kind)

    async def deliver(self, consumer: ChunkConsumer, publisher: Publisher) -> None:
        """The promise: records are acknowledged only once the broker has confirmed their output."""
        async with consumer.batch(self.topic) as chunks:
            values = [record.value or b"" for chunk in chunks for record in chunk.records]

            def pack(outcomes: list[Outcome]) -> Parcel:
                field = self.batcher.scorer.score_field
                return Outbox(publisher, self._output, field).pack(chunks, outcomes)

            with self._timed("score"):
                parcel = await self.batcher.score(values, pack)
            # Before publishing, so that whoever reads a scored event finds it in Redis too.
            with self._timed("store"):
                await self.store.write(parcel.writes)
            with self._timed("publish"):
                await publisher.publish(parcel.batches)
            self._count(parcel)

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        self.stage = stage, time.monotonic()
        with metrics.STAGE.labels(self.kind, stage).time():
            yield
        self.stage = None

    def _count(self, parcel: Parcel) -> None:
        self.delivered += len(parcel.timestamps)
        self.recent_ids += parcel.last_ids
        metrics.EVENTS.labels(self.kind, "scored").inc(len(parcel.scores))
        metrics.EVENTS.labels(self.kind, "deleted").inc(parcel.deletions)
        metrics.EVENTS.labels(self.kind, "rejected").inc(parcel.rejections.total())
        for reason, count in parcel.rejections.items():
            metrics.REJECTIONS.labels(self.kind, reason).inc(count)
        metrics.SCORES.observe(self.kind, parcel.scores)
        sent = parcel.timestamps[parcel.timestamps > 0] / 1000
        metrics.AGE.observe(self.kind, (time.time() - sent).clip(0))
