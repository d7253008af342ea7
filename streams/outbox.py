"""Turn a batch's outcomes into what Redis and the output topics receive."""

import time
from collections import Counter, defaultdict
from typing import Any

import orjson
from aiokafka import ConsumerRecord

from scorers.events import MAX_NAME_CHARACTERS, Deletion, Outcome, Rejection, Scored, epoch_seconds
from streams.publisher import Message, Publisher
from streams.store import About

DELETED_HEADER = "feedscore.deleted"
REJECTED_VALUE_BYTES = 8192
SURELY_FITS_BYTES = 50_000


class Outbox:
    def __init__(self, publisher: Publisher) -> None:
        self._publisher, self._now = publisher, time.time()
        self.about: list[About] = []
        self.values: list[bytes] = []
        """For each of `about`, the entry or the marker."""
        self.scored: dict[int, list[Message]] = defaultdict(list)
        self.rejected: dict[int, list[Message]] = defaultdict(list)
        self.events: list[Scored] = []
        self.deletions = 0
        self.rejections: Counter[str] = Counter()

    def add(self, record: ConsumerRecord, outcome: Outcome) -> None:
        source = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
        if isinstance(outcome, dict):
            outcome["source"] = source
            id_, value = str(outcome["id"]), orjson.dumps(outcome)
            key = record.key or id_.encode()
            small = len(value) + len(key) < SURELY_FITS_BYTES and not record.headers
            if small or self._publisher.fits((key, value, record.headers)):
                self.about.append(self._about(id_, outcome, record))
                self.values.append(value)
                self.scored[record.partition].append((key, value, record.headers))
                self.events.append(outcome)
                return
            outcome = self._too_large(id_, outcome.get("revision"))
        elif record.value is None:
            keyless = Rejection("invalid", "a tombstone needs the id as its key")
            outcome = Deletion(keyed) if (keyed := _id_in_key(record)) else keyless

        if isinstance(outcome, Deletion):
            marker = self._mark(True, outcome.id, outcome.revision, source)
            headers = [*record.headers, (DELETED_HEADER, marker)]
            tombstone = record.key or str(outcome.id).encode(), None, headers
            if self._publisher.fits(tombstone):
                self.scored[record.partition].append(tombstone)
                self.deletions += 1
                return
            outcome = self._too_large(outcome.id, outcome.revision)
        self._reject(record, outcome, source)

    def _about(self, id_: str, event: Scored, record: ConsumerRecord) -> About:
        if "popularity" not in event:
            return (id_,)
        # No post is younger than its record, so a date in the future gains nothing.
        posted = min(record.timestamp / 1000, self._now) if record.timestamp else self._now
        if (created_at := event.get("created_at")) is not None:
            posted = min(epoch_seconds(created_at), posted)
        return id_, event["community"], posted, event["popularity"]

    def _too_large(self, id_: str | int, revision: int | None) -> Rejection:
        cause = (
            f"the output is over {self._publisher.max_bytes} bytes even compressed: raise the "
            "topic's max.message.bytes and FEEDSCORE_MAX_MESSAGE_BYTES"
        )
        return Rejection("too_large", cause, id_, revision)

    def _reject(self, record: ConsumerRecord, rejection: Rejection, source: dict[str, Any]) -> None:
        # The entry would go on showing text that its author has since changed.
        if (id_ := _id_in_key(record) if rejection.id is None else rejection.id) is not None:
            self._mark(False, id_, rejection.revision, source)
        value = record.value
        if value is not None:
            value = value[:REJECTED_VALUE_BYTES].decode(errors="backslashreplace")
        report = orjson.dumps({"source": source, "cause": rejection.cause, "value": value})
        message = record.key, report, record.headers
        fitting = message if self._publisher.fits(message) else (None, report, ())
        self.rejected[record.partition].append(fitting)
        self.rejections[rejection.reason] += 1

    def _mark(
        self, deleted: bool, id_: str | int, revision: int | None, source: dict[str, Any]
    ) -> bytes:
        """`deleted` is false for an eviction, which a mended event of the same revision undoes."""
        marker = orjson.dumps(
            {"deleted": deleted, "revision": revision, "id": id_, "source": source}
        )
        self.about.append((str(id_),))
        self.values.append(marker)
        return marker


def _id_in_key(record: ConsumerRecord) -> str | None:
    try:
        id_ = (record.key or b"").decode()
    except UnicodeDecodeError:
        return None
    return id_ if 0 < len(id_) <= MAX_NAME_CHARACTERS else None
