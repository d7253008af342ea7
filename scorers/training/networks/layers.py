"""What several networks are made of."""

import copy
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

MASKED = -1e4
"""Vanishes in a softmax, and still fits fp16."""


class Network(nn.Module):
    half_precision = False
    """Whether it is large enough to train faster in bf16."""

    def for_serving(self) -> Self:
        """Return a copy in which whatever depends on a token alone is worked out into a table."""
        served = copy.deepcopy(self).cpu().eval()
        for name, words in served.named_children():
            if isinstance(words, ProjectedWords):
                table = words(torch.arange(words.pretrained.num_embeddings)).detach()
                setattr(served, name, nn.Embedding.from_pretrained(table))
        return served


def frozen_words(pretrained: Tensor) -> nn.Embedding:
    standardised = (pretrained - pretrained.mean(0)) / pretrained.std()
    return nn.Embedding.from_pretrained(standardised)


class ProjectedWords(nn.Module):
    """Frozen pretrained vectors through a learnt projection, so that rare words share the gain."""

    def __init__(self, pretrained: Tensor, width: int, free: bool = False) -> None:
        """With `free`, each word also has a vector of its own, which takes much data to learn."""
        super().__init__()
        self.own = zeros(len(pretrained), width) if free else None
        self.pretrained = frozen_words(pretrained)
        self.project = nn.Sequential(
            nn.Dropout(0.1), nn.Linear(pretrained.shape[1], 256), nn.GELU(), nn.Linear(256, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        distinct, inverse = tokens.unique(return_inverse=True)
        vectors = self.project(self.pretrained(distinct))
        return functional.embedding(inverse, vectors + self.own(distinct) if self.own else vectors)


def zeros(rows: int, width: int) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.zeros(rows, width), freeze=False)


class CommunityHead(nn.Module):
    """What all communities like, plus what this one does."""

    def __init__(self, communities: int, width: int) -> None:
        super().__init__()
        self.shared, self.own = nn.Linear(width, 1), zeros(communities, width)

    def forward(self, hidden: Tensor, community: Tensor) -> Tensor:
        logit: Tensor = self.shared(hidden) + (hidden * self.own(community)).sum(1, keepdim=True)
        return logit


def padding_mask(tokens: Tensor) -> Tensor:
    return (tokens == 0).float() * MASKED


def places(tokens: Tensor) -> Tensor:
    """Number the tokens from 0. Unlike `arange`, this exports no step that stays on the CPU."""
    return tokens.sign().cumsum(1) - 1


def evenly(tokens: Tensor) -> Tensor:
    """Return the attention of a network that has none."""
    return padding_mask(tokens).softmax(1)


def pooled(attention: Tensor, states: Tensor) -> Tensor:
    return (attention.unsqueeze(1) @ states).squeeze(1)


def windows(states: Tensor, kernel: int) -> Tensor:
    """Each position beside its neighbours: a convolution as a product needs no cuDNN search."""
    padded = functional.pad(states, (0, 0, kernel // 2, kernel // 2))
    rows, length, _ = states.shape
    starts, steps = (torch.arange(size, device=states.device) for size in (length, kernel))
    return padded.index_select(1, (starts[:, None] + steps).flatten()).view(rows, length, -1)


class BothWays(nn.Module):
    """A bidirectional recurrent layer whose backward pass starts at the last real token."""

    def __init__(self, cell: Any, inputs: int, units: int) -> None:
        super().__init__()
        self.forwards = cell(inputs, units, batch_first=True)
        self.backwards = cell(inputs, units, batch_first=True)

    def forward(self, states: Tensor, tokens: Tensor) -> Tensor:
        own = places(tokens)
        mirrored = (own[:, -1:] - own).unsqueeze(2)

        def mirror(values: Tensor) -> Tensor:
            return values.gather(1, mirrored.expand(-1, -1, values.shape[2]))

        return torch.cat([self.forwards(states)[0], mirror(self.backwards(mirror(states))[0])], 2)
