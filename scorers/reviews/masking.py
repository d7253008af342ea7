"""Decide what one review hides, from its author's marks, the model and the moderators."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from scorers.events.corrections import Corrections
from scorers.events.inputs import Scored
from scorers.events.outputs import MaskedBy
from scorers.options import MaskStyle
from scorers.reviews.formatting import BREAK
from scorers.reviews.read_markup import Marked
from scorers.reviews.sentence_scores import Result, Sentence
from scorers.reviews.visible_text import VisibleText
from scorers.reviews.write_markup import write_masks
from scorers.text.punctuation import punctuation
from scorers.text.spans import Span, alternating, merged, overlaps, trimmed, without

OUTSIDE_BMP = re.compile("[\U00010000-\U0010ffff]")
BARE_TAG = re.compile(r"[*_~`]++|!?\[|</?\w++>|\[/?\w++\]")
"""It has no address or label, so showing it gives nothing away."""
START, END, SPOILER, SCOPE = (
    itemgetter(Sentence._fields.index(name)) for name in ("start", "end", "spoiler", "out_of_scope")
)


@dataclass(frozen=True)
class Policy:
    threshold: float
    style: MaskStyle
    hide_out_of_scope: bool

    def masked_by(self, sentence: Sentence) -> MaskedBy | None:
        if self.hide_out_of_scope and sentence.out_of_scope:
            return "scope"
        return "model" if sentence.spoiler >= self.threshold else None

    def shows_all(self, results: list[Result]) -> bool:
        if self.hide_out_of_scope and any(map(SCOPE, results)):
            return False
        return max(map(SPOILER, results), default=-1) < self.threshold


class Part(NamedTuple):
    start: int
    end: int
    masked_by: MaskedBy | None
    sentence: Sentence

    def result(self) -> Result:
        """A part has its sentence's scores, and those of its top words that lie inside it."""
        start, end, _, whole = self
        words = [word for word in whole.words if start <= word[0] and word[1] <= end]
        return start, end, whole.spoiler, whole.outcome, whole.out_of_scope, words


