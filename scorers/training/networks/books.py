"""From a book's digest to its success and its genre."""

import torch
from torch import Tensor, nn

KERNELS, FILTERS, DROPOUT = (2, 3, 5, 7), 20, 0.6
READABILITY = 0.05
"""The scale of an index, beside TF-IDF of length 1."""


class Standardised(nn.Module):
    """By the training books. NaN stands for their mean."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, values: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", values.flatten(0, -2).mean(0))
        self.register_buffer("deviation", values.flatten(0, -2).std(0) + 1e-3)

    def forward(self, values: Tensor) -> Tensor:
        standard = (values - self.mean) / self.deviation
        return torch.where(standard.isnan(), 0, standard).clamp(-4, 4)


class ChunkCnn(nn.Module):
    """Khalifa and Islam 2020: filters over the chunks, readability, and genre as a second task."""

    def __init__(self, width: int, indices: int, genres: int) -> None:
        super().__init__()
        self.filters = nn.ModuleList(nn.Conv1d(width, FILTERS, kernel) for kernel in KERNELS)
        self.dropout = nn.Dropout(DROPOUT)
        self.output = nn.Linear(FILTERS * len(KERNELS) + indices, 1 + genres)
        nn.init.zeros_(self.output.weight)

    def forward(self, chunks: Tensor, readability: Tensor) -> Tensor:
        """Return success, then a logit for each genre."""
        found = [each(chunks.transpose(1, 2)).amax(2).relu() for each in self.filters]
        outputs: Tensor = self.output(
            torch.cat([self.dropout(torch.cat(found, 1)), readability], 1)
        )
        return outputs


class SuccessHead(nn.Module):
    """A CNN from each fold of a cross-validation, and a ridge regression on the whole opening."""

    rarity: Tensor
    ridge: Tensor
    blend: Tensor
    """Of the CNNs and the ridge regression, and the intercept."""

    def __init__(self, chunks: Tensor, counts: Tensor, readability: Tensor) -> None:
        super().__init__()
        self.chunks, self.readability = Standardised(chunks), Standardised(readability)
        self.cnns = nn.ModuleList()
        self.register_buffer("rarity", (len(counts) / (1 + (counts > 0).sum(0))).log() + 1)
        self.register_buffer("ridge", torch.zeros(self.summary(counts, readability).shape[1]))
        self.register_buffer("blend", torch.zeros(3))

    def summary(self, counts: Tensor, readability: Tensor) -> Tensor:
        """What the ridge regression reads: TF-IDF and readability."""
        words = counts.sqrt() * self.rarity
        words = words / (words * words).sum(1, keepdim=True).sqrt()
        return torch.cat([words, self.readability(readability) * READABILITY], 1)

    def forward(self, chunks: Tensor, counts: Tensor, readability: Tensor) -> tuple[Tensor, Tensor]:
        inputs = self.chunks(chunks), self.readability(readability)
        outputs = torch.stack([cnn(*inputs) for cnn in self.cnns]).mean(0)
        linear = (self.summary(counts, readability) * self.ridge).sum(1)
        return self.blend[0] * outputs[:, 0] + self.blend[1] * linear + self.blend[2], outputs[
            :, 1:
        ]
