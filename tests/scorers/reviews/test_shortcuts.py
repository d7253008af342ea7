"""The checks that let plain text skip work must never change a result."""

from hypothesis import given, settings
from hypothesis import strategies as st

from scorers.reviews.dialects import DIALECTS, marks_in
from scorers.reviews.escapes import decoded
from scorers.reviews.formatting import is_plain, read_formatting
from scorers.reviews.masking import Masking, Policy, scored_fields
from scorers.reviews.read_markup import read_marks
from scorers.reviews.sentence_scores import as_received
from scorers.text.language import is_all_in_scope, out_of_scope

FRAGMENTS = [
    *[
        "Good. ",
        "word",
        " ",
        "\t",
        "\n",
        "😀",
        "é",
        "𝐚",
        "死了",
        "’",
        "de ",
        "La,",
        "_",
        "x" * 60,
        "!" * 11,
    ],
    *["- ", "1. ", "# ", "> ", "•", "===", '"', "*", "&amp;", "\\", "<b>", ":", ": spoiler\n"],
    *[
        ">!",
        "!<",
        "||",
        "[spoiler]",
        "<spoiler>",
        "<details>",
        "~!",
        "[x](/s",
        "** spoiler alert **",
    ],
]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=6).map("".join)


@settings(max_examples=1000)
@given(texts)
def test_what_is_skipped_would_have_found_nothing(text):
    if is_all_in_scope(text):
        assert out_of_scope(text) is None
    if is_plain(text):
        assert (decoded(text).text, read_formatting(text).edits) == (text, [])
    every = [mark for dialect in DIALECTS.values() for mark in dialect.read(text)]
    assert list(marks_in(text, None)) == every
    assert read_marks(text).hidden or not every


@settings(max_examples=300)
@given(texts)
def test_a_plain_review_gets_the_fields_that_masking_would_give(reviews, text):
    [(marked, results)] = reviews.first_look([{"id": 1, "text": text}])
    policy = Policy(2, reviews.policy.style, hide_out_of_scope=False)
    if marked.visible.is_as_received and not marked.hidden:
        masking = Masking(marked, as_received(marked.visible, results), policy)
        assert scored_fields(marked, results, [], policy) == masking.fields()
