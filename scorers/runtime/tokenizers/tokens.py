"""What a tokenizer gives: ids for a batch of texts, and the whole word that each belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]

JOINERS = "'’-"
"""Punctuation that leaves a word whole when it stands between two letters."""


@dataclass(frozen=True)
class Tokens:
    """Flat arrays over a batch. Text `i` has `ids[bounds[i]:bounds[i + 1]]`."""

    ids: NDArray[np.uint32]
    bounds: Ints
    word_of_token: Ints
    """Counts from 1; 0 for punctuation."""
    word_bounds: Ints
    word_starts: Ints
    """In code points from the start of the word's own text."""
    word_ends: Ints


class Tokenizer(Protocol):
    """No token has the id 0, which pads."""

    cls: int
    sep: int
    size: int
    """One more than the highest id."""

    def encode(self, texts: Sequence[str]) -> Tokens: ...


def sizes_between(bounds: Ints) -> Ints:
    """This is `np.diff`, at a fifth of its fixed cost, which is most of a small batch's."""
    return bounds[1:] - bounds[:-1]
