"""Networks that read a review's sentences together: from their features to their logits."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Neighbours(nn.Module):
    """Moves a logit by those near it, by the rest of its review and by its place.

    A sentence that stands alone keeps its own.
    """

    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.usual = float(features[:, 0].mean())
        self.weights = nn.Parameter(torch.zeros(5))

    def forward(self, features: Tensor) -> Tensor:
        own = features[:, 0]
        unusual, ones = own - self.usual, torch.ones_like(own)
        padded, count = functional.pad(unusual, (2, 2)), ones.sum()
        around = [
            padded[1:-3],
            padded[3:-1],
            padded[:-4] + padded[4:],
            (unusual.sum() - unusual) / count,
            (ones.cumsum(0) - (count + 1) / 2) / count,
        ]
        return own + (torch.stack(around, 1) * self.weights).sum(1)


class ReviewGru(nn.Module):
    """SpoilerNet's bidirectional encoder over sentences."""

    UNITS = 50

    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.encoder = nn.GRU(features.shape[1], self.UNITS, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * self.UNITS, 1)
        nn.init.zeros_(self.head.weight)
        self.dropout = nn.Dropout(0.5)

    def forward(self, features: Tensor) -> Tensor:
        states = self.encoder(features.unsqueeze(0))[0].squeeze(0)
        logits: Tensor = features[:, 0] + self.head(self.dropout(states)).squeeze(1)
        return logits
