"""Each site's spoiler marks. Where a mark is in doubt, it hides."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from itertools import chain, groupby
from typing import NamedTuple

from scorers.options import Markup
from scorers.reviews.html_tags import Tag, html_tags
from scorers.text.spans import Span, overlaps


class Mark(NamedTuple):
    span: Span
    """What is hidden, with its delimiters."""
    syntax: list[Span]
    """The parts of that which are only markup."""


class Role(Enum):
    OPENS = auto()
    NESTS = auto()
    """It opens no mark, but inside one it takes up a closing tag."""
    CLOSES = auto()


def _nested(tags: Iterable[tuple[Span, Role]], length: int) -> Iterator[Mark]:
    """Pair tags that nest. One that is never closed hides to the end."""
    unclosed: list[Role] = []
    syntax: list[Span] = []
    for span, role in tags:
        if not unclosed and role is not Role.OPENS:
            continue
        if role is Role.CLOSES:
            role = unclosed.pop()
        else:
            unclosed.append(role)
        if role is Role.OPENS:
            syntax.append(span)
        if not unclosed:
            yield Mark((syntax[0][0], span[1]), syntax)
            syntax = []
    if unclosed:
        yield Mark((syntax[0][0], length), syntax)


def _by_pattern(pattern: re.Pattern[str], text: str) -> Iterator[Mark]:
    """The pattern names each alternative for its role."""
    tags = ((tag.span(), Role[str(tag.lastgroup)]) for tag in pattern.finditer(text))
    return _nested(tags, len(text))


PARAGRAPH_END = re.compile(r"\n\s*?\n|\Z")


def _paragraph_end(text: str, start: int) -> int:
    return next(PARAGRAPH_END.finditer(text, start)).start()


def _delimited(text: str, tags: Iterable[re.Match[str]], may_stand: str) -> Iterator[Mark]:
    """Pair delimiters such as `>!` and `!<`, both as a site does and as an author may mean them.

    The first closing one closes all that are open, and a spare one later extends the mark.
    """
    unclosed: list[Span] = []
    closings: list[Span] = []
    for tag in tags:
        if tag["OPENS"]:
            unclosed.append(tag.span())
        elif unclosed and unclosed[0][1] < tag.start():
            opening = unclosed.pop()
            closings.append(tag.span())
            yield Mark((opening[0], tag.end()), [opening, tag.span()])
    end, stands = 0, re.compile(may_stand)
    for start, after in unclosed:
        if (following := bisect_left(closings, (start,))) < len(closings):
            yield Mark((start, closings[following][1]), [(start, after)])
        elif stands.match(text, start):
            end = end if start < end else _paragraph_end(text, after)
            yield Mark((start, end), [(start, after)])


REDDIT_TAGS = re.compile(r"(?P<OPENS>>!)|!(?:<|&lt;)")
REDDIT_LINK = re.compile(
    r"""\[ (?P<label> (?: [^\[\]] | \[ [^\[\]]*+ \] )*+ ) \] \s? (?P<bracket>\() \s*+ [/\#]
        (?: (?:spoilers?|s) \s*+ (?P<bare>\))                       # [hidden](/spoiler)
          | (?:spoilers?|[a-z]) (?: \s*+ (?P<quote>["“]|&quot;)     # [label](#s "hidden")
                                  | \s++ (?!\)) )                   # [label](/s hidden)
        )""",
    re.VERBOSE | re.IGNORECASE,
)
QUOTE_END = re.compile(r'(?:["”]|&quot;)\s*+\)')


def _reddit(text: str) -> Iterator[Mark]:
    yield from _reddit_links(text)
    if ">!" in text:
        # The brackets of `<br />!` and `Wow!</b>` belong to their tags.
        markup = [tag.span for tag in html_tags(text) if tag.is_markup]
        tags = (tag for tag in REDDIT_TAGS.finditer(text) if not overlaps(markup, *tag.span()))
        yield from _delimited(text, tags, may_stand=r"(?<![^\W_])")


def _reddit_links(text: str) -> Iterator[Mark]:
    if not (links := list(REDDIT_LINK.finditer(text))):
        return
    brackets = _closing_brackets(text)
    quote_ends = [found.span() for found in QUOTE_END.finditer(text)]
    by_end = {span[1]: span for span in quote_ends}
    paragraph_end = 0
    for link in links:
        if link["bare"]:
            start, end = link.span("label")
            yield Mark(link.span(), [(link.start(), start), (end, link.end())])
            continue
        if paragraph_end < link.end():
            paragraph_end = _paragraph_end(text, link.end())
        closings = []
        if (bracket := brackets.get(link.start("bracket"))) is not None:
            quoted = link["quote"] and by_end.get(bracket + 1)
            closings.append(quoted or (bracket, bracket + 1))
        if link["quote"]:
            first = quote_ends[(at := bisect_left(quote_ends, (link.end(),))) : at + 1]
            closings = [span for span in closings if span[1] in by_end]
            closings += [span for span in first if span[0] < paragraph_end]
        closing = max(closings, default=(paragraph_end, paragraph_end))
        yield Mark((link.start(), closing[1]), [link.span(), closing])


def _closing_brackets(text: str) -> dict[int, int]:
    unclosed, closing = [], {}
    for bracket in re.finditer(r"(?<!\\)[()]", text):
        if bracket[0] == "(":
            unclosed.append(bracket.start())
        elif unclosed:
            closing[unclosed.pop()] = bracket.start()
    return closing


PIPES = re.compile(r"\|{2,}+")
CODE = re.compile(
    # A backtick between two letters is an apostrophe.
    r"(?<![^\W_])`++|`++(?![^\W_])|</?(?:code|pre)>|\[/?code\]|\|\||\n|\\[`<\[\\]",
    re.IGNORECASE,
)


def _discord(text: str) -> Iterator[Mark]:
    """Pair pipes within each line first, so that a stray pair cannot invert the later ones."""
    code, line_ends = _code(text), [found.start() for found in re.finditer("\n", text)]
    pipes: list[Span] = []
    for start, end in (run.span() for run in PIPES.finditer(text)):
        if not overlaps(code, start, end):
            pipes += [(start, start + 2), (end - 2, end)] if end - start >= 4 else [(start, end)]
    pairs: list[tuple[Span, Span]] = []
    left: list[Span] = []
    for _, line in groupby(pipes, lambda span: bisect_left(line_ends, span[0])):
        if found := _pipe_pairs(text, in_line := list(line)):
            pairs += found
        else:
            left += in_line
    if len(left) > 1:
        touching = [span for span in left if any(_touches(text, span))]
        found = _pipe_pairs(text, left)
        found = found or (len(touching) == len(left) - 1 and _pipe_pairs(text, touching)) or []
        pairs += found
        if not found:
            yield Mark((left[0][0], left[-1][1]), left)
    for (start, _), (_, end) in pairs:
        if text[start:end].strip("|"):
            yield Mark((start, end), [(start, start + 2), (end - 2, end)])


def _pipe_pairs(text: str, pipes: list[Span]) -> list[tuple[Span, Span]]:
    """Pair them in order, unless their number or the spaces around them speak against it."""
    pairs = list(zip(pipes[::2], pipes[1::2], strict=False))
    inverted = any(
        _touches(text, opening) == (True, False) or _touches(text, closing) == (False, True)
        for opening, closing in pairs
    )
    return [] if len(pipes) % 2 or inverted else pairs


def _touches(text: str, span: Span) -> tuple[bool, bool]:
    """Return whether text stands right before the span, and right after it."""
    return bool(text[span[0] - 1 : span[0]].strip()), bool(text[span[1] : span[1] + 1].strip())


def _code(text: str) -> list[Span]:
    """Find the code that starts outside any pair of pipes. Inline code stays on one line."""
    spans: list[Span] = []
    opened: tuple[str, int] | None = None
    in_pipes = False
    for found in CODE.finditer(text):
        kind = found[0].lower().replace("/", "")
        if kind[0] == "\\":
            continue
        if opened and kind == opened[0] and (kind[0] == "`" or "/" in found[0]):
            spans.append((opened[1], found.end()))
            opened = None
        elif kind == "\n":
            opened, in_pipes = opened if opened and len(opened[0]) > 2 else None, False
        elif kind == "||" and not opened:
            in_pipes = not in_pipes
        elif not opened and not in_pipes and "/" not in found[0]:
            opened = kind, found.start()
    return spans


GOODREADS_TAGS = re.compile(
    r"(?P<OPENS>\(view spoiler\)\s?\[)|(?P<CLOSES>\(hide spoiler\)\s?\])", re.IGNORECASE
)
GOODREADS_ALERT = re.compile(r"\*\* ?spoiler alert ?\*\*", re.IGNORECASE)


def _goodreads(text: str) -> Iterator[Mark]:
    yield from _by_pattern(GOODREADS_TAGS, text)
    yield from _elements(text, lambda tag: tag.name == "spoiler")
    if alerts := [alert.span() for alert in GOODREADS_ALERT.finditer(text)]:
        yield Mark((0, len(text)), alerts)


SPOILER_CLASS = re.compile(r"(?<!no-)(?<!non-)spoiler(?!s?[-_]?(?:free|warning))", re.IGNORECASE)
SPOILER_ATTRIBUTES = {"data-mx-spoiler", "data-spoiler"}


def _is_html_spoiler(tag: Tag) -> bool:
    return (
        tag.name in ("details", "tg-spoiler")
        or not SPOILER_ATTRIBUTES.isdisjoint(tag.attributes)
        or bool(SPOILER_CLASS.search(tag.attributes.get("class") or ""))
    )


def _elements(text: str, is_spoiler: Callable[[Tag], bool]) -> Iterator[Mark]:
    by_name: dict[str, list[tuple[Span, Role]]] = defaultdict(list)
    comments = [found.span() for found in re.finditer(r"<!--.*?(?:-->|\Z)", text, re.DOTALL)]
    for tag in html_tags(text):
        if not tag.closes and is_spoiler(tag):
            if tag.name == "img":
                yield Mark(tag.span, [])
            else:
                by_name[tag.name].append((tag.span, Role.OPENS))
        elif not overlaps(comments, *tag.span):
            by_name[tag.name].append((tag.span, Role.CLOSES if tag.closes else Role.NESTS))
    for tags in by_name.values():
        yield from _nested(tags, len(text))


BBCODE_TAGS = [
    re.compile(
        rf"""(?P<OPENS> \[{name} (?:
                \s*+ \] (?!\s?\([/\#])                         # With `(/s`, it is a Reddit link.
              | (?:\s++\w++)? \s*+ =
                (?: (?: "[^"\n]{{0,200}}" | [^\[\]\n] | \[[^\[\]\n]*+\] ){{0,300}}+ \] )?
            )) | (?P<CLOSES> \[/{name}\s*+\] )""",
        re.VERBOSE | re.IGNORECASE,
    )
    for name in ("spoiler", "ispoiler")
]
ANILIST_TAGS = re.compile(r"(?P<OPENS>~!)|!~")
LEMMY_TAGS = re.compile(
    r"""(?P<OPENS> (?<!:) :{3,}+ [ \t]*+ spoiler\b ) | (?P<NESTS> ^[ \t]*+ :{3,}+ [ \t]*+ \w++ )
      | (?P<CLOSES> (?<!:) :{3,}+ (?=[ \t]*+\r?$) )""",
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)


class Dialect(NamedTuple):
    signs: tuple[str, ...]
    """Each of its marks holds one of these."""
    read: Callable[[str], Iterable[Mark]]


DIALECTS: dict[Markup, Dialect] = {
    "reddit": Dialect((">!", "["), _reddit),
    "discord": Dialect(("||",), _discord),
    "goodreads": Dialect(("[", "<", "**"), _goodreads),
    "bbcode": Dialect(("[",), lambda text: chain(*(_by_pattern(t, text) for t in BBCODE_TAGS))),
    "html": Dialect(("<",), lambda text: _elements(text, _is_html_spoiler)),
    # Unclosed, `cute~!` is only an exclamation.
    "anilist": Dialect(
        ("~!",), lambda text: _delimited(text, ANILIST_TAGS.finditer(text), r"(?<!\S)~![^\s!]")
    ),
    "lemmy": Dialect((":::",), lambda text: _by_pattern(LEMMY_TAGS, text)),
    "none": Dialect((), lambda text: ()),
}


def marks_in(text: str, markup: Markup | None) -> Iterator[Mark]:
    """Read one dialect, or all of them."""
    for signs, read in DIALECTS.values() if markup is None else [DIALECTS[markup]]:
        if any(map(text.__contains__, signs)):
            yield from read(text)
