import re
import textwrap

import html5lib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from load_tests.masking import FORMATS
from scorers.reviews.read_markup import PLACEHOLDER, read_marks
from scorers.text.sentences import split_sentences

CLEAN = "The writing is lovely, the jokes are good and I recommend it to Mr. Hale and his friends."
SPOILER = "In the end it turns out that her father is the killer, and he dies."


def seen(text):
    visible = read_marks(text).visible.text
    return [" ".join(visible[a:b].split()) for a, b in split_sentences(visible)]


def masked(reviews, text):
    return reviews.score([{"id": 1, "text": text}])[0]


@pytest.mark.parametrize("name", FORMATS)
def test_formatting_changes_no_score(reviews, name):
    write, between = FORMATS[name]
    text = between.join(map(write, [CLEAN, SPOILER, CLEAN]))
    prose, formatted = masked(reviews, f"{CLEAN} {SPOILER} {CLEAN}"), masked(reviews, text)
    assert [p["spoiler"] for p in formatted["sentences"]] == [
        p["spoiler"] for p in prose["sentences"]
    ]
    assert "killer" not in formatted["masked_text"]
    words = [text[word["start"] : word["end"]] for word in formatted["sentences"][1]["attention"]]
    assert len(words) == 3
    assert set(words) <= set(re.findall(r"\w+", SPOILER))


@pytest.mark.parametrize("width", [12, 30, 45, 72])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_hard_wrap_ends_no_sentence(width, newline):
    sentences = [CLEAN, SPOILER] if width > 12 else [SPOILER]
    assert seen(newline.join(textwrap.wrap(" ".join(sentences), width))) == sentences


def test_a_hard_wrap_is_seen_without_capitals_or_stops():
    words = re.sub(r"[.,]", "", f"{CLEAN} {SPOILER}").lower()
    assert seen(textwrap.fill(words, 45)) == [words]


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("Good book\nBad ending", ["Good book", "Bad ending"]),
        (
            "I could not sleep after that last episode\nOne of the greats",
            ["I could not sleep after that last episode", "One of the greats"],
        ),
        ("good art\nbad ending\nbuy it", ["good art", "bad ending", "buy it"]),
        ("the killer is\nthe butler", ["the killer is the butler"]),
        ("I liked \nDune\n more than this.", ["I liked", "Dune more than this."]),
        ("pros:\n- good\n- short\n• cheap", ["pros:", "good", "short", "cheap"]),
        ("# Verdict\nread it", ["Verdict", "read it"]),
        ("good<br>short<div>cheap</div>[quote]old[/quote]", ["good", "short", "cheap", "old"]),
        ("é *un*believ<b>able</b> `x` ~~y~~", ["é unbelievable x y"]),
        ("snake_case_name 2 * 3 * 4", ["snake_case_name 2 * 3 * 4"]),
        ("<i think he dies> [he dies]", ["<i think he dies> [he dies]"]),
        ('<img src="a.png" alt="He dies.">', ["He dies"]),
        ('[See](http://a.b "he dies")', ["See he dies"]),
    ],
)
def test_the_model_reads_what_a_reader_sees(text, sentences):
    assert seen(text) == sentences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<p>{c}</p><p>{s}</p>", "<p>{c}</p><p>{m}</p>"),
        ("**{c} {s}** {c}", "**{c} {m}** {c}"),
        ("{c} *So:* {s}", "{c} {m}"),
        ("<b>{c} So,</b> {s}", "<b>{c} {m}</b> {m}"),
        ("{c} [{s}](http://a.b/the-killer)", "{c} {m}"),
        ("- {c}\n- {s}", "- {c}\n- {m}"),
        ("<i>Nice ||and</i> short||.", "<i>Nice {m}</i> {m}."),
    ],
)
def test_a_mask_leaves_the_markup_around_it_whole(reviews, text, expected):
    fill = {"c": CLEAN, "s": SPOILER, "m": PLACEHOLDER}
    assert masked(reviews, text.format(**fill))["masked_text"] == expected.format(**fill)


WORDS = f"{CLEAN} {SPOILER} {CLEAN}".split()


@pytest.mark.parametrize("dialect", ["html", "markdown"])
@settings(max_examples=60)
@given(st.lists(st.integers(0, len(WORDS) - 1), min_size=4, max_size=4, unique=True).map(sorted))
def test_tags_anywhere_stay_well_formed_around_a_mask(reviews, dialect, places):
    words = WORDS.copy()
    tags = ["<b>", "<i>", "</i>", "</b>"] if dialect == "html" else ["**", "_", "_", "**"]
    for number, (at, tag) in enumerate(zip(places, tags, strict=True)):
        words[at] = tag + words[at] if number < 2 else words[at] + tag
    result = masked(reviews, " ".join(words))["masked_text"]
    assert "killer" not in result
    page = result if dialect == "html" else MarkdownIt().render(result)
    html5lib.HTMLParser(strict=True).parseFragment(page)
    assert not {"*", "_"} & set(page)
