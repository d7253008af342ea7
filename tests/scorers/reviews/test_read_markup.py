import html
import re

import html5lib
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from scorers.reviews.read_markup import read_marks
from tests.scorers.reviews.spoiler_parsers import PARSERS


@pytest.mark.parametrize(
    ("markup", "written", "read"),
    [
        ("reddit", ">!he dies!<", "he dies"),
        ("reddit", "&gt;!he dies!&lt;", "he dies"),
        ("reddit", ">! he\n\ndies !<", "he dies"),
        ("reddit", "[he [Tom] dies](/spoiler)", "he [Tom] dies"),
        ("reddit", '[Spoiler](#s "he (Tom) dies")', "he (Tom) dies"),
        ("reddit", '[book 2](/s"he dies")', "he dies"),
        ("discord", "||he dies|||", "he dies|"),
        ("goodreads", "<spoiler>he dies</spoiler>", "he dies"),
        ("goodreads", "(view spoiler)[he [Tom] dies (hide spoiler)]", "he [Tom] dies"),
        ("bbcode", "[SPOILER=end]he [spoiler]really[/spoiler] dies[/Spoiler]", "he really dies"),
        ("html", '<span class="spoiler">he &amp; she</span>', "he & she"),
        ("reddit", ">!a >!b!< X!<", "a b X"),
        ("reddit", ">!Wow!<br>X!<", "Wow! X"),
        ("reddit", "[a](/s b (c) X)", "b (c) X"),
        ("reddit", '[a](#s "b :) X")', "b :) X"),
        ("reddit", '[a](#s "b ("c") X")', 'b ("c") X'),
        ("discord", "||a\nb||", "a b"),
        ("discord", "||a ||b|| X||", "a b X"),
        ("goodreads", "&lt;spoiler&gt;X&lt;/spoiler&gt;", "X"),
        ("goodreads", "<SPOILER >a &lt;/spoiler&gt; X</spoiler>", "a X"),
        ("bbcode", '[spoiler title="End]"]X[/spoiler]', "X"),
        ("bbcode", "[spoiler=Book [2]]X[/spoiler]", "X"),
        ("bbcode", "[ISPOILER]X[/ispoiler]", "X"),
        ("bbcode", "&#91;spoiler&#93;X&#91;/spoiler&#93;", "X"),
        ("html", '<span class="spoiler"><span>a</span> X</span>', "a X"),
        ("html", "&lt;span class=&quot;spoiler&quot;&gt;X&lt;/span&gt;", "X"),
        ("html", "&amp;lt;div class=&amp;#39;spoiler&amp;#39;&amp;gt;X&amp;lt;/div&amp;gt;", "X"),
        ("html", "<details><summary>a</summary>X</details>", "a X"),
        ("anilist", "~!X!~", "X"),
    ],
)
def test_a_mark_hides_exactly_itself(markup, written, read):
    text = f"So {written} then."
    for dialect in markup, None:
        marked = read_marks(text, dialect)
        assert marked.hidden == [(3, 3 + len(written))]
        assert " ".join(marked.visible.text.split()) == f"So {read} then."
    assert read_marks(text, "none").hidden == []


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("a [spoiler]b\n\nc", "[spoiler]b\n\nc"),
        ("a (view spoiler)[b] c", "(view spoiler)[b] c"),
        ("a >!b\nc\n\nd", ">!b\nc"),
        ("a ** spoiler alert ** b", "a ** spoiler alert ** b"),
    ],
)
def test_an_open_mark_hides_what_follows(text, hidden):
    assert [text[a:b] for a, b in read_marks(text).hidden] == [hidden]


