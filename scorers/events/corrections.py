"""Moderators' corrections: what they ask for, and the decisions that are kept."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Self

import orjson
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator
from typing_extensions import TypedDict

from scorers.events.inputs import MAX_REVIEW_CHARACTERS, Id
from scorers.options import Markup

Verdict = Literal["hide", "show", "show_marked", "clear"]
"""Only `show_marked` also lifts the author's marks, so a mark that an edit adds still hides."""


class Correction(BaseModel):
    """Hide or show some sentences or a whole review, or clear the earlier corrections."""

    # A misspelt `start` must not turn into a correction of the whole review.
    model_config = ConfigDict(extra="forbid")

    id: Id
    action: Literal["hide", "show", "clear"]
    start: Annotated[int | None, Field(description="Of a sentence. Leave out for all.")] = None
    end: int | None = None
    revision: Annotated[int | None, Field(description="Refuse if the review has another.")] = None
    text: Annotated[
        Annotated[str, StringConstraints(max_length=MAX_REVIEW_CHARACTERS)] | None,
        Field(description="The review, in case it has left its topic or Redis."),
    ] = None
    markup: Markup | None = None
    contains_spoilers: bool | None = None

    @model_validator(mode="after")
    def _has_both_offsets(self) -> Self:
        if (self.start is None) != (self.end is None):
            raise ValueError("give both start and end, or neither")
        return self


class Decision(TypedDict):
    """A stored correction. It names its sentence by a hash, and so holds no text."""

    id: str
    sentence: str | None
    verdict: Verdict
    at: float
    """When it was asked for, in epoch seconds."""


def sentence_hash(id_: str, sentence: str) -> str:
    """Hash what a reader sees, so that edits elsewhere and new formatting change nothing."""
    return hashlib.blake2b(orjson.dumps([id_, sentence.split()]), digest_size=12).hexdigest()


@dataclass(frozen=True)
class Corrections:
    """One review's decisions. Each change makes a new object, so scoring threads need no lock."""

    id: str
    number: int = -1
    """Of the latest decision."""
    hides_all: bool = False
    sentences: dict[str, Verdict] = field(default_factory=dict)

    def after(self, decision: Decision, number: int) -> "Corrections":
        if (sentence := decision["sentence"]) is None:
            return Corrections(self.id, number, decision["verdict"] == "hide")
        return replace(
            self, number=number, sentences=self.sentences | {sentence: decision["verdict"]}
        )

    def verdict(self, sentence: str) -> Verdict:
        own = self.sentences.get(sentence_hash(self.id, sentence), "clear")
        return "hide" if own == "clear" and self.hides_all else own

    def label(self, sentence: str) -> float:
        """Return NaN if undecided. Hiding a whole review does not say which sentence spoils."""
        own = self.sentences.get(sentence_hash(self.id, sentence), "clear")
        return float("nan") if own == "clear" else float(own == "hide")
