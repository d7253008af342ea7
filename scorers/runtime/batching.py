"""Cut texts into pieces, pack them into windows, and group the rows into model calls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from scorers.runtime.tokenizers.tokens import Floats, Ints, Tokenizer, Tokens, sizes_between


@dataclass(frozen=True)
class Budget:
    tokens: int
    """Most tokens in a batch, padding included."""
    padding: int
    """Most padding in a batch: beyond this, another call to the model is cheaper."""


def plan_batches(lengths: Ints, budget: Budget) -> list[Ints]:
    """Group the indexes of `lengths`, shortest first. A row over the budget goes alone."""
    order, cuts = lengths.argsort(kind="stable"), [0]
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
    return [order[first:last] for first, last in pairwise([*cuts, placed]) if placed]


class TokenRows:
    """Consecutive stretches of a batch's tokens, each of which is one row of model input."""

    def __init__(self, tokenizer: Tokenizer, tokens: Tokens, starts: Ints) -> None:
        self.tokenizer, self.tokens, self.starts = tokenizer, tokens, starts
        self.lengths = sizes_between(np.concatenate([starts, tokens.bounds[-1:]])) + 2
        self._ids_then_padding = np.concatenate([tokens.ids, [0]], dtype=np.int64)

    def rows(self, chosen: Ints) -> tuple[Ints, Ints]:
        """Return `[CLS] tokens [SEP]` padded with 0, and each cell's index in the batch, or -1."""
        lengths = self.lengths[chosen]
        columns = np.arange(-1, lengths.max() - 1)
        places = np.where(columns < lengths[:, None] - 2, self.starts[chosen, None] + columns, -1)
        places[:, 0] = -1
        rows = self._ids_then_padding.take(places)
        rows[:, 0] = self.tokenizer.cls
        rows[np.arange(len(chosen)), lengths - 1] = self.tokenizer.sep
        return rows, places


class Pieces(TokenRows):
    """Every token of every text, in rows of at most `window`. Each text has at least one row."""

    def __init__(self, tokenizer: Tokenizer, texts: list[str], window: int) -> None:
        tokens = tokenizer.encode(texts)
        sizes = sizes_between(tokens.bounds)
        counts = np.maximum(-(-sizes // (window - 2)), 1)
        self.first_of_text = counts.cumsum() - counts
        self.text = np.arange(len(texts)).repeat(counts)
        # The parts are equal, because a short last piece would be judged with no context.
        part = np.arange(len(self.text)) - self.first_of_text[self.text]
        starts = tokens.bounds[self.text] + part * sizes[self.text] // counts[self.text]
        super().__init__(tokenizer, tokens, starts)

    def highest(self, features: Floats) -> Floats:
        """Keep one row for each text: that of its piece with the highest logit."""
        if len(self.text) == len(self.first_of_text):
            return features
        return features[np.lexsort((-features[:, 0], self.text))[self.first_of_text]]


class Windows(TokenRows):
    """Packs each document's consecutive pieces into rows of about equal length."""

    def __init__(self, pieces: Pieces, documents: Sequence[int], window: int) -> None:
        """`documents` holds the bounds of each document's texts. Each has at least its stop."""
        self.pieces, sizes = pieces, (pieces.lengths - 2).tolist()
        bounds = np.append(pieces.first_of_text, len(sizes))[list(documents)].tolist()
        self.first_pieces = [
            first + at
            for first, last in pairwise(bounds)
            for at in window_starts(sizes[first:last], window - 2)
        ]
        super().__init__(pieces.tokenizer, pieces.tokens, pieces.starts[self.first_pieces])
        self.piece_of_token = np.append(np.repeat(np.arange(len(sizes)), sizes), -1)

    def feed(self, chosen: Ints) -> tuple[dict[str, Ints], Ints]:
        """Return the model's inputs, and each cell's index in the batch, or -1."""
        rows, places = self.rows(chosen)
        piece, every, last = self.piece_of_token[places], np.arange(len(rows)), self.lengths[chosen]
        # [CLS] belongs to the first sentence, and [SEP] to the last.
        piece[:, 0] = piece[:, 1]
        piece[every, last - 1] = piece[every, last - 2]
        return {"tokens": rows, "sentences": (piece - piece[:, :1] + 1) * (rows != 0)}, places

    def priorities(self, logits: Floats) -> NDArray[np.float64]:
        """Return each window's log-odds of a spoiler for each token that reading it would cost."""
        return np.maximum.reduceat(logits, self.first_pieces) - np.log(self.lengths)

    def by_piece(self, token_features: Floats) -> Floats:
        """Every token carries its piece's features, so the first one stands for them all."""
        return token_features[self.pieces.starts]


def window_starts(sizes: list[int], room: int) -> Iterator[int]:
    left, filled, target = sum(sizes), 0, 0.0
    for at, size in enumerate(sizes):
        if not at or filled + size > room or filled + size / 2 > target:
            yield at
            filled, target = 0, left / max(-(-left // room), 1)
        filled += size
        left -= size
