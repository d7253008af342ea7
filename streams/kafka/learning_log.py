"""The labels that posts' votes have given, in one order, so that every worker learns the same.

Snapshots of the learner lie between the labels. Keys repeat, so compaction bounds the topic: it
keeps two snapshots, and more labels than lie between them.
"""

import asyncio
import logging
import threading

import numpy as np
from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from scorers.events.json_lines import dump_each
from scorers.posts.learning import Learner, Learnt
from streams import metrics
from streams.kafka.producer import Messages, Producer
from streams.kafka.records import Record
from streams.kafka.shared_log import SharedLog
from streams.settings import Settings

log = logging.getLogger("feedscore")

SNAPSHOT_EVERY = 10_000
LABEL_KEYS = 40_000
PART_HEADER = "feedscore.snapshot"


class Label(TypedDict):
    """It holds hashes, and none of the post's text."""

    number: int
    due: float
    community: str
    index: list[int]
    value: list[float]
    bundled: float
    score: int


parse = TypeAdapter(Label).validate_json


class LearningLog(SharedLog):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, settings.learning_topic)
        self.learner, self.lock = Learner(), threading.Lock()
        self.learnt: Learnt | None = None
        self._snapshots = self._snapshot_labels = 0
        self._parts: list[bytes] = []

    def apply(self, records: list[Record]) -> None:
        with self.lock:
            for record in records:
                if place := dict(record.headers).get(PART_HEADER):
                    self._take_part(record.value or b"", *map(int, place.split()))
                else:
                    self._take_label(record)
            self.learnt = self.learner.frozen()
        metrics.LABELS.set(self.learnt.labels)
        metrics.LEARNT_COMMUNITIES.set(len(self.learnt.communities))

    def _take_label(self, record: Record) -> None:
        try:
            label = parse(record.value or b"")
        except ValidationError:
            log.warning("%s has no label at offset %d", self.topic, record.offset)
            return
        # Any other is a repeat, or lies before the snapshot that compaction has left.
        if label["number"] == self.learner.labels + 1:
            index, value = np.array(label["index"], np.int64), np.array(label["value"])
            self.learner.learn(label["community"], index, value, label["bundled"], label["score"])
            self.learner.last_due = label["due"]

    def _take_part(self, part: bytes, snapshot: int, labels: int, number: int, count: int) -> None:
        if number == 0:
            self._parts = []
        if number == len(self._parts):
            self._parts.append(part)
        if len(self._parts) == count == number + 1:
            if labels >= self.learner.labels:
                self.learner = Learner.load(b"".join(self._parts))
            self._snapshots, self._snapshot_labels, self._parts = snapshot, labels, []

    def progress(self, communities: list[str]) -> dict[str, dict[str, object]]:
        with self.lock:
            known = self.learner.communities
            return {
                name: own.progress() for name in communities if (own := known.get(name.casefold()))
            }

    async def append(self, producer: Producer, labels: list[Label]) -> None:
        messages = Messages()
        for label, value in zip(labels, dump_each(labels), strict=True):
            messages.add(b"label %d" % (label["number"] % LABEL_KEYS), value, [])
        await self.publish(producer, messages)
        if self.learner.labels >= self._snapshot_labels + SNAPSHOT_EVERY:
            await self.publish(
                producer, await asyncio.to_thread(self._snapshot, producer.max_bytes // 2)
            )

    def _snapshot(self, part_bytes: int) -> Messages:
        with self.lock:
            dumped, labels = self.learner.dump(), self.learner.labels
        messages, snapshot = Messages(), self._snapshots + 1
        starts = range(0, len(dumped), part_bytes)
        for number, start in enumerate(starts):
            place = b"%d %d %d %d" % (snapshot, labels, number, len(starts))
            key = b"snapshot %d part %d" % (snapshot % 2, number)
            messages.add(key, dumped[start : start + part_bytes], [(PART_HEADER, place)])
        return messages
