"""Apply moderators' corrections, from HTTP or from their topic, and republish the review."""

import asyncio
import logging
import time
from contextlib import aclosing
from typing import Any

import orjson
from aiokafka import TopicPartition
from pydantic import ValidationError

from scorers import Kind
from scorers.errors import UnscorableError
from scorers.events.corrections import Correction
from scorers.events.inputs import Rejection, Scored
from scorers.events.parsing import cause_of
from scorers.reviews.corrections import decisions, needs_text
from streams import metrics
from streams.errors import CorrectionError, ServiceError
from streams.kafka.backlog import Backlog, Chunk
from streams.kafka.connection import open_consumer
from streams.kafka.consumer import Consumer
from streams.kafka.decisions import DecisionLog
from streams.kafka.producer import Producer
from streams.kafka.range_reader import read_runs
from streams.kafka.records import LocalRecord, Record
from streams.redis_view.connection import FAILURES
from streams.redis_view.reader import RedisReader
from streams.settings import Settings
from streams.worker.pipeline import Pipeline

log = logging.getLogger("feedscore")

BATCH_BYTES = 2000
"""Batches are small, because a rebalance waits for the one in flight."""
CHECK_SECONDS = 2.0
LOOKUP_IDS = 500
NEEDS_TEXT = "give the review's `text`: it is no longer in Redis, or no longer in its topic"


