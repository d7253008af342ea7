"""Any Hugging Face tokenizer, such as RoBERTa's. It is slow, and so are the models that need it."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tokenizers

from scorers.runtime.tokenizers.tokens import JOINERS, Tokens

WORD = re.compile(rf"[^\W_]+(?:[{JOINERS}][^\W_]+)*")
UNIT = re.compile(rf"{WORD.pattern}|\S")
ID_SHIFT = 1
"""Frees 0 for padding."""


class SubwordTokenizer:
    def __init__(self, path: Path) -> None:
        self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        self.cls, self.sep = (id_ + ID_SHIFT for id_ in self._tokenizer.encode("").ids)
        self.size = self._tokenizer.get_vocab_size() + ID_SHIFT

    def encode(self, texts: Sequence[str]) -> Tokens:
        words: list[tuple[int, int]] = []
        ids, word_of_token, bounds, word_bounds = [], [], [0], [0]
        for text in texts:
            spaced, word_at = _respaced(text, words)
            encoding = self._tokenizer.encode(spaced, add_special_tokens=False)
            ids += encoding.ids
            word_of_token += [word_at[end - 1] for _, end in encoding.offsets]
            bounds.append(len(ids))
            word_bounds.append(len(words))
        starts, ends = np.array(words, np.int64).reshape(-1, 2).T
        return Tokens(
            ids=np.array(ids, np.uint32) + ID_SHIFT,
            bounds=np.array(bounds),
            word_of_token=np.array(word_of_token, np.int64),
            word_bounds=np.array(word_bounds),
            word_starts=starts,
            word_ends=ends,
        )


def _respaced(text: str, words: list[tuple[int, int]]) -> tuple[str, list[int]]:
    """Return the text in one standard spacing, and the word at each character. Adds to `words`.

    Scrapers leave odd spaces where they remove a spoiler tag, and a model would learn those.
    """
    spaced, word_at = [], []
    glued, quoting = True, False
    for unit in UNIT.finditer(text):
        written = unit[0]
        quoting ^= written == '"'
        closes = written in ".,;:!?)]”…%/" + JOINERS or (written == '"' and not quoting)
        spaced.append(written if glued or closes else " " + written)
        glued = written in "([“$/" + JOINERS or (written == '"' and quoting)
        if written[0].isalnum():
            words.append(unit.span())
        word_at += [len(words) * written[0].isalnum()] * len(spaced[-1])
    return "".join(spaced), word_at
