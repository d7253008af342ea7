"""Split text into sentences, as offsets."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

import sentencex

Span = tuple[int, int]

LINE = re.compile(r"[^\r\n]+")


def split_sentences(text: str) -> list[Span]:
    """Spans in order that hold every character but the white space between them.

    A line break always ends a sentence, so that the items of a list are judged apart.
    """
    cuts = []
    for line in LINE.finditer(text):
        boundaries = sentencex.get_sentence_boundaries("en", line[0])
        cuts.append(line.start())
        cuts += [line.start() + boundary["start_index"] for boundary in boundaries[1:]]
    return list(trimmed(text, pairwise([*cuts, len(text)])))


def trimmed(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """The spans without white space at their ends; those with nothing else are dropped."""
    for start, end in spans:
        stretch = text[start:end].lstrip()
        if stretch:
            yield end - len(stretch), end - len(stretch) + len(stretch.rstrip())
