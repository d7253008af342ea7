"""Find the HTML, BBCode and Markdown in a text: what a reader does not see, and what pairs up."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyromark

from scorers.reviews.escapes import LOOK_ALIKES
from scorers.reviews.html_tags import BLOCK_TAGS, html_tags
from scorers.text.edits import Edit, EditedText
from scorers.text.punctuation import punctuation
from scorers.text.spans import Span, overlaps

BREAK = "\x1e"
"""Ends a sentence. Unlike a line break, it is never a hard wrap, and emphasis can span it."""

BBCODE_BLOCKS = "[*]|center|code|h[1-6]|hr|left|li|o?list|ol|quote|right|table|t[dhr]|ul"
BBCODE_INLINE = "[bisu]|color|font|img|noparse|size|strike|su[bp]|url"
BBCODE = re.compile(
    rf"\[(/?)(?:({BBCODE_BLOCKS})|({BBCODE_INLINE}))(?:( ?=| \w++=)[^\[\]<\n]{{0,500}}+)?\](?!\()",
    re.IGNORECASE,
)
LINE_PREFIX = re.compile(
    r"""(?:
          [ \t]*+ (?P<rule> (?:`{3,}+|~{3,}+)\w*+ | [-=*_]{3,}+ ) [ \t]*+ (?![^\r\n])
        | (?=[^A-Za-z]) [ \t>]*+
          (?P<item> (?: (?: [-*+–—] | \d{1,3}[.)] | (?P<heading>\#{1,6}) ) [ \t]++
                      | [•·▪●‣◦][ \t]*+ )++ )?
    )""",
    re.VERBOSE,
)
LINE_END = re.compile(r"\r\n?|\n")
REPEATS = re.compile(r"(([^\w\s])\2{19})\2++")
"""A longer run of one mark says no more, and would cost a token for each."""

MAY_BE_FORMATTED = re.compile(rf"[&\\<\[*_`~\r\n{BREAK}{LOOK_ALIKES}]")

MARKDOWN = pyromark.Markdown(options=pyromark.Options.ENABLE_STRIKETHROUGH)
INLINE_MARKDOWN = re.compile(r"[*_`]|~~|\]\(")
STRETCH = re.compile(r".{1,20000}(?:\n|\Z)|.{1,20000}", re.DOTALL)
"""The parser's events take much memory, so a long text is parsed in stretches."""
NOT_ASCII = re.compile(r"[^\0-\x7f]")
DELIMITER_WIDTHS = {"Emphasis": 1, "Strong": 2, "Strikethrough": 2}


@dataclass(frozen=True)
class Pair:
    opening: Span
    closing: Span
    is_link: bool = False


@dataclass
class Formatting:
    edits: list[Edit] = field(default_factory=list)
    """These turn the text into what a reader sees."""
    pairs: list[Pair] = field(default_factory=list)


def is_plain(text: str) -> bool:
    """Return whether the text is sure to be one line that a reader sees as it is."""
    signs, prefix = punctuation(text), LINE_PREFIX.match(text)
    return not ((prefix and prefix[0]) or MAY_BE_FORMATTED.search(signs) or REPEATS.search(signs))


def read_formatting(text: str) -> Formatting:
    found, signs = Formatting(), punctuation(text)
    unclosed: dict[str, list[Span]] = defaultdict(list)
    for span, name, closes, replacement in _tags(text) if "<" in signs or "[" in signs else ():
        found.edits.append((span, replacement))
        if not closes:
            unclosed[name].append(span)
        elif unclosed[name]:
            found.pairs.append(Pair(unclosed[name].pop(), span, name in ("<a", "[url")))
    runs = REPEATS.finditer(text) if REPEATS.search(signs) else ()
    repeats: list[Edit] = [((run.end(1), run.end()), "") for run in runs]
    text = _blanked(text, sorted(found.edits))
    prefixes = list(_line_prefixes(text))
    found.edits += prefixes
    if INLINE_MARKDOWN.search(signs) and INLINE_MARKDOWN.search(text):
        _read_inline_markdown(_blanked(text, ((span, "") for span, _ in prefixes), " "), found)
    found.edits = sorted(found.edits + repeats)
    return found


def _tags(text: str) -> Iterator[tuple[Span, str, bool, str]]:
    """Yield each tag's span, its name, whether it closes, and what a reader sees of it."""
    spans = []
    for tag in html_tags(text):
        if tag.is_markup:
            labels = (tag.attributes.get(name) or "" for name in ("alt", "title"))
            seen = _label(" ".join(labels)) + BREAK * (tag.name in BLOCK_TAGS)
            yield tag.span, f"<{tag.name}", tag.closes, seen
            spans.append(tag.span)
    for code in (each for each in BBCODE.finditer(text) if not overlaps(spans, *each.span())):
        yield code.span(), f"[{(code[2] or code[3]).lower()}", bool(code[1]), BREAK * bool(code[2])


def _label(written: str) -> str:
    """A tooltip can spoil too. Without its punctuation, it stays inside one sentence."""
    words = " ".join(re.findall(r"[\w']+", written))
    return words and f" {words} "


def _blanked(text: str, edits: Iterable[Edit], last: str = "%") -> str:
    """Overwrite what has been read with punctuation, which leaves offsets and emphasis alone."""
    blanks = (
        ((start, end), "%" * (end - start - 1) + ("\n" if BREAK in seen else last))
        for (start, end), seen in edits
    )
    return EditedText(text, blanks).text


def _line_prefixes(text: str) -> Iterator[Edit]:
    for start in [0, *(end.end() for end in LINE_END.finditer(text))]:
        if not (prefix := LINE_PREFIX.match(text, start)):
            continue
        if prefix[0]:
            yield prefix.span(), BREAK if prefix["item"] or prefix["rule"] else ""
        if prefix["heading"] and (end := LINE_END.search(text, prefix.end())):
            yield end.span(), BREAK


def _read_inline_markdown(text: str, found: Formatting) -> None:
    # The parser counts bytes, so each other character becomes an ASCII one of its class.
    source = NOT_ASCII.sub(
        lambda m: "a" if m[0].isalnum() else " " if m[0].isspace() else "%", text
    )
    for stretch in STRETCH.finditer(source):
        inner_end = 0
        for event, place in MARKDOWN.events_with_range(stretch[0]):
            start, end = stretch.start() + place["start"], stretch.start() + place["end"]
            if pair := _pair(source, event, start, end, inner_end):
                title = text[slice(*pair.closing)].partition(" ")[2] if pair.is_link else ""
                found.edits += (pair.opening, ""), (pair.closing, _label(title))
                found.pairs.append(pair)
            inner_end = start if isinstance(event, dict) and "Start" in event else end


def _pair(text: str, event: Any, start: int, end: int, inner_end: int) -> Pair | None:
    match event:
        case {"End": "Link" | "Image" as kind} if text[end - 1] == ")":
            opening = start, start + len("![" if kind == "Image" else "[")
            closing = text.find("](", inner_end, end)
            return Pair(opening, (closing, end), is_link=True) if closing >= 0 else None
        case {"End": str(kind)} if kind in DELIMITER_WIDTHS:
            single_tilde = kind == "Strikethrough" and text[start + 1] != "~"
            width = 1 if single_tilde else DELIMITER_WIDTHS[kind]
        case {"Code": _}:
            width = end - start - len(text[start:end].lstrip("`"))
        case _:
            return None
    return Pair((start, start + width), (end - width, end))
