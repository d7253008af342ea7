"""Small networks for a title in its community: ours, and those of Weissburg et al. 2022."""

from torch import Tensor, nn

from scorers.training.networks.layers import (
    BothWays,
    CommunityHead,
    Network,
    ProjectedWords,
    evenly,
    frozen_words,
    padding_mask,
    pooled,
    windows,
    zeros,
)

Outputs = tuple[Tensor, Tensor]


class TitleNetwork(Network):
    """Self-attention, then a convolution, over a title's words as its community sees them.

    The attention reported is the one that pools the words. Self-attention mostly rests on words
    such as "to" and "a", which tells a reader nothing.
    """

    def __init__(self, vectors: Tensor, communities: int, width: int = 64) -> None:
        super().__init__()
        self.words = ProjectedWords(vectors, width, free=True)
        self.community = zeros(communities, width)
        # Query and key projections multiply out to one matrix; the convolution projects values.
        self.affinity = nn.Linear(width, width)
        self.convolution = nn.Linear(3 * width, width)
        self.salience = nn.Linear(width, 1, bias=False)
        self.hidden = nn.Linear(width, width)
        self.head = CommunityHead(communities, width)
        self.dropout = nn.Dropout(0.15)

    def forward(self, tokens: Tensor, community: Tensor) -> Outputs:
        real, mask = (tokens != 0).float().unsqueeze(2), padding_mask(tokens)
        words = self.dropout(self.words(tokens) + self.community(community).unsqueeze(1))
        affinity = self.affinity(words) @ words.transpose(1, 2) / words.shape[2] ** 0.5
        mixed = (words + (affinity + mask.unsqueeze(1)).softmax(2) @ words) * real
        features = self.convolution(windows(mixed, 3)).relu()
        attention = (self.salience(words).squeeze(2) + mask).softmax(1)
        hidden = self.hidden(self.dropout(pooled(attention, features))).relu()
        return self.head(hidden, community), attention


class StudyAttention(Network):
    """Frozen vectors, self-attention, a convolution of 5 words (or of 1: none) and a dense head."""

    def __init__(self, vectors: Tensor, communities: int, kernel: int, width: int = 64) -> None:
        super().__init__()
        self.words, self.kernel = frozen_words(vectors), kernel
        self.project = nn.Linear(vectors.shape[1], 3 * width)
        self.convolution = nn.Linear(kernel * width, width)
        self.head = CommunityHead(communities, width)
        self.dropout = nn.Dropout(0.1)

    def forward(self, tokens: Tensor, community: Tensor) -> Outputs:
        query, key, value = self.dropout(self.project(self.words(tokens))).chunk(3, 2)
        affinity = query @ key.transpose(1, 2) / key.shape[2] ** 0.5
        attention = (affinity + padding_mask(tokens).unsqueeze(1)).softmax(2)
        mixed = (attention @ value) * (tokens != 0).float().unsqueeze(2)
        features = self.convolution(windows(mixed, self.kernel)).relu()
        even = evenly(tokens)
        return self.head(pooled(even, features), community), pooled(even, attention)


class OneHotLogistic(Network):
    """A weight for each token in each community. Its attention is each weight's share."""

    def __init__(self, vectors: Tensor, communities: int) -> None:
        super().__init__()
        self.weights = zeros(len(vectors), communities)

    def forward(self, tokens: Tensor, community: Tensor) -> Outputs:
        own = community[:, None, None].expand(-1, tokens.shape[1], 1)
        real = (tokens != 0).float()
        weights = self.weights(tokens).gather(2, own).squeeze(2) * real
        sizes = (weights.abs() + 1e-3) * real
        return weights.sum(1, keepdim=True), sizes / sizes.sum(1, keepdim=True)


class MeanWordsMlp(Network):
    def __init__(self, vectors: Tensor, communities: int, width: int = 128) -> None:
        super().__init__()
        self.words = frozen_words(vectors)
        self.hidden = nn.Sequential(nn.Linear(vectors.shape[1], width), nn.ReLU(), nn.Dropout(0.2))
        self.head = CommunityHead(communities, width)

    def forward(self, tokens: Tensor, community: Tensor) -> Outputs:
        even = evenly(tokens)
        return self.head(self.hidden(pooled(even, self.words(tokens))), community), even


class BiLstm(Network):
    def __init__(self, vectors: Tensor, communities: int, units: int = 32) -> None:
        super().__init__()
        self.words = frozen_words(vectors)
        self.encoder = BothWays(nn.LSTM, vectors.shape[1], units)
        self.head = CommunityHead(communities, 2 * units)

    def forward(self, tokens: Tensor, community: Tensor) -> Outputs:
        even = evenly(tokens)
        return self.head(pooled(even, self.encoder(self.words(tokens), tokens)), community), even
