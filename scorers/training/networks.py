"""The networks. Each maps token ids, padded with 0, to a logit and the attention on each token.

Padding never reaches a result, so a score does not depend on its batch.
"""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import BertModel

MASKED = -1e4
"""Vanishes in a softmax, and still fits fp16."""


class WordVectors(nn.Module):
    """Frozen pretrained vectors through a learnt projection, so that rare words share the gain."""

    def __init__(self, pretrained: Tensor, width: int) -> None:
        super().__init__()
        standardised = (pretrained - pretrained.mean(0)) / pretrained.std()
        self.pretrained = nn.Embedding.from_pretrained(standardised)
        self.project = nn.Sequential(
            nn.Dropout(0.1), nn.Linear(pretrained.shape[1], 256), nn.GELU(), nn.Linear(256, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        distinct, places = tokens.unique(return_inverse=True)
        return functional.embedding(places, self.project(self.pretrained(distinct)))


class PopularityNetwork(nn.Module):
    """Self-attention, then a convolution, over a title's words as its community sees them.

    The attention reported is the one that pools the words. Self-attention mostly rests on words
    such as "to" and "a", which tells a reader nothing.
    """

    def __init__(self, pretrained: Tensor, communities: int, width: int = 64) -> None:
        super().__init__()
        self.words: nn.Module = WordVectors(pretrained, width)
        self.vocabulary = len(pretrained)
        self.community = nn.Embedding(communities + 1, width)
        self.community_head = nn.Embedding(communities + 1, width)
        nn.init.normal_(self.community.weight, std=0.1)
        nn.init.zeros_(self.community_head.weight)
        # Query and key projections multiply out to one matrix; the convolution projects values.
        self.affinity = nn.Linear(width, width)
        self.convolution = nn.Linear(3 * width, width)
        self.salience = nn.Linear(width, 1, bias=False)
        self.hidden = nn.Linear(width, width)
        self.head = nn.Linear(width, 1)
        self.dropout = nn.Dropout(0.15)

    def forward(self, tokens: Tensor, community: Tensor) -> tuple[Tensor, Tensor]:
        real = (tokens != 0).float()
        mask = ((1 - real) * MASKED).unsqueeze(1)
        words = self.dropout(self.words(tokens) + self.community(community).unsqueeze(1))
        affinity = self.affinity(words) @ words.transpose(1, 2) / words.shape[2] ** 0.5
        mixed = (words + (affinity + mask).softmax(2) @ words) * real.unsqueeze(2)
        # Kernel 3 as a matrix product, which needs no cuDNN search for each shape.
        padded = functional.pad(mixed, (0, 0, 1, 1))
        features = self.convolution(torch.cat([padded[:, :-2], mixed, padded[:, 2:]], 2)).relu()
        attention = (self.salience(words).transpose(1, 2) + mask).softmax(2)
        hidden = self.hidden(self.dropout((attention @ features).squeeze(1))).relu()
        logit = self.head(hidden).squeeze(1) + (hidden * self.community_head(community)).sum(1)
        return logit, attention.squeeze(1)

    def for_serving(self) -> "PopularityNetwork":
        """A copy whose word projection is worked out into a table."""
        served = copy.deepcopy(self).eval()
        with torch.no_grad():
            served.words = nn.Embedding.from_pretrained(served.words(torch.arange(self.vocabulary)))
        return served


class EncoderLayer(nn.Module):
    """A BERT layer's weights, run in the plainest operations so that they export compactly."""

    def __init__(self, layer: nn.Module, heads: int) -> None:
        super().__init__()
        part = layer.get_submodule
        self.heads = heads
        self.query = part("attention.self.query")
        self.key = part("attention.self.key")
        self.value = part("attention.self.value")
        self.merge = part("attention.output.dense")
        self.merge_norm = part("attention.output.LayerNorm")
        self.widen = part("intermediate.dense")
        self.narrow = part("output.dense")
        self.narrow_norm = part("output.LayerNorm")
        self.dropout = nn.Dropout(0.1)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        query, key, value = (
            project(states).unflatten(2, (self.heads, -1))
            for project in (self.query, self.key, self.value)
        )
        affinity = query.transpose(1, 2) @ key.permute(0, 2, 3, 1) / query.shape[3] ** 0.5
        mixed = ((affinity + mask).softmax(3) @ value.transpose(1, 2)).transpose(1, 2).flatten(2)
        states = self.merge_norm(states + self.dropout(self.merge(mixed)))
        widened = functional.gelu(self.widen(states))
        result: Tensor = self.narrow_norm(states + self.dropout(self.narrow(widened)))
        return result


class SpoilerNetwork(nn.Module):
    """A BERT encoder under attention pooling: the logit is the attention-weighted sum of votes."""

    def __init__(self, encoder: BertModel, window: int) -> None:
        super().__init__()
        embeddings, heads = encoder.embeddings, encoder.config.num_attention_heads
        self.words = embeddings.word_embeddings
        self.positions = nn.Parameter(
            embeddings.position_embeddings.weight.detach()[:window]
            + embeddings.token_type_embeddings.weight.detach()[0]
        )
        self.norm = embeddings.LayerNorm
        self.layers = nn.ModuleList(EncoderLayer(layer, heads) for layer in encoder.encoder.layer)
        self.head = nn.Linear(encoder.config.hidden_size, 2)
        self.dropout = nn.Dropout(0.1)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        mask = (tokens == 0).float() * MASKED
        positions = functional.embedding(torch.arange(tokens.shape[1]), self.positions)
        states = self.dropout(self.norm(self.words(tokens) + positions))
        for layer in self.layers:
            states = layer(states, mask[:, None, None])
        salience, votes = self.head(self.dropout(states)).float().unbind(2)
        attention = (salience + mask).softmax(1)
        return (attention * votes).sum(1), attention
