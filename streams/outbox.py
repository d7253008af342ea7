"""Turn one partition's outcomes into what Redis and the output topics receive."""

from dataclasses import dataclass, field
from typing import Any

import orjson
from aiokafka import ConsumerRecord

from scorers.events import MAX_NAME_CHARACTERS, Deletion, Outcome, Rejection
from streams.publisher import Message, Publisher

DELETED_HEADER = "feedscore.deleted"
REJECTED_VALUE_BYTES = 8192
SURELY_FITS_BYTES = 50_000


@dataclass
class Outbox:
    publisher: Publisher
    stored: list[str | int | bytes] = field(default_factory=list)
    """An id, then its entry or marker, for each outcome that Redis must hear of."""
    scored: list[Message] = field(default_factory=list)
    rejected: list[Message] = field(default_factory=list)

    def add(self, record: ConsumerRecord, outcome: Outcome) -> None:
        source = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
        if isinstance(outcome, dict):
            outcome["source"] = source
            id_, value = outcome["id"], orjson.dumps(outcome)
            message = record.key or str(id_).encode(), value, record.headers
            small = len(value) + len(message[0]) < SURELY_FITS_BYTES and not record.headers
            if small or self.publisher.fits(message):
                self.stored += id_, value
                self.scored.append(message)
                return
            outcome = self._too_large(id_, outcome.get("revision"))
        elif record.value is None:
            key = _id_in_key(record)
            outcome = Deletion(key) if key else Rejection("a tombstone needs the id as its key")

        if isinstance(outcome, Deletion):
            marker = _marker(True, outcome.id, outcome.revision, source)
            headers = [*record.headers, (DELETED_HEADER, marker)]
            tombstone = record.key or str(outcome.id).encode(), None, headers
            if self.publisher.fits(tombstone):
                self.stored += outcome.id, marker
                self.scored.append(tombstone)
                return
            outcome = self._too_large(outcome.id, outcome.revision)
        self._reject(record, outcome, source)

    def _too_large(self, id_: str | int, revision: int | None) -> Rejection:
        cause = (
            f"the output is over {self.publisher.max_bytes} bytes even compressed: raise the "
            "topic's max.message.bytes and FEEDSCORE_MAX_MESSAGE_BYTES"
        )
        return Rejection(cause, id_, revision)

    def _reject(self, record: ConsumerRecord, rejection: Rejection, source: dict[str, Any]) -> None:
        # The entry would go on showing text that its author has since changed.
        if (id_ := _id_in_key(record) if rejection.id is None else rejection.id) is not None:
            self.stored += id_, _marker(False, id_, rejection.revision, source)
        value = record.value
        if value is not None:
            value = value[:REJECTED_VALUE_BYTES].decode(errors="backslashreplace")
        report = orjson.dumps({"source": source, "cause": rejection.cause, "value": value})
        message = record.key, report, record.headers
        self.rejected.append(message if self.publisher.fits(message) else (None, report, ()))


def _id_in_key(record: ConsumerRecord) -> str | None:
    try:
        id_ = (record.key or b"").decode()
    except UnicodeDecodeError:
        return None
    return id_ if 0 < len(id_) <= MAX_NAME_CHARACTERS else None


def _marker(deleted: bool, id_: str | int, revision: int | None, source: dict[str, Any]) -> bytes:
    """`deleted` is false for an eviction, which a corrected event of the same revision undoes."""
    return orjson.dumps({"deleted": deleted, "revision": revision, "id": id_, "source": source})
