"""Read the spoiler marks that authors wrote, and set them apart from the review's text."""

import re
from typing import NamedTuple

from scorers.errors import UnscorableError
from scorers.events.inputs import Review
from scorers.options import Markup
from scorers.reviews.dialects import Mark, marks_in
from scorers.reviews.escapes import ENTITIES, decoded
from scorers.reviews.formatting import BREAK
from scorers.reviews.visible_text import VisibleText
from scorers.text.punctuation import punctuation
from scorers.text.spans import Span, merged

PLACEHOLDER = "[spoiler hidden]"
PLACEHOLDERS = re.compile(re.escape(PLACEHOLDER))
MAY_BE_MARKED = re.compile(r"[<>\[|~*&]|:::")
MAX_MARKS = 20_000


class Marked(NamedTuple):
    text: str
    hidden: list[Span]
    """The spans are in order, and do not overlap."""
    syntax: list[Span]
    """The marks themselves, which lie inside `hidden`."""
    visible: VisibleText


def read_review(review: Review) -> Marked:
    return read_marks(review["text"], review.get("markup"), bool(review.get("contains_spoilers")))


def read_marks(text: str, markup: Markup | None = None, hide_all: bool = False) -> Marked:
    """Read one dialect, or all of them. Our own placeholder is a mark in every dialect."""
    if not (hide_all or MAY_BE_MARKED.search(punctuation(text))):
        return Marked(text, [], [], VisibleText(text))
    marks = _marks(text, markup)
    placeholders = [match.span() for match in PLACEHOLDERS.finditer(text)]
    if (count := len(marks) + len(placeholders)) > MAX_MARKS:
        raise UnscorableError("too_large", f"text: has {count} marks; the limit is {MAX_MARKS}")
    syntax = merged(span for mark in marks for span in mark.syntax)
    hidden = merged([*(mark.span for mark in marks), *placeholders, *[(0, len(text))] * hide_all])
    edits = [(span, "") for span in syntax] + [(span, BREAK) for span in placeholders]
    return Marked(text, hidden, syntax, VisibleText(text, sorted(edits)))


def _marks(text: str, markup: Markup | None) -> list[Mark]:
    """Read the text as it is, then with its entities decoded.

    The two readings are apart, so that an escaped tag cannot close a real one.
    """
    marks = list(marks_in(text, markup))
    if "&" in text and ENTITIES.search(text):
        syntax = merged(span for mark in marks for span in mark.syntax)
        unescaped = decoded(text, [(span, " ") for span in syntax], ENTITIES)
        back = unescaped.in_original
        marks += [
            Mark(back(*mark.span), [back(*span) for span in mark.syntax if span[0] < span[1]])
            for mark in marks_in(unescaped.text, markup)
        ]
    return marks
