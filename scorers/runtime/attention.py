"""From attention on tokens to each text's top words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scorers.runtime.tokenizers.tokens import Floats, Tokens, sizes_between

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


def top_words(tokens: Tokens, attention: Floats, origins: Sequence[int] = ()) -> TopWords:
    """A word's weight is its share of the attention that all the words of its text received.

    `origins` are where the texts start in a longer one, if offsets are to count in that.
    """
    words, counts = len(tokens.word_starts), sizes_between(tokens.word_bounds)
    text_of_word = np.arange(len(counts)).repeat(counts)
    weights = np.bincount(tokens.word_of_token, attention, minlength=words + 1)[1:] + 1e-12
    weights /= np.bincount(text_of_word, weights)[text_of_word]
    steps = np.rint(weights * STEPS).astype(np.int64)

    # One integer for each word orders by text, then by falling weight, then by position.
    order = np.sort((text_of_word * (STEPS + 1) + STEPS - steps) * words + np.arange(words))
    chosen = order[np.arange(words) - tokens.word_bounds[text_of_word] < TOP_WORDS] % max(words, 1)
    texts = text_of_word[chosen]
    shifts = np.array(origins)[texts] if origins else 0
    return TopWords(
        bounds=[0, *np.minimum(counts, TOP_WORDS).cumsum().tolist()],
        texts=texts.tolist(),
        starts=(tokens.word_starts[chosen] + shifts).tolist(),
        ends=(tokens.word_ends[chosen] + shifts).tolist(),
        weights=(steps[chosen] / STEPS).tolist(),
    )
