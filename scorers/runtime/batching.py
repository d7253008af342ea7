"""Cut records into batches, texts into pieces, and pieces into calls to the model."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from scorers.runtime.tokenizers.tokens import Floats, Ints, Tokenizer


def cut_by_size(sizes: Iterable[int], limit: int) -> Iterator[slice]:
    """Consecutive runs that sum to at most `limit`. An item over it goes alone."""
    totals = [0, *accumulate(sizes)]
    start = 0
    while start < len(totals) - 1:
        stop = max(bisect_right(totals, totals[start] + limit) - 1, start + 1)
        yield slice(start, stop)
        start = stop


@dataclass(frozen=True)
class Budget:
    tokens: int
    """Most tokens in a batch, padding included."""
    padding: int
    """Most padding in a batch: beyond this, another call to the model is cheaper."""


def plan_batches(lengths: Ints, budget: Budget) -> list[Ints]:
    """Group the indexes of `lengths`, shortest first. A row over the budget goes alone."""
    order = np.argsort(lengths, kind="stable")
    cuts = []
    placed = rows = tokens = 0
    for length, waiting in enumerate(np.bincount(lengths).tolist()):
        while waiting:
            room = budget.tokens // length - rows
            if rows and (room <= 0 or rows * length - tokens > budget.padding):
                cuts.append(placed)
                rows = tokens = 0
                continue
            taken = min(waiting, max(room, 1))
            waiting -= taken
            placed += taken
            rows += taken
            tokens += taken * length
    return np.split(order, cuts) if placed else []


class Pieces:
    """Every token of every text, in rows of at most `window`. Each text has at least one row."""

    def __init__(self, tokenizer: Tokenizer, texts: list[str], window: int) -> None:
        self.tokens = tokenizer.encode(texts)
        self._cls, self._sep = tokenizer.cls, tokenizer.sep
        sizes = np.diff(self.tokens.bounds)
        counts = np.maximum(-(-sizes // (window - 2)), 1)
        self.first_of_text = np.cumsum(counts) - counts
        self.text = np.repeat(np.arange(len(texts)), counts)
        # Equal parts: a short last piece would be judged with no context.
        part = np.arange(len(self.text)) - self.first_of_text[self.text]
        self._starts = self.tokens.bounds[self.text] + part * sizes[self.text] // counts[self.text]
        self.lengths = np.diff(self._starts, append=len(self.tokens.ids)) + 2
        self._ids_then_padding = np.append(self.tokens.ids.astype(np.int64), 0)

    def rows(self, pieces: Ints) -> tuple[Ints, Ints]:
        """`[CLS] piece [SEP]` padded with 0, and each cell's index in the flat ids, or -1."""
        lengths = self.lengths[pieces]
        columns = np.arange(-1, lengths.max() - 1)
        places = np.where(columns < lengths[:, None] - 2, self._starts[pieces, None] + columns, -1)
        places[:, 0] = -1
        rows = self._ids_then_padding.take(places)
        rows[:, 0] = self._cls
        rows[np.arange(len(pieces)), lengths - 1] = self._sep
        return rows, places

    def highest(self, features: Floats) -> Floats:
        """From a row for each piece to a row for each text: the one with the highest logit."""
        if len(self.text) == len(self.first_of_text):
            return features
        return features[np.lexsort((-features[:, 0], self.text))[self.first_of_text]]
