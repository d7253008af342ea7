"""From attention on tokens to each text's top words."""

from dataclasses import dataclass

import numpy as np

from scorers.runtime.tokenizers.tokens import Floats, Tokens

TOP_WORDS = 3
STEPS = 10_000
"""Scores and weights are published to four decimals."""


@dataclass(frozen=True)
class TopWords:
    """Flat lists, heaviest first within a text. Text `i` has `bounds[i]` to `bounds[i + 1]`."""

    bounds: list[int]
    texts: list[int]
    starts: list[int]
    ends: list[int]
    weights: list[float]


def top_words(tokens: Tokens, attention: Floats) -> TopWords:
    """A word's weight is its share of the attention that all the words of its text received."""
    words = len(tokens.word_starts)
    counts = np.diff(tokens.word_bounds)
    text_of_word = np.repeat(np.arange(len(counts)), counts)
    weights = np.bincount(tokens.word_of_token, attention, minlength=words + 1)[1:] + 1e-12
    weights /= np.bincount(text_of_word, weights)[text_of_word]

    # One integer for each word orders by weight, then by position, so a maximum names its word.
    ranks = np.rint(weights * STEPS).astype(np.int64) << 32 | np.arange(words)[::-1]
    worded = np.flatnonzero(counts)
    firsts = tokens.word_bounds[worded]
    best = np.full((len(counts), TOP_WORDS), -1)
    for place in range(TOP_WORDS):
        best[worded, place] = winners = np.maximum.reduceat(ranks, firsts)
        ranks[words - 1 - (winners[winners >= 0] & 0xFFFFFFFF)] = -1

    winners = best[best >= 0]
    chosen = words - 1 - (winners & 0xFFFFFFFF)
    return TopWords(
        bounds=[0, *np.minimum(counts, TOP_WORDS).cumsum().tolist()],
        texts=text_of_word[chosen].tolist(),
        starts=tokens.word_starts[chosen].tolist(),
        ends=tokens.word_ends[chosen].tolist(),
        weights=((winners >> 32) / STEPS).tolist(),
    )
