"""From JSON to a valid event, whatever its producer calls the fields."""

import contextlib
import types
from collections.abc import Mapping, Sequence
from itertools import repeat
from operator import contains
from typing import Any, Generic, TypeVar

from pydantic import (
    AliasChoices,
    AliasGenerator,
    AliasPath,
    TypeAdapter,
    ValidationError,
    with_config,
)

from model_store.errors import FeedscoreError
from scorers.events.inputs import MAX_EVENT_BYTES, Book, Deletion, Event, Rejection

E = TypeVar("E", bound=Event)


class Parser(Generic[E]):
    def __init__(self, schema: type[E], fields: Mapping[str, str]) -> None:
        """`fields` maps our names to theirs, in which dots lead into nested objects."""
        if unknown := sorted(fields.keys() - schema.__annotations__.keys()):
            known = ", ".join(schema.__annotations__)
            raise FeedscoreError(f"cannot map the field {unknown[0]!r}: our fields are {known}")
        required = schema.__required_keys__  # type: ignore[attr-defined]
        self.columns = [(fields.get(name, name), name) for name in sorted(required)]
        """What a CSV file must have."""
        self.prose = schema is Book
        """Whether a plain text file is an event."""
        self._whole, self._head = _validator(schema, fields), _validator(Event, fields)

    def parse_all(self, values: Sequence[bytes]) -> list[E] | None:
        """The usual case, with no Python for each: `None` unless all are valid and none deletes."""
        if max(map(len, values), default=0) <= MAX_EVENT_BYTES:
            with contextlib.suppress(ValidationError):
                events = list(map(self._whole, values))
                if not any(map(contains, events, repeat("deleted"))):
                    return events
        return None

    def parse(self, value: bytes) -> E | Deletion | Rejection:
        if len(value) > MAX_EVENT_BYTES:
            cause = f"event has {len(value)} bytes; the limit is {MAX_EVENT_BYTES}"
            return Rejection("too_large", cause)
        try:
            event = self._whole(value)
        except ValidationError as error:
            # A delete needs no content, and a rejected edit still names the entry that it evicts.
            event = self.head(value) or {}
            if not event.get("deleted"):
                reason = "not_json" if error.errors()[0]["type"] == "json_invalid" else "invalid"
                return Rejection(reason, cause_of(error), event.get("id"), event.get("revision"))
        if event.pop("deleted", False):
            return Deletion(event["id"], event.get("revision"))
        return event

    def head(self, value: bytes) -> Event | None:
        """The fields that every kind has, if those are valid."""
        try:
            return self._head(value)
        except ValidationError:
            return None


def _validator(schema: type, fields: Mapping[str, str]) -> Any:
    def names(ours: str) -> str | AliasChoices:
        if ours not in fields:
            return ours
        return AliasChoices(fields[ours], AliasPath(*fields[ours].split(".")), ours)

    renamed = with_config(
        alias_generator=AliasGenerator(validation_alias=names), cache_strings="keys"
    )
    return TypeAdapter(renamed(types.new_class(schema.__name__, (schema,)))).validator.validate_json


def cause_of(error: ValidationError) -> str:
    """Names each field at fault. It never quotes the value, which may be a spoiler."""
    causes = []
    for fault in error.errors(include_url=False):
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "string_pattern_mismatch":
            message = "is blank"
        elif fault["type"] == "string_too_long":
            message = (
                f"has {len(fault['input'])} characters; the limit is {fault['ctx']['max_length']}"
            )
        causes.append(": ".join([*map(str, fault["loc"]), message]))
    return "; ".join(causes)
