import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from model_store.manifest import TOKENIZER
from model_store.store import BUNDLED, ModelStore
from scorers.runtime.attention import top_words
from scorers.runtime.tokenizers.subwords import ID_SHIFT, SubwordTokenizer
from scorers.runtime.tokenizers.wordpiece import WordPieceTokenizer

PATH = ModelStore(BUNDLED).find("posts", "default").folder / TOKENIZER
ours, theirs = WordPieceTokenizer(PATH), Tokenizer.from_file(str(PATH))


def long_settled(character):
    """The two tokenizers have different Unicode versions, and differ on later additions."""
    category = unicodedata.ucd_3_2_0.category(character)
    return category != "Cn" and category == unicodedata.category(character)


awkward = st.sampled_from([*"ab É'’-.#\n\0\x7f\u0301\u200d中😀İ", "[SEP]", "unbelievably"])
any_character = st.characters(codec="utf-8")


def texts(characters):
    return st.lists(st.lists(awkward | characters, max_size=20).map("".join), min_size=1)


def words(text):
    tokens = ours.encode([text])
    return [text[a:b] for a, b in zip(tokens.word_starts, tokens.word_ends, strict=True)]


@settings(max_examples=300)
@given(texts(any_character.filter(long_settled)))
def test_ids_and_their_words_agree_with_tokenizers(batch):
    tokens = ours.encode(batch)
    for index, expected in enumerate(theirs.encode_batch(batch, add_special_tokens=False)):
        mine = slice(*tokens.bounds[index : index + 2])
        assert tokens.ids[mine].tolist() == expected.ids
        for word, (start, end) in zip(tokens.word_of_token[mine], expected.offsets, strict=True):
            if word:
                assert tokens.word_starts[word - 1] <= start < end <= tokens.word_ends[word - 1]


@given(texts(any_character))
def test_a_text_is_the_same_alone_and_among_others(batch):
    tokens = ours.encode(batch)
    for index, text in enumerate(batch):
        alone = ours.encode([text])
        assert np.array_equal(tokens.ids[slice(*tokens.bounds[index : index + 2])], alone.ids)
        its_words = slice(*tokens.word_bounds[index : index + 2])
        assert np.array_equal(tokens.word_ends[its_words], alone.word_ends)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't x-ray it, 'please'!", ["Don't", "x-ray", "it", "please"]),
        ("😀 İstanbul cafe\u0301.", ["😀", "İstanbul", "cafe\u0301"]),
        ("中文ok", ["中", "文", "ok"]),
        ("?! \u200d", []),
    ],
)
def test_words_are_whole(text, expected):
    assert words(text) == expected


def test_the_general_tokenizer_finds_the_same_words():
    batch = ["Don't x-ray it, 'please'!", "", "İstanbul  has zyzzyvas ."]
    general, fast = SubwordTokenizer(PATH).encode(batch), ours.encode(batch)
    assert np.array_equal(general.ids, fast.ids + ID_SHIFT)
    for field in "bounds", "word_of_token", "word_bounds", "word_starts", "word_ends":
        assert np.array_equal(getattr(general, field), getattr(fast, field)), field


def test_spacing_does_not_reach_the_model():
    odd, clean = ours.encode(["He  dies , sadly ."]), ours.encode(["He dies, sadly."])
    assert np.array_equal(odd.ids, clean.ids)


def test_a_word_weighs_as_much_as_all_its_pieces():
    tokens = ours.encode(["a zyzzyva, b c", "!", "d"])
    pieces = len(tokens.ids) - 6
    attention = np.array([0.1, *[0.4 / pieces] * pieces, 9, 0.25, 0.25, 1, 0.3], np.float32)
    top = top_words(tokens, attention)
    assert pieces > 1
    assert top.bounds == [0, 3, 3, 4]
    assert list(zip(top.starts, top.ends, top.weights, strict=True)) == [
        (2, 9, 0.4),
        (11, 12, 0.25),
        (13, 14, 0.25),
        (0, 1, 1.0),
    ]
