"""Read the spoiler marks that authors wrote. Where a mark is in doubt, it hides."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from scorers.options import Markup
from scorers.reviews.visible_text import Plain
from scorers.text.spans import Span, merged

PLACEHOLDER = "[spoiler hidden]"
PLACEHOLDERS = re.compile(re.escape(PLACEHOLDER))

Mark = tuple[Span, list[Span]]
"""What is hidden, with its marks; and the parts of that which are only markup."""


@dataclass(frozen=True)
class Marked:
    text: str
    hidden: list[Span]
    """In order, with no overlap."""
    syntax: list[Span]
    """The marks themselves. They lie inside `hidden`."""
    plain: Plain


def read_marks(text: str, markup: Markup | None = None) -> Marked:
    """Read one dialect, or all of them. Our own placeholder is a mark in every dialect."""
    readers = READERS.values() if markup is None else [READERS[markup]]
    marks = [mark for read in readers for mark in read(text)]
    syntax = merged(span for _, spans in marks for span in spans)
    placeholders = [match.span() for match in PLACEHOLDERS.finditer(text)]
    replacements = [(span, "") for span in syntax] + [(span, "\n") for span in placeholders]
    hidden = merged([*(span for span, _ in marks), *placeholders])
    return Marked(text, hidden, syntax, Plain(text, sorted(replacements)))


def _enclosed(pattern: re.Pattern[str], text: str) -> Iterator[Mark]:
    """Each match hides; all of it but its last group is markup."""
    for match in pattern.finditer(text):
        start, end = match.span(match.lastindex or 0)
        yield match.span(), [(match.start(), start), (end, match.end())]


def _nested(tags: re.Pattern[str], text: str) -> Iterator[Mark]:
    """Tags whose first group opens. They nest, and one that is never closed hides to the end."""
    depth, syntax = 0, []
    for tag in tags.finditer(text):
        if depth or tag[1]:
            depth += 1 if tag[1] else -1
            syntax.append(tag.span())
            if not depth:
                yield (syntax[0][0], tag.end()), syntax
                syntax = []
    if depth:
        yield (syntax[0][0], len(text)), syntax


_OPEN, _CLOSE = r"(?:>|&gt;)!", r"!(?:<|&lt;)"
REDDIT_TAGS = re.compile(rf"({_OPEN})|{_CLOSE}")
PARAGRAPH_END = re.compile(r"\n\s*?\n|\Z")
REDDIT_LINK = re.compile(
    r"""\[ ((?: [^\[\]] | \[ [^\[\]]*+ \] )*+) \] \s? \( \s*+ [/\#] (?: spoilers? | [a-z] )
        (?: \s*+ \)                                            # [hidden](/spoiler)
          | \s*+ (?: ["“] | &quot; ) (.*?) (?: (?: ["”] | &quot; ) \s*+ \) | \n\n | \Z )
          | \s++ ([^)]*+) \)?                                  # [label](/s hidden)
        )""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
DISCORD = re.compile(r"\|\|(.+?)\|\|(?!\|)", re.DOTALL)
GOODREADS_TAGS = re.compile(
    r"(<spoiler>|\(view spoiler\)\s?\[)|</spoiler>|\(hide spoiler\)\s?\]", re.IGNORECASE
)
GOODREADS_ALERT = re.compile(r"\*\* ?spoiler alert ?\*\*", re.IGNORECASE)
# `[spoiler](/s "x")` is a Reddit link.
BBCODE_TAGS = re.compile(
    r"(\[spoiler ?(?:=[^\[\]\n]*+)?\](?!\s?\([/#]))|\[/spoiler\]", re.IGNORECASE
)
HTML_TAGS = re.compile(r'(<span class="spoiler">)|</span>')


def _reddit(text: str) -> Iterator[Mark]:
    yield from _enclosed(REDDIT_LINK, text)
    if "!" not in text:
        return
    # The first `!<` closes, and closes every `>!` before it.
    unclosed: list[Span] = []
    for tag in REDDIT_TAGS.finditer(text):
        if tag[1]:
            unclosed.append(tag.span())
        elif unclosed:
            yield (unclosed[0][0], tag.end()), [*unclosed, tag.span()]
            unclosed = []
    # With no end, it hides its paragraph, unless it is the tail of something like `</b>!`.
    end = 0
    for start, after in unclosed:
        if not text[start - 1 : start].isalnum():
            if start >= end and (paragraph_end := PARAGRAPH_END.search(text, after)):
                end = paragraph_end.start()
            yield (start, end), [(start, after)]


def _goodreads(text: str) -> Iterator[Mark]:
    yield from _nested(GOODREADS_TAGS, text)
    if alerts := [alert.span() for alert in GOODREADS_ALERT.finditer(text)]:
        yield (0, len(text)), alerts


READERS: dict[Markup, Callable[[str], Iterable[Mark]]] = {
    "reddit": _reddit,
    "discord": lambda text: _enclosed(DISCORD, text),
    "goodreads": _goodreads,
    "bbcode": lambda text: _nested(BBCODE_TAGS, text),
    "html": lambda text: _nested(HTML_TAGS, text),
    "none": lambda text: (),
}
