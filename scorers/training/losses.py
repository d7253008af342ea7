"""Losses: from the logits of some rows of a table to one number. Unlabelled rows add nothing."""

import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional


class Loss(nn.Module):
    labels: Tensor

    def __init__(self, table: pd.DataFrame) -> None:
        super().__init__()
        self.keep("labels", torch.tensor(table.label.to_numpy(), dtype=torch.float32))

    def keep(self, name: str, values: Tensor) -> None:
        self.register_buffer(name, values, persistent=False)


class CrossEntropy(Loss):
    def forward(self, logits: Tensor, rows: Tensor) -> Tensor:
        labels = self.labels[rows]
        weights = labels.isfinite().float()
        return functional.binary_cross_entropy_with_logits(logits, labels.nan_to_num(), weights)


class SourceBiased(CrossEntropy):
    """A learnt bias for each source takes up its share of spoilers, and is not served."""

    PACE = 50
    """A bias has far further to go than a pretrained weight."""
    sources: Tensor

    def __init__(self, table: pd.DataFrame) -> None:
        super().__init__(table)
        sources = pd.factorize(table.source)[0]
        self.keep("sources", torch.tensor(sources))
        shares = torch.tensor(table.label.groupby(sources).mean().fillna(0.5).to_numpy())
        self.biases = nn.Parameter(shares.float().logit(eps=0.01) / 2 / self.PACE)

    def forward(self, logits: Tensor, rows: Tensor) -> Tensor:
        return super().forward(logits + self.PACE * self.biases[self.sources[rows]], rows)


class MarginRanking(Loss):
    """Over every two posts of one community in a batch, of which one clearly did better.

    The study pairs posts of the same half hour, which a quiet community does not have.
    """

    CLEAR_GAP = 0.25
    communities: Tensor

    def __init__(self, table: pd.DataFrame) -> None:
        super().__init__(table)
        self.keep("communities", torch.tensor(pd.factorize(table.community)[0]))

    def forward(self, logits: Tensor, rows: Tensor) -> Tensor:
        labels, communities = self.labels[rows], self.communities[rows]
        wins = (labels[:, None] - labels > self.CLEAR_GAP) & (communities[:, None] == communities)
        return ((1 - (logits[:, None] - logits)).relu() * wins).sum() / wins.sum().clamp(min=1)


def known_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the mean loss of a row, to which a target that is NaN adds nothing."""
    known = targets.isfinite()
    total = functional.binary_cross_entropy_with_logits(
        logits[known], targets[known], reduction="sum"
    )
    return total / max(len(targets), 1)
