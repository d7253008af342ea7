"""What a reader of each site would see. No code here is shared with feedscore's reader or writers.

Each parser gives (visible text, hidden text).
"""

import re
from html.parser import HTMLParser

import bbcode
from markdown_it import MarkdownIt
from markdown_it.rules_block import blockquote


class Page(HTMLParser):
    def __init__(self, source, is_mask):
        super().__init__()
        self.is_mask, self.depth, self.mask_tag = is_mask, 0, None
        self.tags, self.texts = set(), ["", ""]
        self.feed(source)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if self.is_mask(tag, attributes):
            self.depth, self.mask_tag = self.depth + 1, tag
        # A mask swallowed into a link's address or title is lost, or shown on hover.
        self.texts[0] += "".join(f" {value} " for name, value in attributes if name != "class")

    def handle_endtag(self, tag):
        self.depth -= tag == self.mask_tag and self.depth > 0

    def handle_data(self, data):
        self.texts[self.depth > 0] += data


def spoiler_tags(source):
    return Page(source, lambda tag, _: tag == "spoiler").texts


def html(source):
    page = Page(source, lambda _, attributes: attributes == [("class", "spoiler")])
    assert page.tags <= {"span", "br"}
    return page.texts


def _reddit_span(state, silent):
    span = re.compile(r">!(?!\s)(.+?)!<", re.DOTALL).match(state.src, state.pos, state.posMax)
    if span and not silent:
        inner = COMMONMARK.renderInline(span[1])
        state.push("html_inline", "", 0).content = f"<spoiler>{inner}</spoiler>"
    state.pos = span.end() if span else state.pos
    return bool(span)


def _quote_unless_spoiler(state, line, *rest):
    opens_spoiler = state.src.startswith(">!", state.bMarks[line] + state.tShift[line])
    return not opens_spoiler and blockquote(state, line, *rest)


COMMONMARK = MarkdownIt("commonmark", {"html": False})
REDDIT = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
REDDIT.inline.ruler.before("emphasis", "spoiler", _reddit_span)
REDDIT.block.ruler.at("blockquote", _quote_unless_spoiler)


def reddit(source):
    """CommonMark, with Reddit's rule added."""
    return spoiler_tags(REDDIT.render(source))


DISCORD_RULES = re.compile(
    r"""\\(?P<escaped>[^0-9A-Za-z\s]) | (?P<ticks>`+)(?P<code>.*?[^`])(?P=ticks)(?!`)
    | (?P<url>https?://[^\s<]+ | <[^:\ >]+:/[^\ >]+> | \[[^\]]*\]\([^)]*\))
    | \|\|(?P<spoiler>.+?)\|\|
    | (?P<star>[*_])(?P<em>(?:\\.|[^\\])+?)(?P=star) | ~~(?P<struck>.+?)~~ | (?P<text>.)""",
    re.VERBOSE | re.DOTALL,
)


def discord(source):
    """The leftmost rule wins, as in simple-markdown."""
    visible = hidden = ""
    for match in DISCORD_RULES.finditer(source):
        if inner := match["em"] or match["struck"]:
            shown, covered = discord(inner)
            visible, hidden = visible + shown, hidden + covered
        hidden += match["spoiler"] or ""
        visible += match["escaped"] or match["code"] or match["url"] or match["text"] or ""
    return visible, hidden


BBCODE = bbcode.Parser(replace_links=False, replace_cosmetic=False)
BBCODE.add_simple_formatter("spoiler", "<spoiler>%(value)s</spoiler>")

PARSERS = {
    "reddit": reddit,
    "discord": discord,
    "goodreads": spoiler_tags,
    "bbcode": lambda source: spoiler_tags(BBCODE.format(source)),
    "html": html,
    "placeholder": lambda source: (source, None),
}