class Moderation:
    def __init__(
        self, settings: Settings, pipeline: Pipeline, log_: DecisionLog, producer: Producer
    ) -> None:
        self._settings = settings
        self._pipeline = pipeline
        self.log = log_
        self._producer = producer
        self._reader = RedisReader(settings)
        self.backlog = Backlog(BATCH_BYTES, 100 * BATCH_BYTES)
        self._unchecked: set[str] = set()

    async def correct(self, correction: Correction, at: float) -> Scored | None:
        """Keep the decisions, and return the review as republished, if Redis holds it."""
        entry = await self._entry(str(correction.id))
        record, review = await self._source(entry) if entry else (None, None)
        if review and correction.text not in (None, review["text"]):
            raise CorrectionError(409, "text: the review has been edited since")
        if not review and correction.text is not None:
            kept = {
                name: entry[name]
                for name in ("id", "revision", "item_id", "created_at")
                if entry and name in entry
            }
            review = (
                correction.model_dump(include={"id", "text", "markup", "contains_spoilers"}) | kept
            )
            record = entry and LocalRecord(
                entry["source"]["offset"],
                orjson.dumps(review),
                timestamp=entry["source"].get("timestamp", 0),
            )  # type: ignore[assignment]
        if not review and (entry or needs_text(correction)):
            raise CorrectionError(404, NEEDS_TEXT)
        if entry:
            _check_against(entry, correction)
        try:
            made = await asyncio.to_thread(decisions, correction, review, at)
        except UnscorableError as error:
            raise CorrectionError(400, str(error)) from error
        if not made:
            raise CorrectionError(400, "there is no sentence between start and end")
        await self.log.append(self._producer, [d for d in made if not self.log.is_outdated(d)])
        metrics.CORRECTIONS.labels(correction.action).inc()
        return await self._republish(entry, record) if entry and record else None

    async def source_text(self, id_: str) -> tuple[Scored, str] | None:
        """Return a review's entry and its unmasked text, while its topic still holds that."""
        entry = await self._entry(id_)
        _, review = await self._source(entry) if entry else (None, None)
        return (entry, review["text"]) if entry and review else None

    async def _entry(self, id_: str) -> Scored | None:
        await self._pipeline.behind.flush()
        [entry] = await self._reader.entries(Kind.REVIEWS, [id_])
        return orjson.loads(entry) if entry else None

    async def _source(self, entry: Scored) -> tuple[Record | None, Any]:
        """Return the record that an entry was scored from, and its review, if they still exist."""
        topic, partition, offset = (
            entry["source"][name] for name in ("topic", "partition", "offset")
        )
        where = TopicPartition(topic, partition)
        async with open_consumer(self._settings, max_partition_fetch_bytes=1) as consumer:
            if offset >= (await consumer.end_offsets([where]))[where]:
                return None, None
            async with aclosing(read_runs(consumer, {where: range(offset, offset + 1)})) as runs:
                records = (await anext(runs)).records
        decoded = await asyncio.to_thread(self._pipeline.codec.decode, records)
        for record, review in zip(records, decoded, strict=True):
            # A topic that was created anew has another record at this offset.
            is_same = entry["source"].get("timestamp") in (None, record.timestamp)
            if is_same and isinstance(review, dict) and str(review["id"]) == str(entry["id"]):
                return record, review
        return None, None

    async def _republish(self, entry: Scored, record: Record) -> Scored | None:
        pipeline, id_, source = self._pipeline, str(entry["id"]), entry["source"]
        size = len(record.value or b"")
        chunk = Chunk(
            TopicPartition(source["topic"], source["partition"]),
            [record],
            size,
            source.get("topic_id"),
        )
        large = size > pipeline.batcher.scorer.large_bytes
        scored = await pipeline.score(self._producer, [chunk], large)
        async with pipeline.publishing:
            # An edit or a delete may have come in the meantime.
            if (await self._entry(id_) or {}).get("source") == source:
                await pipeline.publish_and_store(self._producer, scored.batches, scored.writes)
        return await self._entry(id_)

    async def deliver(self, consumer: Consumer) -> None:
        """Apply one batch from the corrections topic. While Redis is behind, they wait."""
        if not self._pipeline.writer.available or self._pipeline.refiller.behind_since:
            await asyncio.sleep(CHECK_SECONDS)
            return
        async with consumer.batch(self.backlog) as chunks:
            for chunk in chunks:
                for record in chunk.records:
                    await self._apply(chunk.tp, record)

    async def _apply(self, where: TopicPartition, record: Record) -> None:
        while True:
            try:
                correction = Correction.model_validate_json(record.value or b"")
                await self.correct(correction, min(record.timestamp / 1000, time.time()))
                return
            except (*FAILURES, ServiceError) as error:
                log.warning("a correction waits, to be tried again: %s", type(error).__name__)
                await asyncio.sleep(CHECK_SECONDS)
            except (ValidationError, CorrectionError) as error:
                cause = cause_of(error) if isinstance(error, ValidationError) else str(error)
                await self._pipeline.reject(
                    self._producer, Chunk(where, [record]), [Rejection("invalid", cause)]
                )
                metrics.REJECTIONS.labels("corrections", "invalid").inc()
                return

    async def reconcile_forever(self, consumer: Consumer) -> None:
        """Republish what a crash, or an edit that raced a correction, has left uncorrected."""
        owned: set[int] = set()
        try:
            while True:
                if owned != (owned := consumer.partitions(self._pipeline.topic)):
                    self._unchecked.update(list(self.log.reviews))
                while self.log.changed:
                    self._unchecked.add(self.log.changed.popleft())
                due = list(self._unchecked)
                self._unchecked.clear()
                await asyncio.sleep(CHECK_SECONDS)
                try:
                    for first in range(0, len(due), LOOKUP_IDS):
                        await self._reconcile(due[first : first + LOOKUP_IDS], owned)
                except (*FAILURES, ServiceError):
                    self._unchecked.update(due)
        finally:
            await self._reader.close()

    async def _reconcile(self, ids: list[str], owned: set[int]) -> None:
        # A review that is being scored or refilled is not in Redis yet.
        if self._pipeline.refiller.behind_since or self._pipeline.large.backlog.outstanding:
            self._unchecked.update(ids)
        for id_, stored in zip(ids, await self._reader.entries(Kind.REVIEWS, ids), strict=True):
            entry = orjson.loads(stored or b"{}")
            behind = entry and entry.get("correction", -1) < self.log.reviews[id_].number
            if behind and entry["source"]["partition"] in owned:
                if record := (await self._source(entry))[0]:
                    await self._republish(entry, record)
                else:
                    log.warning("cannot republish the review %r: %s", id_, NEEDS_TEXT)


def _check_against(entry: Scored, correction: Correction) -> None:
    """Offsets that a moderator took from an older text must not hit other sentences."""
    if correction.revision not in (None, entry.get("revision")):
        raise CorrectionError(409, f"revision: the review now has {entry.get('revision')}")
    for edge, offset in ("start", correction.start), ("end", correction.end):
        if offset is not None and all(part[edge] != offset for part in entry["sentences"]):
            raise CorrectionError(409, f"{edge}: no sentence has {offset}; was the review edited?")
