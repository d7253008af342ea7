"""Find HTML tags with their offsets.

`html.parser` is quadratic on unclosed tags before Python 3.13.4, and other parsers drop offsets.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from scorers.text.spans import Span

_BLOCKS = """address article aside blockquote br caption center dd details div dl dt figcaption
figure footer h1 h2 h3 h4 h5 h6 header hr li ol p pre section summary table tbody td th thead
tr ul"""
_INLINE = """a abbr b big cite code del em font i img ins kbd mark q s small span spoiler strike
strong sub sup tg-spoiler tt u wbr"""
BLOCK_TAGS, INLINE_TAGS = frozenset(_BLOCKS.split()), frozenset(_INLINE.split())
FLAGS = {"open", "hidden", "reversed", "data-mx-spoiler", "data-spoiler"}
"""Attributes that need no value."""

# The bound on repeats keeps the search linear, however the quotes fall.
TAG = re.compile(
    r"""<(/?)([a-z][\w:-]*+)((?:[^<>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?+){0,100}+)>""", re.IGNORECASE
)
ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+(=)\s*+(?:"([^"]*+)"|'([^']*+)'|(\S*+)))?""")


class Tag(NamedTuple):
    span: Span
    name: str
    closes: bool
    attributes: dict[str, str | None]

    @property
    def is_markup(self) -> bool:
        """Prose in angle brackets, such as `<i think he dies>`, is not markup."""
        bare = {name for name, value in self.attributes.items() if value is None}
        return (self.name in BLOCK_TAGS or self.name in INLINE_TAGS) and bare <= FLAGS


def html_tags(text: str) -> Iterator[Tag]:
    for tag in TAG.finditer(text):
        # A browser keeps the first of two attributes with one name.
        attributes = {
            name.lower(): "".join(values) if equals else None
            for name, equals, *values in reversed(ATTRIBUTE.findall(tag[3]))
        }
        yield Tag(tag.span(), tag[2].lower(), bool(tag[1]), attributes)
