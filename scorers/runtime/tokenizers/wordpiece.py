"""WordPiece ids for a batch of texts, and the whole word that each id belongs to.

The tokenizer sees the batch as one string and returns only ids. Offsets come from a few array
passes over the same characters, so no Python code runs for each token or word.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tokie
from numpy.typing import NDArray

from scorers.runtime.tokenizers.tokens import JOINERS, Tokens, sizes_between

# How the tokenizer treats a character. Those from IDEOGRAPH up make words.
UNSEEN, IGNORED, SPACE, PUNCTUATION, JOINER, IDEOGRAPH, LETTER = range(7)
LONGEST_RUN = 128
"""tokie splits a long text between threads. With no space near, it cuts a character and crashes."""


class WordPieceTokenizer:
    def __init__(self, path: Path) -> None:
        self._wordpiece = tokie.Tokenizer.from_json(str(path))
        vocabulary = self._wordpiece.get_vocab()
        self.cls, self.sep = vocabulary["[CLS]"], vocabulary["[SEP]"]
        self.size = len(vocabulary)
        self._opens_unit = np.ones(self.size, bool)
        self._opens_unit[[id_ for piece, id_ in vocabulary.items() if piece[:2] == "##"]] = False
        self._classes = np.full(0x110000, UNSEEN, np.uint8)

    def encode(self, texts: Sequence[str]) -> Tokens:
        # tokie keeps DEL where BERT drops it; both drop NUL.
        joined = f" {' '.join(texts)} ".replace("\x7f", "\0")
        text_starts = (np.array([0, *map(len, texts)]) + 1).cumsum()
        code_points = np.frombuffer(joined.encode("utf-32-le"), np.uint32)
        classes = self._classify(code_points)
        [kept] = (classes != IGNORED).nonzero()
        classes = classes.take(kept)

        # A unit is what WordPiece cuts into pieces: a run of letters, or any other mark alone.
        letter = classes == LETTER
        opens_unit = classes > SPACE
        opens_unit[1:] &= ~(letter[1:] & letter[:-1])
        [units] = opens_unit.nonzero()
        if len(joined) > LONGEST_RUN and _longest_run(code_points) > LONGEST_RUN:
            joined = _spaced(code_points.take(kept), classes > SPACE, opens_unit)
        ids = self._ids(joined)
        [unit_tokens] = np.concatenate([self._opens_unit.take(ids), [True]]).nonzero()
        if len(unit_tokens) != len(units) + 1:
            raise ValueError("the tokenizer split a character in an unexpected way")

        letter[1:-1] |= (classes[1:-1] == JOINER) & letter[:-2] & letter[2:]
        in_word = letter | (classes == IDEOGRAPH)
        apart_from_next = ~(letter[:-1] & letter[1:])
        opens_word = in_word[1:] & apart_from_next
        starts = kept[1:].take(opens_word.nonzero()[0])
        ends = kept[1:].take((in_word[:-1] & apart_from_next).nonzero()[0])
        word_of_unit = opens_word.take(units - 1).cumsum() * in_word.take(units)

        word_bounds = starts.searchsorted(text_starts)
        origins = text_starts[:-1].repeat(sizes_between(word_bounds))
        return Tokens(
            ids=ids,
            bounds=unit_tokens.take(kept.take(units).searchsorted(text_starts)),
            word_of_token=word_of_unit.repeat(sizes_between(unit_tokens)),
            word_bounds=word_bounds,
            word_starts=starts - origins,
            word_ends=ends - origins,
        )

    def _ids(self, text: str) -> NDArray[np.uint32]:
        flat = self._wordpiece.encode_batch_flat([text], add_special_tokens=False)  # type: ignore[attr-defined]
        return np.asarray(flat[0])

    def _classify(self, code_points: NDArray[np.uint32]) -> NDArray[np.uint8]:
        classes = self._classes.take(code_points)
        if classes.all():
            return classes
        for code_point in np.unique(code_points[classes == UNSEEN]).tolist():
            self._classes[code_point] = self._probe(chr(code_point))
        return self._classes.take(code_points)

    def _probe(self, character: str) -> int:
        """Ask the tokenizer itself, since its Unicode tables are not Python's."""
        ids = self._ids(f"a{character}a")
        match self._opens_unit[ids].sum():
            case 1:
                return IGNORED if np.array_equal(ids, self._ids("aa")) else LETTER
            case 2:
                return SPACE
        if character in JOINERS:
            return JOINER
        return IDEOGRAPH if character.isalnum() else PUNCTUATION


def _longest_run(code_points: NDArray[np.uint32]) -> int:
    return int(sizes_between((code_points == ord(" ")).nonzero()[0]).max())


def _spaced(
    code_points: NDArray[np.uint32], in_unit: NDArray[np.bool_], opens_unit: NDArray[np.bool_]
) -> str:
    """Put a space before each unit, and cut long ones: past 100 characters all are unknown."""
    places = np.arange(len(code_points))
    chosen = in_unit & (places - np.maximum.accumulate(places * opens_unit) < LONGEST_RUN)
    spaced = np.insert(code_points[chosen], np.flatnonzero(opens_unit[chosen]), ord(" "))
    return spaced.tobytes().decode("utf-32-le")
