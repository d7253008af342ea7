"""Decide what one review hides: what its author marked, and what the model flags or cannot read."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from scorers.events.inputs import Scored
from scorers.options import MaskStyle
from scorers.reviews.read_markup import Marked
from scorers.reviews.sentence_scores import Sentence
from scorers.reviews.visible_text import Plain
from scorers.reviews.write_markup import write_masks
from scorers.text.spans import Span, alternating, merged, trimmed

OUTSIDE_BMP = re.compile("[\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class Policy:
    threshold: float
    style: MaskStyle
    hide_out_of_scope: bool

    def flags(self, sentence: Sentence) -> bool:
        unread = self.hide_out_of_scope and sentence.out_of_scope is not None
        return unread or sentence.spoiler >= self.threshold


class Masking:
    def __init__(self, marked: Marked, sentences: list[Sentence], policy: Policy) -> None:
        self._marked, self._sentences, self._policy = marked, sentences, policy
        self._remnants: dict[Span, Sentence] = {}
        self._decide()

    def remainder(self) -> Plain:
        """What a reader is left with. Without its context, a piece may spoil by itself."""
        return Plain(self._marked.text, [(span, "\n") for span in self.masks])

    def hide_more(self, remaining: list[Sentence]) -> bool:
        flagged = {(each.start, each.end): each for each in remaining if self._policy.flags(each)}
        if flagged:
            self._remnants |= flagged
            self._decide()
        return bool(flagged)

    def _decide(self) -> None:
        self._parts = list(self._cut())
        self.masks: list[Span] = []
        after_mask = False
        for (start, end), masked, _ in self._parts:
            if masked:
                self.masks.append((self.masks.pop()[0] if after_mask else start, end))
            after_mask = masked

    def _cut(self) -> Iterator[tuple[Span, bool, Sentence]]:
        """Sentences, cut where a mark opens or closes. A part has its sentence's score."""
        text, sentences = self._marked.text, self._sentences
        starts, ends = [each.start for each in sentences], [each.end for each in sentences]
        hidden = merged([*self._marked.hidden, *self._remnants])
        for (start, end), is_hidden in alternating(hidden, 0, len(text)):
            inside = sentences[bisect_right(ends, start) : bisect_left(starts, end)]
            if remnant := self._remnants.get((start, end)):
                inside = [remnant]
            inside = inside or [Sentence(start, end, 0.0, None, [])]
            cuts = [start, *(sentence.start for sentence in inside[1:]), end]
            for stretch, sentence in zip(pairwise(cuts), inside, strict=True):
                for span in trimmed(text, [stretch]):
                    yield span, is_hidden or self._policy.flags(sentence), sentence

    def fields(self) -> Scored:
        text = self._marked.text
        wide = [] if text.isascii() else [match.start() for match in OUTSIDE_BMP.finditer(text)]
        judged = [sentence for _, _, sentence in self._parts]
        return {
            "spoiler": max((sentence.spoiler for sentence in judged), default=0.0),
            "threshold": self._policy.threshold,
            "out_of_scope": next((each.out_of_scope for each in judged if each.out_of_scope), None),
            "mask_style": self._policy.style.value,
            "masked_text": write_masks(self._marked, self.masks, self._policy.style),
            "sentences": [
                {
                    "start": start,
                    "end": end,
                    "start_utf16": start + bisect_left(wide, start),
                    "end_utf16": end + bisect_left(wide, end),
                    "spoiler": sentence.spoiler,
                    "masked": masked,
                    "attention": [
                        {"start": first, "end": last, "weight": weight}
                        for first, last, weight in sentence.words
                        if start <= first and last <= end
                    ],
                }
                for (start, end), masked, sentence in self._parts
            ],
        }
