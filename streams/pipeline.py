"""One kind's way from Kafka to Kafka."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from aiokafka import ConsumerRecord
from aiokafka.producer.message_accumulator import BatchBuilder

from scorers.scorer import Scorer
from streams import topics
from streams.chunks import ChunkConsumer
from streams.outbox import Outbox
from streams.publisher import Publisher
from streams.store import Store


class Pipeline:
    def __init__(self, kind: str, scorer: Scorer[Any], store: Store) -> None:
        self.kind, self.scorer, self.store = kind, scorer, store
        self._thread = ThreadPoolExecutor(1, kind)

    async def deliver(self, consumer: ChunkConsumer, publisher: Publisher) -> None:
        """The promise: records are acknowledged only once the broker has confirmed their output."""
        async with consumer.batch(self.kind) as records:
            outputs = await asyncio.get_running_loop().run_in_executor(
                self._thread, self._score_and_store, records, publisher
            )
            await publisher.publish(outputs)

    def _score_and_store(
        self, records: Mapping[int, list[ConsumerRecord]], publisher: Publisher
    ) -> dict[tuple[str, int], list[BatchBuilder]]:
        values = [record.value or b"" for run in records.values() for record in run]
        outcomes = iter(self.scorer.score_json(values))
        stored, outputs = [], {}
        for partition, run in records.items():
            outbox = Outbox(publisher)
            for record in run:
                outbox.add(record, next(outcomes))
            stored += outbox.stored
            outputs[topics.scored(self.kind), partition] = publisher.pack(outbox.scored)
            outputs[topics.REJECTED, partition] = publisher.pack(outbox.rejected)
        # Before publishing, so that whoever reads a scored event finds it in Redis too.
        self.store.write(stored)
        return outputs
