"""Score a sample of live events with a candidate, in a process that nothing live waits for."""

import asyncio
import logging
import multiprocessing
import os
import signal
import zlib
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import orjson
from aiokafka import TopicPartition

from scorers import Kind
from scorers.events.inputs import Outcome, Scored, as_result
from scorers.events.outputs import Source
from scorers.scorer import Scorer
from scorers.sizes import SizedQueue
from streams import metrics
from streams.kafka import topics
from streams.kafka.backlog import Chunk
from streams.kafka.codecs import Codec
from streams.kafka.output_records import Route
from streams.kafka.producer import Messages, Producer, open_producer
from streams.process import when_orphaned
from streams.settings import Settings

log = logging.getLogger("feedscore")

MAX_WAITING_BYTES = 4_000_000
BATCH_BYTES = 200_000
RETRY_SECONDS = 30


class Sample(NamedTuple):
    key: bytes
    value: bytes
    source: Source
    live: Scored
    """The live model, its score and, for a review, its masked text."""


class ShadowResult(NamedTuple):
    value: bytes
    difference: float | None
    masks_differ: bool


class Shadow:
    def __init__(self, kind: Kind, settings: Settings) -> None:
        self._kind, self._settings = kind, settings
        self._waiting: SizedQueue[list[Sample]] = SizedQueue()
        self._arrived = asyncio.Event()

    def sample(
        self, chunk: Chunk, codec: Codec[Any], outcomes: list[Outcome], score_field: str
    ) -> list[Sample]:
        """Sample by a hash of the id, so that every revision of an item is in or out."""
        bar = self._settings.shadow_share * 2**32
        return [
            Sample(
                record.key or id_,
                codec.as_json(record.value) or b"",
                event["source"],
                {
                    name: event[name]
                    for name in ("model", score_field, "masked_text")
                    if name in event
                },
            )
            for record, event in zip(chunk.records, outcomes, strict=True)
            if isinstance(event, dict)
            and "source" in event
            and "correction" not in event
            and zlib.crc32(id_ := str(event["id"]).encode()) < bar
        ]

    def offer(self, samples: list[Sample]) -> None:
        """What the candidate cannot keep up with is dropped."""
        if self._waiting.size > MAX_WAITING_BYTES:
            self._count("dropped", len(samples))
        elif samples:
            self._waiting.put(samples, sum(len(sample.value) for sample in samples))
            self._arrived.set()

    async def run(self) -> None:
        """Whatever goes wrong, it logs, waits and starts afresh."""
        settings, topic = self._settings, self._settings.shadow_topic(self._kind)
        while True:
            process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _give_way)
            try:
                live = settings.topic(self._kind)
                await topics.create(
                    settings, [topic], (await topics.require(settings, [live]))[live]
                )
                async with open_producer(settings, [topic]) as producer:
                    await self._score_for_ever(process, producer, topic)
            except Exception as error:
                log.error(
                    "%s: the shadow model failed; live scoring goes on: %s", self._kind, error
                )
                metrics.SHADOW_FAILURES.labels(self._kind).inc()
            finally:
                process.shutdown(wait=False, cancel_futures=True)
            await asyncio.sleep(RETRY_SECONDS)

    async def _score_for_ever(
        self, process: ProcessPoolExecutor, producer: Producer, topic: str
    ) -> None:
        while True:
            samples = list(chain.from_iterable(self._waiting.take(BATCH_BYTES)))
            work = process.submit(_score_samples, self._settings, self._kind, samples)
            results = await asyncio.wrap_future(work)
            route = Route(topic, await producer.partitions(topic))
            messages: dict[TopicPartition, Messages] = defaultdict(Messages)
            for sample, result in zip(samples, results, strict=True):
                if producer.fits(sample.key, result.value, []):
                    messages[route.beside(sample.source["partition"])].add(
                        sample.key, result.value, []
                    )
            await producer.publish(producer.pack(messages))

            differences = [each.difference for each in results if each.difference is not None]
            metrics.SHADOW_DIFFERENCE.observe(self._kind, differences)
            metrics.SHADOW_MASKS.labels(self._kind).inc(sum(each.masks_differ for each in results))
            self._count("scored", len(differences))
            self._count("rejected", len(results) - len(differences))
            while not self._waiting:
                self._arrived.clear()
                await self._arrived.wait()

    def _count(self, outcome: str, events: int) -> None:
        metrics.SHADOW.labels(self._kind, outcome).inc(events)


def _give_way() -> None:
    """Run only on CPU time that is spare, and end with the worker, however that ends."""
    os.nice(19)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    when_orphaned(lambda: os._exit(0))


@lru_cache(maxsize=1)
def _candidate(settings: Settings, kind: Kind, folder: str) -> Scorer[Any]:
    return settings.model_copy(update={"threads": 1}).scorer(kind, folder)


def _score_samples(settings: Settings, kind: Kind, samples: list[Sample]) -> list[ShadowResult]:
    folder = settings.model_store.locate(kind, settings.shadow_model(kind) or "")
    scorer, results = _candidate(settings, kind, str(folder.resolve())), []
    for sample, outcome in zip(samples, scorer.score_json([s.value for s in samples]), strict=True):
        event, field = as_result(outcome), scorer.score_field
        difference = abs(event[field] - sample.live[field]) if field in event else None
        masks_differ = sample.live.pop("masked_text", None) != event.get("masked_text")
        value = orjson.dumps(event | {"source": sample.source, "live": sample.live})
        results.append(ShadowResult(value, difference, masks_differ))
    return results