@pytest.mark.parametrize(
    "text",
    [
        *["<b>wow</b>! Yes", "a<br />! b<i>Wow!</i>", "a&lt;br /&gt;! b", "So cute~! Yes"],
        *["a || b", "`a || b || c`", "```\na || b\nc || d\n```", "<code>a || b || c</code>"],
        *["[sub](/r/books)", "[chapter](#a)", "a[/spoiler]", "[spoiler alert] a"],
        *['<p class="no-spoilers">a</p>', "<span class='spoiler-free'>a</span>"],
    ],
)
def test_look_alikes_hide_nothing(text):
    assert read_marks(text).hidden == []


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("||a||||X|| b", ["||a||", "||X||"]),
        ("a || b\n||X|| c\nd ||Y||", ["||X||", "||Y||"]),
        ("a||b\n\n||X|| c", ["||X||"]),
        ("a || b ||X|| c", ["||X||"]),
        ("I don`t know ||X|| it isn`t", ["||X||"]),
        ("||a `b|| c ||X` d||", ["||a `b||", "||X` d||"]),
        ("a\n::: spoiler End\nX\n:::\nb", ["::: spoiler End\nX\n:::"]),
        (":::: spoiler\n::: note\na\n:::\nX\n::::\nb", [":::: spoiler\n::: note\na\n:::\nX\n::::"]),
        ("a [spoiler=b [2]X", ["[spoiler=b [2]X"]),
    ],
)
def test_doubtful_marks_still_hide(text, hidden):
    assert [text[a:b] for a, b in read_marks(text).hidden] == hidden


def hidden_letters(text):
    return {at for span in read_marks(text).hidden for at in range(*span) if text[at] == "Ж"}


def numbered(text):
    """Put each letter's offset in its place, so that a parser's output tells which it hid."""
    return re.sub("Ж", lambda letter: f"Ж{letter.start()}Ж", text)


def offsets(text):
    return set(map(int, re.findall(r"Ж(\d+)Ж", text)))


SPOILER_TAGS = [
    *["span class='a SPOILER'", "SPAN id=1 CLASS=spoiler", 'span title="a>b" class = "spoiler"'],
    *['span class="md-spoiler-text"', "tg-spoiler", 'span class="tg-spoiler"', "details open"],
    *["span data-mx-spoiler", 'span data-mx-spoiler="why"', 'div class="spoiler"'],
]
ELEMENTS = st.recursive(
    st.sampled_from(["Ж", " Ж ", "<br>", "<!-- </span> -->", "<3"]),
    lambda inner: st.builds(
        lambda tag, children: f"<{tag}>{''.join(children)}</{tag.split()[0]}>",
        st.sampled_from([*SPOILER_TAGS, *["span", "div", "b", "span title='</span>'"] * 3]),
        st.lists(inner, max_size=3),
    ).filter(lambda element: not re.match("<(span|b|tg|SPAN).*<(div|details)", element)),
)


@settings(max_examples=400)
@given(st.lists(ELEMENTS, max_size=3).map("".join), st.booleans())
def test_html_marks_hide_what_a_browsers_parser_puts_inside_them(text, escaped):
    def inside(element):
        classes = element.get("class", "").lower()
        if (
            element.tag in ("details", "tg-spoiler")
            or "spoiler" in classes
            or "data-mx-spoiler" in element.attrib
        ):
            return offsets("".join(element.itertext()))
        return set().union(*map(inside, element))

    written = html.escape(text) if escaped else text
    marked = html.unescape(numbered(written)) if escaped else numbered(text)
    assert hidden_letters(written) == inside(html5lib.parse(marked, namespaceHTMLElements=False))


@pytest.mark.parametrize(
    ("dialect", "fragments"),
    [
        ("reddit", [">!", "!<", " ", "\n", "*"]),
        ("bbcode", ["[spoiler]", "[/spoiler]", "[spoiler=a]", '[spoiler title="b"]', "[b]", " "]),
        ("discord", ["||", "||", " ", "*a*"]),
    ],
)
@settings(max_examples=500)
@given(st.data())
def test_what_a_sites_parser_hides_stays_hidden(dialect, fragments, data):
    text = "".join(data.draw(st.lists(st.sampled_from([*fragments, "Ж", "Ж"]), max_size=12)))
    # With an odd number of delimiters, one is stray, and the site hides the wrong words.
    assume(dialect != "discord" or (text.count("||") % 2 == 0 and "||||" not in text))
    assert offsets(PARSERS[dialect](numbered(text))[1]) <= hidden_letters(text)
