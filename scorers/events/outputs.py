"""What goes out. Scorers build plain dicts for speed; the tests hold those to these types."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from scorers.options import MaskStyle
from scorers.text.language import OutOfScope

Share = Annotated[float, Field(ge=0, le=1)]
MaskedBy = Literal["author", "model", "moderator", "scope"]


class ModelIdentity(TypedDict):
    name: str
    version: str


class Source(TypedDict):
    """The Kafka record that an output came from."""

    topic: str
    partition: int
    offset: int
    timestamp: NotRequired[Annotated[int, Field(description="In epoch milliseconds.")]]
    topic_id: NotRequired[
        Annotated[str | None, Field(description="Changes if it is created anew.")]
    ]
    unrelated_key: NotRequired[Annotated[bool, Field(description="The key does not name the id.")]]


class Attended(TypedDict):
    """A word, as half-open code-point offsets, and its share of the attention."""

    start: int
    end: int
    weight: Share


class AttendedWord(Attended):
    text: str


class ScoredEvent(TypedDict):
    id: str | int
    revision: NotRequired[int | None]
    created_at: NotRequired[str | float | None]
    model: ModelIdentity
    scored_at: Annotated[str, Field(json_schema_extra={"format": "date-time"})]
    source: NotRequired[Source]


class ScoredPost(ScoredEvent):
    community: str
    title: str
    popularity: Annotated[Share, Field(description="Expected percentile in its community.")]
    known_community: bool
    attention: list[AttendedWord]
    learnt: NotRequired[Annotated[int, Field(description="How many labels its learner had seen.")]]
    author: NotRequired[str | int]
    url: NotRequired[str]
    tags: NotRequired[list[str]]
    score: NotRequired[int]
    comments: NotRequired[int]


class Ranked(TypedDict):
    """A change in a post's rank: new totals, a new prior, or a moderator's action."""

    id: str | int
    ranked_at: float
    community: NotRequired[str]
    born: NotRequired[float]
    rank: NotRequired[Annotated[float, Field(description="Absent until the post has arrived.")]]
    prior: NotRequired[
        Annotated[float, Field(description="The popularity, counted in votes at `at`.")]
    ]
    votes: NotRequired[Annotated[float, Field(description="Each halves in weight as it ages.")]]
    age_seconds: NotRequired[float]
    scale: NotRequired[Annotated[float, Field(description="The community's usual score.")]]
    score: NotRequired[int]
    comments: NotRequired[int | None]
    at: NotRequired[float]
    label: NotRequired[Annotated[int, Field(description="The score to learn from.")]]
    popularity: NotRequired[Share]
    model: NotRequired[ModelIdentity]
    removed: NotRequired[bool]
    pinned: NotRequired[bool]


class ScoredSentence(TypedDict):
    """A sentence, or its part on one side of an author's mark or of a tag that a mask leaves."""

    start: int
    end: int
    start_utf16: int
    end_utf16: int
    spoiler: Share
    outcome: NotRequired[
        Annotated[Share | None, Field(description="That it gives away an ending, twist or death.")]
    ]
    masked: bool
    masked_by: NotRequired[MaskedBy]
    attention: list[Attended]


class ScoredReview(ScoredEvent):
    item_id: NotRequired[str | int | None]
    spoiler: Annotated[Share, Field(description="The highest sentence probability.")]
    threshold: Share
    out_of_scope: Annotated[
        OutOfScope | None, Field(description="Why the model could not read a sentence.")
    ]
    mask_style: MaskStyle
    masked_text: str
    sentences: list[ScoredSentence]
    correction: NotRequired[Annotated[int, Field(description="Rises with each correction.")]]


Effect = Annotated[float, Field(description="How much lower `success` would be without it.")]


class Index(TypedDict):
    value: float
    effect: Effect


class Passage(TypedDict):
    start: int
    end: int
    effect: Effect
    excerpt: str


class ScoredBook(ScoredEvent):
    title: NotRequired[str | None]
    success: Annotated[Share, Field(description="The probability of a rating of 3.5 or more.")]
    threshold: Annotated[Share, Field(description="From here, call it a success.")]
    genre: str | None
    readability: dict[str, Index]
    sentences_read: int
    passages: list[Passage]


class Deleted(TypedDict):
    id: str | int
    deleted: Literal[True]


class Marker(TypedDict):
    """Takes an entry out of Redis, and keeps older events from bringing it back."""

    deleted: bool
    revision: int | None
    id: str | int
    source: Source
    by_key: NotRequired[bool]


class Error(TypedDict):
    error: str
    id: NotRequired[str | int]


class Rejected(TypedDict):
    source: Source
    cause: str
    value: Annotated[str | None, Field(description="The start of the value. A review has none.")]
