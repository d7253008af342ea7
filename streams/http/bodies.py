"""What requests and responses hold, and their limits."""

from typing import Annotated, Any, Literal, NotRequired

import orjson
from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from scorers import Kind
from scorers.events.inputs import MAX_NAME_CHARACTERS, MAX_TAGS, Id
from scorers.events.outputs import ScoredPost, ScoredReview
from streams.worker.health import State

MAX_IDS = 1000
MAX_EVENTS = 1000
MAX_COMMUNITIES = 200

Name = Annotated[str, Field(max_length=MAX_NAME_CHARACTERS)]


class FeedQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    community: Annotated[
        list[Name],
        Field(
            max_length=MAX_COMMUNITIES, description="Repeat it to mix several. Leave out for all."
        ),
    ] = []
    sort: Literal["hot", "new", "top"] = "hot"
    tag: Annotated[list[Name], Field(max_length=MAX_TAGS, description="Any of these.")] = []
    fold: Annotated[bool, Field(description="Show one post for each URL or title.")] = True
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


class PostAction(BaseModel):
    id: Id
    action: Literal["remove", "restore", "pin", "unpin"]


class RankParts(TypedDict):
    """A post's weight now is `prior + votes`, where 1 is its community's usual score."""

    rank: float
    prior: float
    votes: float
    age_seconds: float
    pinned: bool
    reposts: list[str | int]


class FeedPost(ScoredPost):
    ranking: RankParts


class Learning(TypedDict):
    """`bundled` and `learnt` are correlations with recent outcomes that neither had seen."""

    labels: int
    in_use: bool
    bundled: float
    learnt: float


class Community(TypedDict):
    community: str
    learning: Learning | None


class Communities(TypedDict):
    communities: list[Community]


class FeedPage(TypedDict):
    posts: list[FeedPost]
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
