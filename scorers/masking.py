"""Join the model's verdicts to the author's marks, and hide what either of them flags."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise

from scorers.events import Scored
from scorers.markup import replace_spans
from scorers.sentences import Span, trimmed

PLACEHOLDER = "[spoiler hidden]"
OUTSIDE_BMP = re.compile("[\U00010000-\U0010ffff]")

Judged = tuple[int, int, float, list[tuple[int, int, float]]]
"""A sentence's start, end and probability, and its top words, with offsets from its start."""


def mask(
    text: str, marked: list[Span], sentences: list[Judged], threshold: float
) -> tuple[str, list[Scored]]:
    """The masked text, and the `sentences` of the scored event."""
    wide = [] if text.isascii() else [match.start() for match in OUTSIDE_BMP.finditer(text)]
    parts: list[Scored] = [
        {
            "start": start,
            "end": end,
            "start_utf16": start + bisect_left(wide, start),
            "end_utf16": end + bisect_left(wide, end),
            "spoiler": probability,
            "masked": by_author or probability >= threshold,
            "attention": [
                {"start": origin + first, "end": origin + last, "weight": weight}
                for first, last, weight in words
                if start <= origin + first and origin + last <= end
            ],
        }
        for (start, end), by_author, (origin, _, probability, words) in _parts(
            text, marked, sentences
        )
    ]
    hidden = [(part["start"], part["end"]) for part in parts if part["masked"]]
    return replace_spans(text, hidden, lambda _: PLACEHOLDER), parts


def _parts(
    text: str, marked: list[Span], sentences: list[Judged]
) -> Iterator[tuple[Span, bool, Judged]]:
    """Sentences, cut where an author's mark opens or closes. A part has its sentence's score."""
    if not marked:
        yield from (((sentence[0], sentence[1]), False, sentence) for sentence in sentences)
        return
    starts, ends = [each[0] for each in sentences], [each[1] for each in sentences]
    edges = [0, *(edge for span in marked for edge in span), len(text)]
    for index, (start, end) in enumerate(pairwise(edges)):
        inside = sentences[bisect_right(ends, start) : bisect_left(starts, end)]
        inside = inside or [(start, end, 0.0, [])]
        cuts = [start, *(sentence[0] for sentence in inside[1:]), end]
        for stretch, sentence in zip(pairwise(cuts), inside, strict=True):
            for span in trimmed(text, [stretch]):
                yield span, index % 2 == 1, sentence
