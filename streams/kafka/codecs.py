"""Decode Kafka records into upserts, deletes and rejections."""

from collections.abc import Sequence
from typing import Generic

from scorers.events.inputs import MAX_NAME_CHARACTERS, Deletion, Rejection
from scorers.events.parsing import E, Parser
from streams.kafka.records import Record


class JsonCodec(Generic[E]):
    def __init__(self, parser: Parser[E]) -> None:
        self._parser = parser

    def decode(self, records: Sequence[Record]) -> list[E | Deletion | Rejection]:
        decoded = self._parser.parse_all([record.value or b"" for record in records])
        if Rejection not in map(type, decoded):
            return decoded
        return [
            _by_key(record, each) if isinstance(each, Rejection) and each.id is None else each
            for record, each in zip(records, decoded, strict=True)
        ]

    def output_key(self, record: Record) -> bytes | None:
        """Return the key that the record's output will have."""
        if record.key:
            return record.key
        return (
            str(head["id"]).encode() if (head := self._parser.head(record.value or b"")) else None
        )


def _by_key(record: Record, rejection: Rejection) -> Deletion | Rejection:
    """A tombstone deletes the id in its key, and a record with no id of its own evicts that."""
    id_ = _id_in_key(record)
    if record.value is not None:
        return Rejection(rejection.reason, rejection.cause, id_)
    return Deletion(id_) if id_ else Rejection("invalid", "a tombstone needs the id as its key")


def _id_in_key(record: Record) -> str | None:
    try:
        id_ = (record.key or b"").decode()
    except UnicodeDecodeError:
        return None
    return id_ if 0 < len(id_) <= MAX_NAME_CHARACTERS else None
