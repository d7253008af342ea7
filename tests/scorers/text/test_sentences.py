from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scorers.text.sentences import split_sentences


@pytest.mark.parametrize(
    "sentences",
    [
        ["Mr. Darcy met J. K. Rowling.", "I give it 3.5 stars."],
        ["See https://example.com/a.b?c=d for more.", "It helps!"],
        ["Wow 😀 what a book.", "Really?", "Yes."],
        ["no punctuation at all here"],
    ],
)
@pytest.mark.parametrize("gap", [" ", "\r\n", "\n\n  "])
def test_splits(sentences, gap):
    text = gap.join(sentences)
    assert [text[a:b] for a, b in split_sentences(text)] == sentences


def test_each_line_of_a_list_stands_alone():
    assert split_sentences("- good\n- bad") == [(0, 6), (7, 12)]


@given(st.text(st.sampled_from('aB .!?"(\r\n\u2028\x85é😀。') | st.characters(codec="utf-8")))
def test_nothing_but_white_space_is_left_out(text):
    spans = split_sentences(text)
    assert all(before[1] <= after[0] for before, after in pairwise(spans))
    assert "".join("".join(text[a:b] for a, b in spans).split()) == "".join(text.split())
