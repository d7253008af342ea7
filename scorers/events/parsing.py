"""From JSON to a valid event, whatever its producer calls the fields."""

import contextlib
from collections.abc import Mapping, Sequence
from itertools import repeat
from operator import contains
from typing import Any, Generic, NotRequired, TypeVar

from pydantic import (
    ValidationError,
)
from typing_extensions import TypedDict

from model_store.errors import FeedscoreError
from scorers.events.fields import FieldMap
from scorers.events.inputs import (
    MAX_EVENT_BYTES,
    Book,
    Deletion,
    Event,
    Id,
    Post,
    Rejection,
    Time,
    Total,
    Totals,
    Unscored,
)

E = TypeVar("E", bound=Event)


class _Totals(TypedDict):
    id: Id
    score: NotRequired[Total]
    comments: NotRequired[Total | None]
    at: NotRequired[Time | None]


class Parser(Generic[E]):
    def __init__(self, schema: type[E], fields: Mapping[str, str]) -> None:
        """`fields` maps our names to theirs, in which dots lead into nested objects."""
        if unknown := sorted(fields.keys() - schema.__annotations__.keys()):
            known = ", ".join(schema.__annotations__)
            raise FeedscoreError(f"cannot map the field {unknown[0]!r}: our fields are {known}")
        required = schema.__required_keys__  # type: ignore[attr-defined]
        self.mapping = mapping = FieldMap(fields)
        self.required: frozenset[str] = required
        """What a CSV file must have."""
        self.prose = schema is Book
        """Whether a plain text file is an event."""
        self._whole, self._head = mapping.validator(schema), mapping.validator(Event)
        self._title = mapping.names("title") if schema is Post else ()
        self._only_totals = mapping.validator(_Totals)

    def parse_all(self, values: Sequence[bytes]) -> list[E | Unscored]:
        """Runs of valid events pass with no Python code for each, and none is read twice."""
        if max(map(len, values), default=0) > MAX_EVENT_BYTES:
            return list(map(self.parse, values))
        parsed: list[Any] = []
        unread = iter(values)
        while len(parsed) < len(values):
            try:
                parsed.extend(map(self._whole, unread))
            except ValidationError as error:
                parsed.append(self._invalid(values[len(parsed)], error))
        if set(map(type, parsed)) != {dict} or any(map(contains, parsed, repeat("deleted"))):
            return list(map(_upsert_or_delete, parsed))
        return parsed

    def parse(self, value: bytes) -> E | Unscored:
        if len(value) > MAX_EVENT_BYTES:
            cause = f"event has {len(value)} bytes; the limit is {MAX_EVENT_BYTES}"
            return Rejection("too_large", cause)
        return self.parse_all([value])[0]

    def _invalid(self, value: bytes, error: ValidationError) -> Event | Rejection | Totals:
        """A delete needs no content, and a rejected edit still names the entry that it evicts."""
        event: Any = self.head(value) or {}
        if event.get("deleted"):
            return event
        if totals := self._totals(value, error):
            return totals
        reason = "not_json" if error.errors()[0]["type"] == "json_invalid" else "invalid"
        return Rejection(reason, cause_of(error), event.get("id"), event.get("revision"))

    def _totals(self, value: bytes, error: ValidationError) -> Totals | None:
        """A post's record with totals and no title is a vote, and no broken edit."""
        untitled = any(
            e["type"] == "missing" and e["loc"][0] in self._title for e in error.errors()
        )
        with contextlib.suppress(ValidationError):
            if untitled and (found := self._only_totals(value)).keys() & {"score", "comments"}:
                return Totals(
                    found["id"], found.get("score"), found.get("comments"), found.get("at")
                )
        return None

    def head(self, value: bytes) -> Event | None:
        """Return the fields that every kind has, if those are valid."""
        try:
            return self._head(value)
        except ValidationError:
            return None


def _upsert_or_delete(event: Any) -> Any:
    if type(event) is dict and event.pop("deleted", False):
        return Deletion(event["id"], event.get("revision"))
    return event


def cause_of(error: ValidationError) -> str:
    """Name each field at fault, but never its value, which may be a spoiler."""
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
