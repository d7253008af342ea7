import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from scorers import MaskStyle
from scorers.reviews.read_markup import read_marks
from scorers.reviews.scorer import ReviewScorer
from scorers.reviews.write_markup import write_masks
from scorers.scorer import ScorerOptions
from scorers.text.spans import trimmed
from tests.scorers.reviews.spoiler_parsers import PARSERS

HOSTILE = [
    *"|<>![]()`\\*_~^&#\"'=- \t\n\r\u200b",
    *[
        ">!",
        "!<",
        "&gt;!",
        "!&lt;",
        "&gt;",
        "&amp;",
        "||",
        "```",
        "~~~",
        "~~",
        "    ",
        "\n\n",
        "> ",
    ],
    *["[spoiler]", "[/spoiler]", "[b]", "[/b]", "[code]", "[/code]", "[url=", "[*]", "[list]"],
    *["<spoiler>", "</spoiler>", "(view spoiler)[", "(hide spoiler)]", "<!--", "<script>", "<b>"],
    *['<span class="spoiler">', "</span>", "http://a.b/", "](http://a.b)", "](/spoiler)", "[a]: "],
]


def joined(*words, size=7):
    return st.lists(st.sampled_from([*HOSTILE, *words * 8]), max_size=size).map("".join)


def masker(reviews, style):
    scorer = ReviewScorer(reviews.model, ScorerOptions(mask_style=MaskStyle(style)))
    return lambda text, markup=None: scorer.score([{"id": 1, "text": text, "markup": markup}])[0][
        "masked_text"
    ]


@pytest.mark.parametrize("style", MaskStyle)
@settings(max_examples=600)
@example([("> a\n", "Ж")], "")
@given(st.lists(st.tuples(joined("V"), joined("Ж")), min_size=1, max_size=3), joined("V"))
def test_no_text_breaks_out_of_a_mask(style, stretches, tail):
    text, masks = "", []
    for visible, hidden in stretches:
        text += f"{visible}V" if masks else visible
        masks += [(len(text), len(text := text + hidden))]
    text += tail
    assume("Ж" in text)
    written = write_masks(read_marks(text, "none"), list(trimmed(text, masks)), style)
    shown, covered = PARSERS[style](written)
    assert "Ж" not in shown
    if covered is not None:
        assert (covered.count("Ж"), shown.count("V")) == (text.count("Ж"), text.count("V"))


@pytest.mark.parametrize(
    ("style", "naive"),
    [
        ("reddit", ">!a!<Ж!<"),
        ("reddit", "`a >!Ж!< `"),
        ("reddit", "    >!Ж!<"),
        ("reddit", "> a\n>!Ж!<"),
        ("discord", "a || b ||Ж||"),
        ("discord", r"||a\||Ж||"),
        ("goodreads", "<spoiler></spoiler>Ж</spoiler>"),
        ("bbcode", "[b][spoiler][/b]Ж[/spoiler]"),
        ("html", '<span class="spoiler"></span>Ж</span>'),
    ],
)
def test_the_parsers_do_see_leaks(style, naive):
    assert "Ж" in PARSERS[style](naive)[0]


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        ("placeholder", "Nice & short. [spoiler hidden] Bye."),
        ("reddit", "Nice & short. >!It's one.!<\n>!Two!!< Bye."),
        ("discord", "Nice & short. ||It's one.||\n||Two!|| Bye."),
        ("goodreads", "Nice & short. <spoiler>It's one.</spoiler>\n<spoiler>Two!</spoiler> Bye."),
        ("bbcode", "Nice & short. [spoiler]It's one.[/spoiler]\n[spoiler]Two![/spoiler] Bye."),
        (
            "html",
            'Nice &amp; short. <span class="spoiler">It\'s one.</span><br>'
            '<span class="spoiler">Two!</span> Bye.',
        ),
    ],
)
def test_one_dialect_becomes_another(reviews, style, expected):
    assert (
        masker(reviews, style)("Nice & short. [spoiler]It's one.\nTwo![/spoiler] Bye.") == expected
    )


@pytest.mark.parametrize("style", MaskStyle)
def test_with_nothing_hidden_only_html_changes_the_text(reviews, style):
    text = "I <3 this `book` [a lot] &amp; more"
    escaped = "I &lt;3 this `book` [a lot] &amp;amp; more"
    assert masker(reviews, style)(text) == (escaped if style == "html" else text)


SENTENCES = [
    "Lovely prose. ",
    "It turns out her father is the killer and he dies. ",
    "she is ",
    "dead",
]


@pytest.mark.parametrize("style", MaskStyle)
@settings(max_examples=200)
@given(joined(*SENTENCES, size=12))
def test_masking_twice_equals_masking_once(reviews, style, text):
    mask = masker(reviews, style)
    once = mask(text)
    assert mask(once, "none" if style == "placeholder" else style) == once


@pytest.mark.parametrize("between", ["\n\n", "\r\n\r\n", "<br /><br />", "</p>\n<p>"])
def test_html_keeps_paragraphs_and_drops_hard_wraps(reviews, between):
    text = f"Lovely prose, and\nwell paced.{between}Read <b>it</b>."
    assert masker(reviews, "html")(text) == (
        "Lovely prose, and well paced.<br><br>Read &lt;b&gt;it&lt;/b&gt;."
    )
