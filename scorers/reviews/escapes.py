"""Decode entities and escapes, including all that `write_markup` adds to keep a mask closed."""

import html
import re
import unicodedata
from collections.abc import Iterable, Iterator

from scorers.text.edits import Edit, EditedText

ZERO_WIDTH = "\u200b"
WIDE_BRACKET = "［"
STYLED = "\u2102-\u2134\u24b6-\u24e9\uff10-\uff19\uff21-\uff3a\uff41-\uff5a\U0001d400-\U0001d7ff"
"""Where a site has no formatting, people get bold or wide letters from these parts of Unicode."""
LOOK_ALIKES = f"{ZERO_WIDTH}{WIDE_BRACKET}{STYLED}"

ENTITY = r"&(?:amp;)*+(?:\#\d{1,7}+;|\#[xX][0-9a-fA-F]{1,6}+;|[a-zA-Z]{2,8}+;|(?<=amp;))"
BACKSLASHED = r"\\[!-%'-/:-@\[-`{-~]"
ENTITIES = re.compile(ENTITY)
ESCAPES = re.compile(f"{ENTITY}|{BACKSLASHED}|[{LOOK_ALIKES}]")


def decoded(
    text: str, edits: Iterable[Edit] = (), escapes: re.Pattern[str] = ESCAPES
) -> EditedText:
    """Apply the edits, and decode the escapes between them."""
    return EditedText(text, _with_escapes(text, edits, escapes))


def _with_escapes(text: str, edits: Iterable[Edit], escapes: re.Pattern[str]) -> Iterator[Edit]:
    done = 0
    for (start, end), replacement in [*edits, ((len(text), len(text)), "")]:
        for match in escapes.finditer(text, done, start):
            character = _character(match[0])
            if character != match[0]:
                yield match.span(), character.strip(ZERO_WIDTH) if escapes is ESCAPES else character
        yield (start, end), replacement
        done = max(done, end)


def _character(escape: str) -> str:
    if escape[0] == "&":
        # Reddit's API encodes entities a second time.
        character = html.unescape(re.sub("^&(?:amp;)+", "&", escape))
        return character if len(character) == 1 else escape
    return escape[1:] if escape[0] == "\\" else unicodedata.normalize("NFKC", escape)
