"""The text that a reader sees, and the way back from its offsets to the text as received."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property

from scorers.reviews.escapes import decoded
from scorers.reviews.formatting import BREAK, Pair, is_plain, read_formatting
from scorers.text.edits import Edit, EditedText
from scorers.text.hard_wraps import hard_wraps
from scorers.text.spans import Span


class VisibleText:
    """In `text`, markup is gone, hard wraps are spaces, and every line break ends a sentence.

    A review reads the same after it is masked in any style, so masking twice changes nothing.
    """

    def __init__(self, original: str, edits: Iterable[Edit] = ()) -> None:
        """`edits` take out the authors' marks, or what is masked."""
        self.text, edits = original, list(edits)
        self._layers: list[EditedText] = []
        self.pairs: list[Pair] = []
        """The opening and closing tags, with offsets into the original."""
        self.wraps: list[Span] = []
        if not edits and is_plain(original):
            return
        self._add(decoded(original, edits))
        formatting = read_formatting(self.text)
        self.pairs = [
            Pair(self.in_original(*pair.opening), self.in_original(*pair.closing), pair.is_link)
            for pair in formatting.pairs
        ]
        self._add(EditedText(self.text, formatting.edits))
        # A forced break counts as a blank line, so that it ends the paragraph.
        breaks = [(found.span(), "\n\n") for found in re.finditer(BREAK, self.text)]
        self._add(EditedText(self.text, breaks))
        wraps = list(hard_wraps(self.text)) if "\n" in self.text or "\r" in self.text else []
        self.wraps = [self.in_original(*wrap) for wrap in wraps]
        self._add(EditedText(self.text, ((wrap, " ") for wrap in wraps)))

    def _add(self, layer: EditedText) -> None:
        if layer.has_edits:
            self._layers.insert(0, layer)
            self.text = layer.text

    @property
    def is_as_received(self) -> bool:
        return not self._layers

    def in_original(self, start: int, end: int) -> Span:
        for layer in self._layers:
            start, end = layer.in_original(start, end)
        return start, end

    def sentence_in_original(self, start: int, end: int) -> Span:
        """Also take in the tags at its edges that pair with one inside it, as in `*He* dies`.

        A link around the whole sentence is taken in too, because its address may spoil.
        """
        start, end = self.in_original(start, end)
        while self.pairs:
            opened, closed = self._by_inner_edges[0].get(start), self._by_inner_edges[1].get(end)
            if opened and opened is closed and opened.is_link:
                start, end = opened.opening[0], opened.closing[1]
            elif opened and opened.closing[1] <= end:
                start = opened.opening[0]
            elif closed and closed.opening[0] >= start:
                end = closed.closing[1]
            else:
                break
        return start, end

    def crossing_tags(self, start: int, end: int) -> list[Span]:
        """Return the tags inside a span of the original whose partners lie outside it."""
        tags = self._tags[bisect_left(self._tags, ((start,),)) : bisect_left(self._tags, ((end,),))]
        return [tag for tag, other in tags if tag[1] <= end and not start <= other[0] < end]

    @cached_property
    def _by_inner_edges(self) -> tuple[dict[int, Pair], dict[int, Pair]]:
        return {p.opening[1]: p for p in self.pairs}, {p.closing[0]: p for p in self.pairs}

    @cached_property
    def _tags(self) -> list[tuple[Span, Span]]:
        ways = (((p.opening, p.closing), (p.closing, p.opening)) for p in self.pairs)
        return sorted(way for both in ways for way in both)
