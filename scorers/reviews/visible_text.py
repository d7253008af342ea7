"""The text that the model reads, and the way back from its offsets to the text as received."""

import html
import re
from array import array
from collections.abc import Iterable, Iterator

from scorers.text.spans import Span

ZERO_WIDTH = "\u200b"
WIDE_BRACKET = "［"

ENTITY = r"&(?:amp;)*+(?:\#\d{1,7}+;|\#[xX][0-9a-fA-F]{1,6}+;|[a-zA-Z]{2,8}+;|(?<=amp;))"
BACKSLASHED = r"\\[!-%'-/:-@\[-`{-~]"
ENCODED = re.compile(f"{ENTITY}|{BACKSLASHED}|[{ZERO_WIDTH}{WIDE_BRACKET}]")


class Plain:
    """A text with some spans replaced, and with its entities and escapes decoded.

    Whatever a mask's writer does to keep text inside a mask, this undoes, so that a masked review
    reads as the original did.
    """

    def __init__(self, original: str, replacements: Iterable[tuple[Span, str]] = ()) -> None:
        self._starts, self._ends = array("i"), array("i")
        parts: list[str] = []
        done = 0
        for (start, end), replacement in _edits(original, replacements):
            parts += original[done:start], replacement
            self._starts.extend([*range(done, start), *[start] * len(replacement)])
            self._ends.extend([*range(done + 1, start + 1), *[end] * len(replacement)])
            done = end
        self.edited = bool(parts)
        self.text = "".join(parts) + original[done:]
        if self.edited:
            self._starts.extend(range(done, len(original)))
            self._ends.extend(range(done + 1, len(original) + 1))

    def in_original(self, start: int, end: int) -> Span:
        return (self._starts[start], self._ends[end - 1]) if self.edited else (start, end)


def _edits(text: str, replacements: Iterable[tuple[Span, str]]) -> Iterator[tuple[Span, str]]:
    done = 0
    for (start, end), replacement in [*replacements, ((len(text), len(text)), "")]:
        for match in ENCODED.finditer(text, done, start):
            if (decoded := _decoded(match[0])) != match[0]:
                yield match.span(), decoded
        if max(start, done) < end:
            yield (max(start, done), end), replacement
        done = max(done, end)


def _decoded(encoded: str) -> str:
    if encoded[0] == "&":
        # Reddit's API encodes entities a second time.
        once = re.sub("^&(?:amp;)+", "&", encoded)
        character = html.unescape(once)
        return character.strip(ZERO_WIDTH) if len(character) == 1 else encoded
    return {ZERO_WIDTH: "", WIDE_BRACKET: "["}.get(encoded, encoded[1:])
