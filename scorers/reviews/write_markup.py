"""Write masks in each site's markup, so that no text can close or disable one.

Each escape leaves its own output as it is, and `escapes.py` undoes it for the model.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby

from scorers.options import MaskStyle
from scorers.reviews.escapes import BACKSLASHED, WIDE_BRACKET, ZERO_WIDTH
from scorers.reviews.read_markup import PLACEHOLDER, Marked
from scorers.text.edits import EditedText
from scorers.text.sentences import LINE
from scorers.text.spans import Span, alternating, gaps, trimmed, without

Escape = Callable[[str], str]
Stretch = tuple[str, bool]
"""Some text, and whether it is hidden."""


@dataclass(frozen=True)
class MaskWriter:
    opening: str
    closing: str
    hidden: Escape
    visible: Escape
    spacer: Callable[[str, bool], str] = lambda *_: ""
    """What must part an opening mark from the text before it, given whether any was a quote."""


def write_masks(marked: Marked, masks: list[Span], style: MaskStyle) -> str:
    text = marked.text
    if not (masks or marked.syntax or style == MaskStyle.HTML):
        return text
    if style == MaskStyle.PLACEHOLDER:
        return PLACEHOLDER.join(_unmarked(marked, *span) for span in gaps(masks, 0, len(text)))

    if style == MaskStyle.HTML:
        marked = _unwrapped(marked)
    stretches = [
        ("".join(part for part, _ in run), hidden)
        for hidden, run in groupby(_stretches(marked, masks), key=lambda stretch: stretch[1])
    ]
    if style == MaskStyle.HTML and any(
        UNESCAPED.search(HTML_BREAK.sub(" ", p)) for p, _ in stretches
    ):
        stretches = [(part.replace("&", "&amp;"), hidden) for part, hidden in stretches]
    writer = WRITERS[style]
    written, before, quoted = [], "", False
    for part, hidden in stretches:
        if hidden:
            written += [writer.spacer(before, quoted), writer.opening, writer.hidden(part)]
            written.append(writer.closing)
        else:
            written.append(before := writer.visible(part))
            quoted = quoted or ">" in before
    return "".join(written)


def _unmarked(marked: Marked, start: int, end: int) -> str:
    return "".join(marked.text[a:b] for a, b in without(marked.syntax, start, end))


def _unwrapped(marked: Marked) -> Marked:
    """Turn hard wraps into spaces, so that only the line breaks that were meant become `<br>`."""
    text = marked.text
    spaces = [(span, re.sub("[\r\n]", " ", text[slice(*span)])) for span in marked.visible.wraps]
    return marked._replace(text=EditedText(text, spaces).text)


def _stretches(marked: Marked, masks: list[Span]) -> Iterator[Stretch]:
    """Return the text without its authors' marks.

    A mask holds one line, with no space at its ends.
    """
    for (start, end), is_mask in alternating(masks, 0, len(marked.text)):
        content = _unmarked(marked, start, end)
        lines = (
            trimmed(content, (line.span() for line in LINE.finditer(content))) if is_mask else ()
        )
        yield from (
            (content[a:b], hidden) for (a, b), hidden in alternating(lines, 0, len(content))
        )


def _after_url(before: str, _: bool) -> str:
    """A URL would run on into the mark."""
    last = before.rsplit(maxsplit=1)[-1].lower() if before[-1:].strip() else ""
    return " " if "://" in last or "www." in last else ""


def _after_url_or_quote(before: str, quoted: bool) -> str:
    """On the line after a quote, the mark's `>` would continue the quote."""
    opens_line = before.rstrip(" >").endswith(("\r", "\n"))
    return ZERO_WIDTH if quoted and opens_line else _after_url(before, quoted)


def _escaping(pattern: str, escape: Escape, keep: str = "(?!)") -> Escape:
    """Apply `escape` to each match of `pattern` that is not inside a match of `keep`."""
    compiled = re.compile(f"(?P<keep>{keep})|{pattern}", re.IGNORECASE)
    return lambda text: compiled.sub(lambda match: match["keep"] or escape(match[0]), text)


