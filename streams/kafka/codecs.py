"""Decode Kafka records into upserts, deletes and rejections."""

import contextlib
import re
from collections.abc import Collection, Sequence
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic

import orjson

from scorers.events.inputs import MAX_NAME_CHARACTERS, Deletion, Rejection, Unscored
from scorers.events.ordering import Version, effect_of
from scorers.events.parsing import E, Parser
from streams.errors import UndecodableError
from streams.kafka.envelopes import UNAVAILABLE, unwrapped, without_schema
from streams.kafka.records import Record
from streams.settings import Settings

if TYPE_CHECKING:
    from streams.kafka.registry.framing import FramedReader

UNAVAILABLE_BYTES = UNAVAILABLE.encode()
ENVELOPE = re.compile(rb'"(?:op"|payload"|__de)')


def open_registry(settings: Settings, required: Collection[str] = ()) -> "FramedReader | None":
    if not settings.schema_registry:
        return None
    from streams.kafka.registry.framing import FramedReader

    return FramedReader(settings.schema_registry.get_secret_value(), required)


class Codec(Generic[E]):
    """It reads JSON, the Schema Registry's formats, and either inside Connect's envelopes."""

    def __init__(self, parser: Parser[E], settings: Settings | None = None) -> None:
        required = {name for ours in parser.required for name in parser.mapping.names(ours)}
        self._parser = parser
        self.registry = open_registry(settings, required) if settings else None
        self._id_names = parser.mapping.names("id")
        self._text_names = parser.mapping.names("text")

    def decode(self, records: Sequence[Record]) -> list[E | Unscored]:
        """Raises `RegistryError` if a schema must be fetched, and cannot be."""
        values = [record.value or b"" for record in records]
        if values and (values[0][:1] == b"\0" or ENVELOPE.search(values[0])):
            values = list(map(self._json_or_nothing, values))
        decoded = self._parser.parse_all(values)
        # A row with no envelope passes as valid even when its text has been left out.
        if Rejection in map(type, decoded) or UNAVAILABLE_BYTES in b"".join(values):
            for at, (record, each) in enumerate(zip(records, decoded, strict=True)):
                if isinstance(each, Rejection) or UNAVAILABLE_BYTES in values[at]:
                    decoded[at] = self._decode_alone(record)
        return decoded

    def _decode_alone(self, record: Record) -> E | Unscored:
        """A tombstone deletes the id in its key, and a record with no id of its own evicts that."""
        try:
            if (value := self.as_json(record.value)) is None:
                if (id_ := self.id_in_key(record.key)) is None:
                    return Rejection("invalid", "a tombstone needs the id as its key")
                return Deletion(id_, by_key=True)
            found: E | Unscored = self._parser.parse(value)
        except UndecodableError as error:
            found = Rejection("undecodable", str(error))
            if not error.evicts:
                return found
        if isinstance(found, Rejection) and found.id is None:
            return Rejection(found.reason, found.cause, self.id_in_key(record.key), by_key=True)
        return found

    def as_json(self, value: bytes | None) -> bytes | None:
        """Return the bare event as JSON, or `None` for a tombstone. Raises `UndecodableError`."""
        if value and value[0] == 0:
            if not self.registry:
                raise UndecodableError(
                    f"this is Avro, Protobuf or JSON in a Schema Registry's framing, with schema "
                    f"{int.from_bytes(value[1:5])}: set FEEDSCORE_SCHEMA_REGISTRY"
                )
            value = self.registry.read(value)
        if value and ENVELOPE.search(value):
            with contextlib.suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
                row = unwrapped(whole := orjson.loads(value), self._id_names, self._text_names)
                return value if row is whole else None if row is None else orjson.dumps(row)
        return value

    def _json_or_nothing(self, value: bytes) -> bytes:
        try:
            return self.as_json(value) or b""
        except UndecodableError:
            return b""

    def unfetched(self, records: Sequence[Record]) -> list[bytes]:
        """Return the frames of the schemas that `decode` would have to wait for."""
        if not self.registry:
            return []
        parts = chain(map(attrgetter("value"), records), map(attrgetter("key"), records))
        return self.registry.unfetched(filter(None, parts))

    def id_in_key(self, key: bytes | None) -> str | None:
        """Read a key as text, as JSON, or as an integer from Java's serialisers."""
        if not key:
            return None
        if key[0] == 0 and self.registry:
            with contextlib.suppress(UndecodableError, orjson.JSONDecodeError):
                return self._id_in(orjson.loads(self.registry.read(key)))
        if key[0] in b'{"':
            with contextlib.suppress(orjson.JSONDecodeError):
                return self._id_in(orjson.loads(key))
        with contextlib.suppress(UnicodeDecodeError):
            if (text := key.decode()).isprintable() or len(key) not in (4, 8):
                return text if len(text) <= MAX_NAME_CHARACTERS else None
        return str(int.from_bytes(key, signed=True)) if len(key) in (4, 8) else None

    def _id_in(self, key: Any) -> str | None:
        key = without_schema(key)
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
            str(head["id"]).encode()
            if (head := self._parser.head(self._json_or_nothing(record.value or b"")))
            else None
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
