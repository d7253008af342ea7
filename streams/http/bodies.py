"""What requests and responses hold, and their limits."""

from typing import Annotated, Any, NotRequired

import orjson
from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from scorers import Kind
from scorers.events.inputs import MAX_NAME_CHARACTERS, Id
from scorers.events.outputs import ScoredPost, ScoredReview
from streams.worker.health import State

MAX_IDS = 1000
MAX_EVENTS = 1000


class FeedQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    community: Annotated[
        str | None, Field(max_length=MAX_NAME_CHARACTERS, description="Leave out for all.")
    ] = None
    limit: Annotated[int, Field(ge=1, le=500)] = 25
    cursor: Annotated[str | None, Field(description="The `next` of the page before.")] = None


class MaskQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    timeout: Annotated[float, Field(ge=0, le=60, description="Seconds to wait for the model.")] = 2


class QueueQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    limit: Annotated[int, Field(ge=1, le=500)] = 25


class QueuePage(TypedDict):
    reviews: list[ScoredReview]


class Corrected(TypedDict):
    review: Annotated[ScoredReview | None, Field(description="Null if Redis does not hold it.")]


class Withheld(TypedDict):
    """A review that could not be scored, and so is hidden whole."""

    id: Any
    masked_text: str
    error: NotRequired[str]


class FeedPage(TypedDict):
    posts: list[ScoredPost]
    next: str | None


class Lookup(BaseModel):
    ids: Annotated[list[Id], Field(max_length=MAX_IDS, fail_fast=True)]


class Probe(TypedDict):
    ok: bool
    states: dict[Kind, State]


class RefusalError(Exception):
    """Answered as `{"error": cause}`."""

    def __init__(self, status: int, cause: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(cause)
        self.status, self.headers = status, headers or {}


def as_json(content: object, status: int = 200) -> web.Response:
    body = content if isinstance(content, bytes) else orjson.dumps(content)
    return web.Response(body=body, status=status, content_type="application/json")