class Masking:
    def __init__(
        self,
        marked: Marked,
        sentences: list[Sentence],
        policy: Policy,
        corrections: Corrections | None = None,
        will_reread: bool = False,
    ) -> None:
        """With `will_reread`, the words beside an author's mark wait for `reread` to judge them."""
        self._marked, self._sentences, self._policy = marked, sentences, policy
        self._corrections = corrections
        self._remnants: dict[Span, Sentence] = {}
        # Such a score may be all due to the marked words, as in "In season 2, >!he dies!<".
        self._partly_marked = {
            each.start
            for each in (sentences if will_reread and marked.hidden else ())
            if overlaps(marked.hidden, each.start, each.end)
            and self._masked_by(each, is_marked=False) == "model"
        }
        self._first_remainder: list[Sentence] = []
        self._decide()

    def remainder(self) -> VisibleText:
        """Return what a reader is left with. Without its context, a piece may spoil by itself."""
        masks, syntax = self.masks, self._marked.syntax
        edits = [(span, "") for span in syntax if not overlaps(masks, *span)]
        return VisibleText(self._marked.text, sorted(edits + [(span, BREAK) for span in masks]))

    def may_change_with(self, results: list[Result]) -> bool:
        """Return whether these scores of the remainder could change anything."""
        return bool(self._partly_marked) or not self._policy.shows_all(results)

    def reread(self, remaining: list[Sentence]) -> bool:
        """Hide what the model flags in the remainder, unless a moderator has shown it.

        Returns whether there was any.
        """
        self._first_remainder = self._first_remainder or remaining
        shown = [
            (each.start, each.end)
            for each in self._sentences
            if self._corrections and self._corrections.verdict(each.text) != "clear"
        ]
        flagged = {
            span: each
            for each in remaining
            if self._policy.masked_by(each)
            and not overlaps(shown, *(span := (each.start, each.end)))
            and span not in self._remnants
        }
        self._remnants |= flagged
        self._decide()
        return bool(flagged)

    def _decide(self) -> None:
        self._parts = list(self._cut())
        self.masks = self._joined_masks()
        # A tag whose partner is outside its mask stays visible, which keeps the markup well formed.
        text, visible, hidden = self._marked.text, self._marked.visible, self._marked.hidden
        kept = merged(
            tag
            for mask in self.masks
            for tag in visible.crossing_tags(*mask)
            if BARE_TAG.fullmatch(text, *tag) or not overlaps(hidden, *tag)
        )
        if kept:
            self._parts = [
                Part(*span, part.masked_by, part.sentence)
                for part in self._parts
                for span in trimmed(text, without(kept if part.masked_by else [], *part[:2]))
            ]
            self.masks = self._joined_masks()

    def _joined_masks(self) -> list[Span]:
        masks: list[Span] = []
        after_mask = False
        for start, end, masked_by, _ in self._parts:
            if masked_by:
                joins = after_mask and not self._marked.text[masks[-1][1] : start].strip()
                masks.append((masks.pop()[0] if joins else start, end))
            after_mask = masked_by is not None
        return masks

    def _cut(self) -> Iterator[Part]:
        """Cut the sentences where a mark opens or closes."""
        text, sentences = self._marked.text, self._sentences
        hides_all = self._corrections and self._corrections.hides_all
        hidden = merged([*self._marked.hidden, *self._remnants])
        for (start, end), is_marked in alternating(hidden, 0, len(text)):
            if remnant := self._remnants.get((start, end)):
                yield Part(start, end, self._policy.masked_by(remnant), remnant)
                continue
            inside = _overlapping(sentences, start, end)
            if is_marked or hides_all:
                # The formatting between the sentences is hidden with them.
                inside = inside or [Sentence(start, end, 0.0, 0.0, None, [], "")]
                spans = list(pairwise([start, *(each.start for each in inside[1:]), end]))
            else:
                spans = [(max(each.start, start), min(each.end, end)) for each in inside]
            for stretch, sentence in zip(spans, inside, strict=True):
                if not is_marked and sentence.start in self._partly_marked:
                    sentence = self._with_own_scores(sentence, *stretch)
                for span in trimmed(text, [stretch]):
                    yield Part(*span, self._masked_by(sentence, is_marked), sentence)

    def _with_own_scores(self, sentence: Sentence, start: int, end: int) -> Sentence:
        """Score a stretch of the sentence as it reads without the rest."""
        own = _overlapping(self._first_remainder, start, end)
        outcome = max((each.outcome or 0.0 for each in own), default=0.0)
        return sentence._replace(
            spoiler=max(map(SPOILER, own), default=0.0), outcome=sentence.outcome and outcome
        )

    def _masked_by(self, sentence: Sentence, is_marked: bool) -> MaskedBy | None:
        verdict = self._corrections.verdict(sentence.text) if self._corrections else "clear"
        if verdict == "hide":
            return "moderator"
        if is_marked and verdict != "show_marked":
            return "author"
        return self._policy.masked_by(sentence) if verdict == "clear" else None

    def fields(self) -> Scored:
        parts = [part.result() for part in self._parts]
        found = scored_fields(self._marked, parts, self.masks, self._policy)
        for written, part in zip(found["sentences"], self._parts, strict=True):
            if part.masked_by:
                written |= {"masked": True, "masked_by": part.masked_by}
        return found | ({"correction": self._corrections.number} if self._corrections else {})


def _overlapping(sentences: list[Sentence], start: int, end: int) -> list[Sentence]:
    return sentences[
        bisect_right(sentences, start, key=END) : bisect_left(sentences, end, key=START)
    ]


def scored_fields(marked: Marked, parts: list[Result], masks: list[Span], policy: Policy) -> Scored:
    """Describe a review by parts with offsets as received. The caller says which are masked."""
    sentences: list[Scored] = [
        {
            "start": start,
            "end": end,
            "start_utf16": start,
            "end_utf16": end,
            "spoiler": spoiler,
            "outcome": outcome,
            "masked": False,
            "attention": [{"start": a, "end": b, "weight": weight} for a, b, weight in words],
        }
        for start, end, spoiler, outcome, _, words in parts
    ]
    text = marked.text
    if not text.isascii() and OUTSIDE_BMP.search(punctuation(text)):
        wide = [match.start() for match in OUTSIDE_BMP.finditer(text)]
        for each in sentences:
            each["start_utf16"] += bisect_left(wide, each["start"])
            each["end_utf16"] += bisect_left(wide, each["end"])
    return {
        "spoiler": max(map(SPOILER, parts), default=0.0),
        "threshold": policy.threshold,
        "out_of_scope": next(filter(None, map(SCOPE, parts)), None),
        "mask_style": policy.style.value,
        "masked_text": write_masks(marked, masks, policy.style),
        "sentences": sentences,
    }
