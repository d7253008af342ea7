"""The events that come in, and what each can become."""

from dataclasses import dataclass
from typing import Annotated, Any, NotRequired

from pydantic import (
    BeforeValidator,
    Field,
    GetPydanticSchema,
    OnErrorOmit,
    PlainValidator,
    StringConstraints,
)
from pydantic_core import core_schema
from typing_extensions import TypedDict

from scorers.events import timestamps
from scorers.options import Markup

MAX_EVENT_BYTES = 8_000_000
MAX_NAME_CHARACTERS = 512
MAX_TITLE_CHARACTERS = 4_000
MAX_URL_CHARACTERS = 4_000
MAX_TAGS = 100
MAX_REVIEW_CHARACTERS = 1_000_000
MAX_BOOK_CHARACTERS = 300_000
"""A book is read no further than this, however long its sentences are."""
MAX_REVISION = 2**53
"""Redis compares revisions as doubles, which are exact up to here."""

_ID = core_schema.union_schema(
    [
        core_schema.str_schema(min_length=1, max_length=MAX_NAME_CHARACTERS, strict=True),
        core_schema.int_schema(ge=-(2**63), le=2**64 - 1, strict=True),
        # A table with one empty cell turns a column of integers into floats.
        core_schema.no_info_after_validator_function(
            int, core_schema.float_schema(ge=-(2**53), le=2**53, multiple_of=1, strict=True)
        ),
    ],
    mode="left_to_right",
    custom_error_type="id",
    custom_error_message=f"should be a 64-bit integer or 1 to {MAX_NAME_CHARACTERS} characters",
)
Id = Annotated[str | int, GetPydanticSchema(lambda *_: _ID)]
Time = Annotated[
    str | float, PlainValidator(timestamps.checked, json_schema_input_type=str | float)
]
Total = Annotated[int, Field(ge=-(10**12), le=10**12)]


def _listed(tags: object) -> object:
    """A table's cell holds its tags with commas between them."""
    return (
        [tag.strip() for tag in tags.split(",") if tag.strip()] if isinstance(tags, str) else tags
    )


Tags = Annotated[list[str], Field(max_length=MAX_TAGS), BeforeValidator(_listed)]


class Event(TypedDict):
    """What every kind has, and all that a delete needs."""

    id: Id
    revision: NotRequired[Annotated[int, Field(ge=0, le=MAX_REVISION)] | None]
    deleted: NotRequired[bool | None]


class Post(Event):
    community: Annotated[str, StringConstraints(max_length=MAX_NAME_CHARACTERS)]
    title: Annotated[str, StringConstraints(max_length=MAX_TITLE_CHARACTERS, pattern=r"\S")]
    created_at: NotRequired[Time | None]
    # A post is still scored if its producer means something else by one of these names.
    author: NotRequired[OnErrorOmit[Id]]
    url: NotRequired[OnErrorOmit[Annotated[str, StringConstraints(max_length=MAX_URL_CHARACTERS)]]]
    tags: NotRequired[OnErrorOmit[Tags]]
    score: NotRequired[OnErrorOmit[Total]]
    comments: NotRequired[OnErrorOmit[Total]]


class Vote(TypedDict):
    """A post's running totals, so a repeat changes nothing."""

    id: Id
    score: Total
    comments: NotRequired[Total | None]
    at: NotRequired[Time | None]


class Review(Event):
    text: Annotated[str, StringConstraints(max_length=MAX_REVIEW_CHARACTERS)]
    item_id: NotRequired[Id | None]
    item_title: NotRequired[OnErrorOmit[Id]]
    user_id: NotRequired[OnErrorOmit[Id]]
    markup: NotRequired[Markup | None]
    contains_spoilers: NotRequired[bool | None]
    created_at: NotRequired[Time | None]


class Book(Event):
    text: str
    title: NotRequired[Annotated[str, StringConstraints(max_length=MAX_TITLE_CHARACTERS)] | None]
    created_at: NotRequired[Time | None]


Scored = dict[str, Any]


@dataclass(frozen=True)
class Deletion:
    id: str | int
    revision: int | None = None
    by_key: bool = False
    """Whether the id comes only from the record's key."""


@dataclass(frozen=True)
class Rejection:
    reason: str
    """One of a few fixed words, to count by."""
    cause: str
    id: str | int | None = None
    revision: int | None = None
    by_key: bool = False


@dataclass(frozen=True)
class Totals:
    """A record among the posts that holds only a post's running totals."""

    id: str | int
    score: int | None
    comments: int | None = None
    at: str | float | None = None


Unscored = Deletion | Rejection | Totals
Outcome = Scored | Unscored


def as_result(outcome: Outcome) -> dict[str, Any]:
    """Return the form in which `feedscore score` and the Python API give an outcome."""
    if isinstance(outcome, Rejection):
        return {"error": outcome.cause} | ({} if outcome.id is None else {"id": outcome.id})
    if isinstance(outcome, Deletion):
        return {"id": outcome.id, "deleted": True}
    if isinstance(outcome, Totals):
        return {"id": outcome.id, "score": outcome.score, "comments": outcome.comments}
    return outcome