def _as_number(written: str) -> str:
    character = {"&lt;": "<", "&gt;": ">"}.get(written.lower(), written[-1])
    return f"&#{ord(character)};"


def _as_html(written: str) -> str:
    return {"<": "&lt;", ">": "&gt;"}.get(written) or _as_number(written)


def _for_html(text: str) -> str:
    """`<br>` keeps paragraphs in any container, where `<p>` would end the page's own."""
    return "<br>".join(map(HTML_ESCAPE, HTML_BREAK.split(text)))


def _for_discord(pattern: str, keep: str) -> Escape:
    """A backslash does not stop a pair of pipes from closing a mask. A zero-width space does."""
    backslashed = _escaping(pattern, lambda character: "\\" + character, keep)
    pairs = re.compile(r"(?<=\|)(?=\|)|^(?=\|)|(?<=[|\\])\Z")
    return lambda text: pairs.sub(ZERO_WIDTH, backslashed(text))


UNESCAPED = re.compile(r"[<>]|&(?!(?:amp|lt|gt|quot|#\d+);)")
"""Text with none of these is HTML already: our own output, or what Reddit's API sends."""
LINK = r"\[[^\[\]`<>|\\!\r\n]*+\]\(https?://[^\s\[()`<>|\\!]*+\)"
INDENT = r"\t|(?<![^\r\n>*+\-.)]) (?= {3,}+(?![\r\n]))"
# After a tag's `>`, this would read as Reddit's opening mark when the text is masked again.
BANG = r"(?:^|(?<=>)|(?<=&gt;))!"
HTML_BREAK = re.compile(r"(?:<br\s*+/?>|</?p>)(?:\r\n?|\n)?|\r\n?|\n", re.IGNORECASE)
HTML_ESCAPE = _escaping(f"[<>]|{BANG}", _as_html)
GOODREADS_SYNTAX = rf"<|{BANG}|\((?=(?:view|hide) spoiler)"

WRITERS = {
    MaskStyle.REDDIT: MaskWriter(
        ">!",
        "!<",
        hidden=_escaping(rf"{BACKSLASHED}|&[lg]t;|[<>\\`\[\]*_~^|]", _as_number),
        # Code, links and superscript would each show the marks as text.
        visible=_escaping(
            rf"{BACKSLASHED}|[<\\`\[^]|~(?=~~)|(?:(?<=>)|(?<=&gt;))!|!(?=&lt;)|{INDENT}",
            _as_number,
            keep=LINK,
        ),
        spacer=_after_url_or_quote,
    ),
    MaskStyle.DISCORD: MaskWriter(
        "||",
        "||",
        hidden=_for_discord(r"[`\[<*_~]", keep=r"\\."),
        visible=_for_discord(r"[`\[<]", keep=rf"\\.|{LINK}"),
        spacer=_after_url,
    ),
    MaskStyle.GOODREADS: MaskWriter(
        "<spoiler>",
        "</spoiler>",
        hidden=_escaping(GOODREADS_SYNTAX, _as_html),
        visible=_escaping(GOODREADS_SYNTAX, _as_html, keep=r"</?(?:b|i|u|br ?/?)>"),
    ),
    # Closing an outer tag closes the mask too, and [code] or [url= turns it off.
    MaskStyle.BBCODE: MaskWriter(
        "[spoiler]",
        "[/spoiler]",
        hidden=lambda text: text.replace("[", WIDE_BRACKET),
        visible=_escaping(
            r"\[", lambda _: WIDE_BRACKET, keep=r"\[/?(?:[bius*]|strike|h[1-3]|o?list|quote)\]"
        ),
    ),
    MaskStyle.HTML: MaskWriter('<span class="spoiler">', "</span>", _for_html, _for_html),
}
