"""Split text into sentences, as offsets."""

import re
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise

import sentencex

from scorers.text.spans import Span, trimmed

LINE = re.compile(r"[^\r\n]+")
STRETCH_CHARACTERS = 2000
"""sentencex is quadratic in open quotes and holds the GIL, so it sees only this much at a time."""

SINGLE_BREAK = re.compile(r"(?<=[^\r\n])(?:\r\n|\r|\n)(?=[^\r\n])")
CONTINUATION = re.compile(r"""[ \t]*+([\w"'“‘(]\S*+)""")
SENTENCE_END = re.compile(r"""[.!?…:]["'”’)]*\Z""")
ABBREVIATION = re.compile(r"\b(?:[A-HJ-Z]|Mrs?|Ms|Dr|St|Prof)\.\Z")
WRAP_WIDTHS = range(30, 133)


def split_sentences(text: str) -> list[Span]:
    """Return spans, in order, that hold every character but the white space between them.

    Every line break ends a sentence, so replace the `hard_wraps` first.
    """
    return list(iter_sentences(text))


def iter_sentences(text: str) -> Iterator[Span]:
    if "\n" not in text and "\r" not in text:
        return trimmed(text, pairwise(_bounds(text, 0, len(text))))
    lines = (pairwise(_bounds(text, *line.span())) for line in LINE.finditer(text))
    return trimmed(text, chain.from_iterable(lines))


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


def hard_wraps(text: str) -> Iterator[Span]:
    """Yield the line breaks that only wrap a paragraph.

    A line is wrapped if the next word would not have fitted on it, or if it stops in the middle of
    a sentence that goes on in lower case.
    """
    lines = [line.span() for line in LINE.finditer(text)]
    single = {found.start() for found in SINGLE_BREAK.finditer(text)}
    paragraph: list[Span] = []
    for line in lines:
        paragraph.append(line)
        if line[1] in single and text[slice(*line)].strip():
            continue
        width = max(len(text[start:end].strip()) for start, end in paragraph)
        for (start, end), (after, _) in pairwise(paragraph):
            if word := CONTINUATION.match(text, after):
                before = text[start:end].strip()
                is_full = width in WRAP_WIDTHS and len(before) + 1 + len(word[1]) > width
                goes_on = word[1].lstrip("\"'“‘(")[:1].islower()
                ended = SENTENCE_END.search(before[-4:]) and not ABBREVIATION.search(before[-6:])
                if (is_full and goes_on) if ended else (is_full or goes_on):
                    yield end, after
        paragraph = []
