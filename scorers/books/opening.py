"""A book's opening: its first sentences, without Project Gutenberg's boilerplate.

Unlike a review's, a book's line breaks mean nothing, so wrapping changes no sentence.
"""

import re
from collections.abc import Iterator
from itertools import islice

from scorers.events.inputs import MAX_BOOK_CHARACTERS
from scorers.text.spans import Span, trimmed

SENTENCES = 1000

HEADER_END = re.compile(
    r"\*\*\*\s*START\s+OF\s+TH(?:E|IS)\s+PROJECT\s+GUTENBERG[^*]{0,300}\*\*\*"
    r"|\*END\W+THE\s+SMALL\s+PRINT.{0,200}?\*END\*",
    re.IGNORECASE | re.DOTALL,
)
CREDITS = re.compile(
    r"\s*+(?:this\s+)?(?:e-?(?:text|book)\s+(?:was\s+)?)?"
    r"(?:produced|prepared|transcribed|scanned)\s+(?:by|from)\b"
    r"(?:.{0,500}?(?:\n\s*\n|(?<=[a-z)]{2}\.)\s)|[^\n]{0,200})",
    re.IGNORECASE | re.DOTALL,
)
FOOTER = re.compile(
    r"(?:\*\*\*\s*)?End\s+of\s+(?:th(?:e|is)\s+)?Project\s+Gutenberg", re.IGNORECASE
)
ABOUT_THE_FILE = re.compile(
    r"Project\s+Gutenberg|Distributed\s+Proofread|Transcriber.s\s+Note|\be-?text\b|https?://"
    r"|Extensive\s+research\s+did|typographical\s+errors|\A[\W\d_]*\Z",
    re.IGNORECASE,
)
"""Or about nothing: it has no letter."""
SENTENCE_END = re.compile(
    r"""[.!?] (?<!\b[A-HJ-Z]\.) (?<!\b(?:Mr|Ms|Dr|St)\.) (?<!\b(?:Mrs|Rev|Mme|Col)\.)
        ["'”’)\]_]*+ (?=\s)""",
    re.VERBOSE,
)


def opening(text: str) -> list[Span]:
    """Return the opening's sentences, as offsets into `text`."""
    text = text[:MAX_BOOK_CHARACTERS]
    start = header.end() if (header := HEADER_END.search(text)) else 0
    start = credits.end() if (credits := CREDITS.match(text, start)) else start
    end = footer.start() if (footer := FOOTER.search(text, start)) else len(text)
    spans = trimmed(text, _sentences(text, start, end))
    kept = (span for span in spans if not ABOUT_THE_FILE.search(text[slice(*span)]))
    return list(islice(kept, SENTENCES))


def _sentences(text: str, start: int, end: int) -> Iterator[Span]:
    for stop in SENTENCE_END.finditer(text, start, end):
        yield start, (start := stop.end())
    yield start, end
