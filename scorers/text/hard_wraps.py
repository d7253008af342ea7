"""Tell the line breaks that only wrap a paragraph from those that their writer meant."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from scorers.text.clauses import dangles
from scorers.text.sentences import LINE
from scorers.text.spans import Span

SINGLE_BREAK = re.compile(r"(?:\r\n|\r|\n)[^\r\n]")
CONTINUATION = re.compile(r"""[ \t]*+([\w"'“‘(]\S*+)""")
SENTENCE_END = re.compile(r"""[.!?…:]["'”’)]*\Z""")
ABBREVIATION = re.compile(r"\b(?:[A-HJ-Z]|Mrs?|Ms|Dr|St|Prof)\.\Z")
WRAP_WIDTHS = range(30, 133)
WRAPPED_SHARE = 0.75
"""In a wrapped paragraph, so many of the lines that end with no stop are full."""


class LineBreak(NamedTuple):
    span: Span
    line: str
    is_full: bool
    """Whether the next word would not have fitted on the line."""
    before_lower_case: bool


def hard_wraps(text: str) -> Iterator[Span]:
    paragraph: list[Span] = []
    for line in LINE.finditer(text):
        paragraph.append(line.span())
        if not (SINGLE_BREAK.match(text, line.end()) and line[0].strip()):
            yield from _wraps_in(text, paragraph) if len(paragraph) > 1 else ()
            paragraph = []


def _wraps_in(text: str, paragraph: list[Span]) -> Iterator[Span]:
    lines = [text[start:end].strip() for start, end in paragraph]
    width = max(map(len, lines))
    breaks = [
        LineBreak(
            (end, after),
            line,
            width in WRAP_WIDTHS and len(line) + 1 + len(word[1]) > width,
            _opens_in_lower_case(word[1]),
        )
        for line, ((_, end), (after, _)) in zip(lines, pairwise(paragraph), strict=False)
        if (word := CONTINUATION.match(text, after))
    ]
    # Where a writer uses neither capitals nor stops, their absence shows nothing.
    has_capitals, has_stops = not _opens_in_lower_case(lines[0]), any(map(_is_ended, lines))
    # The longest line always seems full, so it takes a second one or a stop to show wrapping.
    full = [each.is_full for each in breaks if not _is_ended(each.line)]
    is_wrapped = sum(full) >= WRAPPED_SHARE * len(full) and (len(full) > 1 or has_stops)
    for span, line, is_full, before_lower_case in breaks:
        if _is_ended(line):
            wraps = is_full and before_lower_case
        elif line.endswith(",") or dangles(line, len(line)):
            wraps = is_full or before_lower_case
        else:
            signs = has_capitals + has_stops + is_full
            wraps = (is_wrapped and is_full) or (before_lower_case and signs >= 2)
        if wraps:
            yield span


def _is_ended(line: str) -> bool:
    return bool(SENTENCE_END.search(line[-4:])) and not ABBREVIATION.search(line[-6:])


def _opens_in_lower_case(words: str) -> bool:
    return words.lstrip("\"'“‘(")[:1].islower()
