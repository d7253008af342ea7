"""Decode Kafka records into upserts, deletes and rejections."""

import contextlib
from collections.abc import Sequence
from typing import Any, Generic

import orjson

from scorers.events.inputs import MAX_NAME_CHARACTERS, Deletion, Rejection, Unscored
from scorers.events.ordering import Version, effect_of
from scorers.events.parsing import E, Parser
from streams.kafka.records import Record


class Codec(Generic[E]):
    def __init__(self, parser: Parser[E]) -> None:
        self._parser = parser

    def decode(self, records: Sequence[Record]) -> list[E | Unscored]:
        decoded = self._parser.parse_all([record.value or b"" for record in records])
        if Rejection not in map(type, decoded):
            return decoded
        return [
            self._by_key(record, each) if isinstance(each, Rejection) and each.id is None else each
            for record, each in zip(records, decoded, strict=True)
        ]

    def _by_key(self, record: Record, rejection: Rejection) -> Deletion | Rejection:
        """A tombstone deletes the id in its key, and a record with no id of its own evicts that."""
        id_ = self.id_in_key(record.key)
        if record.value is not None:
            return Rejection(rejection.reason, rejection.cause, id_, by_key=True)
        if id_ is None:
            return Rejection("invalid", "a tombstone needs the id as its key")
        return Deletion(id_, by_key=True)

    def id_in_key(self, key: bytes | None) -> str | None:
        """Read a key as text, as JSON, or as an integer from Java's serialisers."""
        if not key:
            return None
        if key[0] in b'{"':
            with contextlib.suppress(orjson.JSONDecodeError):
                return self._id_in(orjson.loads(key))
        with contextlib.suppress(UnicodeDecodeError):
            if (text := key.decode()).isprintable() or len(key) not in (4, 8):
                return text if len(text) <= MAX_NAME_CHARACTERS else None
        return str(int.from_bytes(key, signed=True)) if len(key) in (4, 8) else None

    def _id_in(self, key: Any) -> str | None:
        if isinstance(key, dict) and key.keys() == {"schema", "payload"}:
            key = key["payload"]
        head = self._parser.head(orjson.dumps(key if isinstance(key, dict) else {"id": key}))
        return str(head["id"]) if head else None

    def has_unrelated_key(self, record: Record, id_: object) -> bool:
        """A topic may be keyed by something else, such as the book that a review is about."""
        key = record.key
        return bool(key) and key != str(id_).encode() and self.id_in_key(key) != str(id_)

    def output_key(self, record: Record) -> bytes | None:
        """Return the key that the record's output will have."""
        if record.key:
            return record.key
        return (
            str(head["id"]).encode() if (head := self._parser.head(record.value or b"")) else None
        )

    def version(self, partition: int, record: Record, decoded: Any) -> tuple[object, Version]:
        """Return the id that a decoded record is about, and its place among that id's records."""
        fields = decoded if isinstance(decoded, dict) else vars(decoded)
        return fields["id"], Version(
            effect_of(decoded),
            fields.get("revision"),
            partition,
            record.offset,
            record.timestamp,
            fields.get("by_key", False),
            self.has_unrelated_key(record, fields["id"]),
        )
