import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from load_tests import corpus
from scorers.books.opening import MAX_BOOK_CHARACTERS, SENTENCES, opening
from scorers.books.readability import INDICES, count_words, readability, syllables
from scorers.events.files import read_batches

STORY = corpus.books(None, 1)[0]["text"][:4000]
HEADER = """The Project Gutenberg eBook of Nothing

This eBook is for the use of anyone anywhere. You may copy it.

*** START OF THE PROJECT GUTENBERG EBOOK NOTHING ***

Produced by J. Q. Typist and the Online
Distributed Proofreading Team at http://www.pgdp.net


"""
FOOTER = "\n\n*** END OF THE PROJECT GUTENBERG EBOOK NOTHING ***\n\nDonations are welcome. Thanks."


def sentences(text):
    return [" ".join(text[start:end].split()) for start, end in opening(text)]


def test_sentences_survive_titles_initials_and_quotes():
    parts = ["Mr. Bennet met H. G. Wells.", '"Was it I?"', "So did I.", "It cost 3.5 shillings!"]
    assert sentences(" ".join(parts)) == parts


@settings(max_examples=20)
@given(st.integers(20, 120), st.sampled_from(["\n", "\r\n"]))
def test_wrapping_and_boilerplate_change_no_sentence(width, line_end):
    lines = textwrap.wrap(STORY, width, break_on_hyphens=False, break_long_words=False)
    saved = (HEADER + "\n".join(lines) + FOOTER).replace("\n", line_end)
    assert sentences(saved) == sentences(STORY)


def test_only_the_opening_is_read():
    assert len(opening("It rained. " * 400_000)) == SENTENCES
    assert opening("rain " * 800_000) == [(0, MAX_BOOK_CHARACTERS - 1)]


def test_readability_gives_the_published_worked_examples():
    """The two Flesch scores and SMOG are as published; the other two follow from the counts."""
    assert readability(count_words(["The cat sat on the mat."]), 1)[0] == pytest.approx(
        116, abs=0.2
    )
    platypus = "The Australian platypus is seemingly a hybrid of a mammal and reptilian creature."
    # 13 words, 24 syllables, 4 words of three or more, and 68 letters.
    found = dict(zip(INDICES, readability(count_words([platypus]), 1), strict=True))
    expected = {"fres": 37.5, "fkg": 11.3, "smog": 14.55, "cli": 12.68, "ari": 9.71}
    assert found == pytest.approx(expected, abs=0.05)


def test_a_combining_accent_leaves_a_word_whole():
    assert count_words(["Nai\u0308ve and na\u00efve."]) == {"naïve": 2, "and": 1}


@pytest.mark.parametrize(
    ("beats", "words"),
    [(1, "the walked makes whole smiles eye"), (2, "table wanted horses tables pages little")],
)
def test_syllables(beats, words):
    assert set(map(syllables, words.split())) == {beats}


def test_a_book_gets_its_score_and_what_decided_it(books):
    text = HEADER + STORY + FOOTER
    bare, whole = books.score([{"id": 1, "text": STORY}, {"id": 2, "title": "T", "text": text}])
    assert 0 < bare["success"] == whole["success"] < 1
    assert whole["genre"] in books.model.manifest.known["genre"]
    assert (whole["title"], "text" in whole, list(whole["readability"])) == ("T", False, INDICES)
    assert any(index["effect"] for index in whole["readability"].values())
    effects = [abs(passage["effect"]) for passage in whole["passages"]]
    assert effects == sorted(effects, reverse=True) != [0] * 3
    for passage in whole["passages"]:
        written = " ".join(text[passage["start"] : passage["end"]].split())
        assert written.startswith(passage["excerpt"].removesuffix("…"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "too short: it has 0 words, and needs 300"),
        (HEADER + "It ended. " * 100 + FOOTER, "too short: it has 200 words"),
        ("Он пришёл домой и уснул. " * 200, "is not English"),
    ],
    ids=["empty", "short", "Russian"],
)
def test_what_cannot_be_judged_is_told_why(books, text, cause):
    refused, scored = books.score([{"id": 1, "text": text}, {"id": 2, "text": STORY[:2500]}])
    assert (cause in refused["error"], "success" in scored) == (True, True)


def test_a_plain_text_file_is_one_book(tmp_path):
    (file := tmp_path / "My Novel.txt").write_bytes('\ufeff"Café," he said.\r\nNo.'.encode())
    [[record]] = read_batches(file, [], 1000, prose=True)
    assert record.decode() == '{"id":"My Novel","text":"\\"Café,\\" he said.\\r\\nNo."}'
    file.write_bytes(b'{"id": 1}\n{"id": 2}\n')
    assert len(next(read_batches(file, [], 1000, prose=True))) == 2
