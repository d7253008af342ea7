"""The recurrent spoiler networks of Bao et al. 2021 and Wan et al. 2019."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from scorers.runtime.tokenizers.tokens import Ints
from scorers.training.networks.layers import (
    BothWays,
    Network,
    ProjectedWords,
    evenly,
    padding_mask,
    pooled,
    zeros,
)


class BaoLstm(Network):
    """Two LSTM layers over the item's title and then the sentence, on the commonest tokens."""

    WORDS, UNITS = 8000, 32
    ranks: Tensor

    def __init__(self, vocabulary: int, seen: Ints) -> None:
        super().__init__()
        commonest = np.argsort(-np.bincount(seen, minlength=vocabulary), kind="stable")
        ranks = np.zeros(vocabulary, np.int64)
        ranks[commonest[: self.WORDS]] = np.arange(1, min(self.WORDS, vocabulary) + 1)
        self.register_buffer("ranks", torch.from_numpy(ranks))
        self.words = nn.Embedding(self.WORDS + 1, self.UNITS)
        nn.init.normal_(self.words.weight, std=0.1)
        self.lower = nn.LSTM(self.UNITS, self.UNITS, batch_first=True)
        self.upper = nn.LSTM(self.UNITS, self.UNITS, batch_first=True)
        self.head = nn.Linear(self.UNITS, 1)
        self.dropout = nn.Dropout(0.4)

    def forward(self, tokens: Tensor, item_title: Tensor) -> tuple[Tensor, Tensor]:
        words = self.words(self.ranks[torch.cat([item_title, tokens], 1)])
        states = self.upper(self.dropout(self.lower(self.dropout(words))[0]))[0]
        last = (tokens != 0).long().sum(1) + item_title.shape[1] - 1
        final = states.gather(1, last[:, None, None].expand(-1, 1, self.UNITS)).squeeze(1)
        return self.head(self.dropout(final)), evenly(tokens)


class DfIif(nn.Module):
    """How particular a token is to an item: the share of the item's reviews that hold it, times
    the log inverse share of items that do. Kept in a hashed table, since most pairs never occur.
    """

    MAX_CELLS = 2**24 - 3
    values: Tensor

    def __init__(self, vocabulary: int, tokens: Ints, items: Ints, documents: Ints) -> None:
        """The three arrays have an element for each token in the training text."""
        super().__init__()
        seen = pd.DataFrame({"token": tokens, "item": items, "document": documents})
        seen = seen[seen.item != 0].drop_duplicates()
        pairs = seen.groupby(["item", "token"], as_index=False).size()
        reviews = seen.groupby("item").document.nunique()
        items_with_token = pairs.groupby("token").item.transform("size")
        weights = pairs["size"] / pairs.item.map(reviews) * np.log(len(reviews) / items_with_token)
        self.vocabulary, self.cells = vocabulary, min(16 * len(pairs) + 1, self.MAX_CELLS)
        values = np.zeros(self.cells, np.float32)
        values[(pairs.item * vocabulary + pairs.token).to_numpy() % self.cells] = weights
        self.register_buffer("values", torch.from_numpy(values))

    def forward(self, tokens: Tensor, item: Tensor) -> Tensor:
        item = item.unsqueeze(1)
        return self.values[(item * self.vocabulary + tokens) % self.cells] * (item != 0).float()


class SpoilerNet(Network):
    """Its word encoder, word attention and biases. `ReviewGru` is its sentence encoder."""

    WIDTH, UNITS = 64, 50

    def __init__(self, vectors: Tensor, specificity: DfIif, items: int, users: int) -> None:
        super().__init__()
        self.words, self.specificity = ProjectedWords(vectors, self.WIDTH), specificity
        self.encoder = BothWays(nn.GRU, self.WIDTH + 1, self.UNITS)
        self.salience = nn.Sequential(
            nn.Linear(2 * self.UNITS, self.UNITS), nn.Tanh(), nn.Linear(self.UNITS, 1, bias=False)
        )
        self.head = nn.Linear(2 * self.UNITS, 1)
        self.item_bias, self.user_bias = zeros(items, 1), zeros(users, 1)
        self.dropout = nn.Dropout(0.5)

    def forward(self, tokens: Tensor, item_id: Tensor, user_id: Tensor) -> tuple[Tensor, Tensor]:
        words = torch.cat([self.words(tokens), self.specificity(tokens, item_id).unsqueeze(2)], 2)
        states = self.encoder(words, tokens)
        attention = (self.salience(states).squeeze(2) + padding_mask(tokens)).softmax(1)
        summary = pooled(attention, states)
        logit = self.head(self.dropout(summary)) + self.item_bias(item_id) + self.user_bias(user_id)
        return torch.cat([logit, summary], 1), attention
