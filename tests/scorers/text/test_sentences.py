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
    assert split(text) == sentences


def split(text):
    return [text[a:b] for a, b in split_sentences(text)]


@pytest.mark.parametrize("end", ["... ", "..", "… ", "!!! ", " 😭😭 ", " 👍🏽 ", " :D ", "."])
def test_a_casual_end_ends_a_sentence(end):
    first, second = "what a lovely little film", "the acting is superb throughout"
    assert split(first + end + second) == [first + end.rstrip(), second]


@pytest.mark.parametrize(
    "sentence",
    [
        "after all that the killer is... the butler who had served them",
        "you will never guess who did it... her father",
        "I ❤️ this book more than any other that I own",
        "I bought my copy of it from example.com last year and it came quickly",
        "It is long, it is slow, " * 16,
    ],
)
def test_a_pause_ends_no_sentence(sentence):
    assert split(sentence) == [sentence.strip()]


@pytest.mark.parametrize(
    "clause", ["i really liked this part, ", "It goes on and on - ", "It goes on and on ", "i won "]
)
def test_an_endless_sentence_is_cut_between_its_clauses(clause):
    pieces = split(clause * 200)
    assert max(map(len, pieces)) <= 250
    assert all(piece.startswith(clause.strip()) for piece in pieces)


def test_the_sentences_of_a_long_quotation_stand_alone():
    sentence = "He would have told her that it mattered not at all."
    assert sentence in split(f"“{' '.join([sentence] * 10)}”")


def test_a_wall_of_emoji_is_read_once():
    """Reading it again from each emoji would outlast the tests' time limit."""
    text = "the best book that I have ever read " + "😭😂" * 400_000
    assert split_sentences(text) == [(0, len(text))]


def test_each_line_of_a_list_stands_alone():
    assert split_sentences("- good\n- bad") == [(0, 6), (7, 12)]


FRAGMENTS = [*'aB .!?"(\r\n\u2028\x85é😀。', "a few words that run on ", "it goes on, " * 20]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.characters(codec="utf-8")).map("".join))
def test_nothing_but_white_space_is_left_out(text):
    spans = split_sentences(text)
    assert all(before[1] <= after[0] for before, after in pairwise(spans))
    assert "".join("".join(text[a:b] for a, b in spans).split()) == "".join(text.split())
