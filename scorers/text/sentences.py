"""Split text into sentences, as offsets."""

import re
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise

import sentencex

from scorers.text.run_ons import cut_run_ons
from scorers.text.spans import Span, trimmed

LINE = re.compile(r"[^\r\n]+")
ENDINGS = tuple(".!?…:;,\"'”’)")
STRETCH_CHARACTERS = 2000
"""sentencex is quadratic in open quotes and holds the GIL, so it sees only this much at a time."""


def split_sentences(text: str) -> list[Span]:
    """Return spans, in order, that hold every character but the white space between them.

    Every line break ends a sentence, so replace the `hard_wraps` first.
    """
    return list(iter_sentences(text))


def iter_sentences(text: str) -> Iterator[Span]:
    if "\n" not in text and "\r" not in text:
        return trimmed(text, cut_run_ons(text, pairwise(_bounds(text, 0, len(text)))))
    lines = (pairwise(_bounds(text, *line.span())) for line in LINE.finditer(text))
    return trimmed(text, cut_run_ons(text, chain.from_iterable(lines)))


def with_full_stop(sentence: str) -> str:
    """Close a sentence for a model that reads several at once, and sees only stops between them."""
    return sentence if sentence.endswith(ENDINGS) else f"{sentence}."


def _bounds(text: str, start: int, end: int) -> Iterator[int]:
    yield start
    while start < end:
        stop = min(start + STRETCH_CHARACTERS, end)
        sentences = sentencex.segment("en", text[start:stop])
        starts = list(accumulate(map(len, sentences[:-1]), initial=start))[1:]
        yield from starts
        # A sentence that the stretch cut short is read again, unless that would gain too little.
        again = stop < end and starts and starts[-1] > start + STRETCH_CHARACTERS // 4
        start = starts[-1] if again else stop
    yield end
