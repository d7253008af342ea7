"""A table's texts, prepared exactly as they are for serving."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from scorers.evaluation.datasets import document_bounds
from scorers.progress import tracked
from scorers.runtime.batching import Budget, Pieces, Windows, plan_batches
from scorers.runtime.metadata_inputs import Metadata, MetadataEncoder
from scorers.runtime.session import Feed
from scorers.runtime.tokenizers.tokens import Floats, Ints, Tokenizer
from scorers.text.sentences import with_full_stop

WINDOW = 128
PACKED_WINDOW = 192
BATCHES_SORTED_TOGETHER = 50
LABELS = ["label", "outcome"]
"""The columns that a sentence's two logits learn."""


class Examples:
    def __init__(
        self, table: pd.DataFrame, tokenizer: Tokenizer, metadata: MetadataEncoder | None = None
    ) -> None:
        self.table = table
        self.pieces = Pieces(tokenizer, table.text.tolist(), WINDOW)
        self.lengths = self.pieces.lengths
        """Of each row of model input."""
        self.metadata: Metadata = {}
        if metadata:
            self.metadata = metadata.encode({f: table[f].tolist() for f in metadata.fields})

    def feed(self, batch: Ints) -> Feed:
        rows = self.pieces.text[batch]
        tokens = {"tokens": self.pieces.rows(batch)[0]}
        return tokens | {field: values[rows] for field, values in self.metadata.items()}

    def in_order(self) -> list[Ints]:
        return plan_batches(self.lengths, Budget(tokens=2048, padding=256))

    def shuffled(self, size: int, random: np.random.Generator) -> list[Ints]:
        """Return random batches of pieces of like length."""
        order = random.permutation(len(self.lengths))
        batches = []
        for start in range(0, len(order), size * BATCHES_SORTED_TOGETHER):
            pool = order[start : start + size * BATCHES_SORTED_TOGETHER]
            pool = pool[np.argsort(self.lengths[pool], kind="stable")]
            batches += np.array_split(pool, -(-len(pool) // size))
        return [batches[index] for index in random.permutation(len(batches))]

    @torch.no_grad()
    def features(self, network: nn.Module) -> Floats:
        """Return a row for each text."""
        batches = self.in_order()
        network.eval()
        outputs = [run(network, self.feed(batch))[0].cpu() for batch in tracked(batches, "scoring")]
        by_piece = torch.cat(outputs).float().numpy()[np.argsort(np.concatenate(batches))]
        return self.pieces.highest(by_piece)


class WindowExamples(Examples):
    """A row of input is a window of one document's sentences."""

    def __init__(self, table: pd.DataFrame, tokenizer: Tokenizer) -> None:
        super().__init__(with_full_stops(table), tokenizer)
        self.windows = Windows(self.pieces, document_bounds(table), PACKED_WINDOW)
        self.lengths = self.windows.lengths

    def feed(self, batch: Ints) -> Feed:
        return self.windows.feed(batch)[0]

    @torch.no_grad()
    def features(self, network: nn.Module) -> Floats:
        network.eval()
        by_token = np.zeros((len(self.pieces.tokens.ids) + 1, 2), np.float32)
        for batch in tracked(self.in_order(), "scoring"):
            feed, places = self.windows.feed(batch)
            by_token[places] = run(network, feed)[0].cpu().numpy()
        return self.pieces.highest(self.windows.by_piece(by_token))


def with_full_stops(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(text=table.text.map(with_full_stop))


def run(network: nn.Module, feed: Feed) -> tuple[Tensor, Tensor]:
    device = next(network.parameters()).device
    outputs: tuple[Tensor, Tensor] = network(
        **{name: torch.from_numpy(array).to(device) for name, array in feed.items()}
    )
    return outputs
