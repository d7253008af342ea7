"""The tiny network that decides which windows of a review the encoder reads."""

from torch import Tensor, nn

from scorers.training.networks.layers import Network, padding_mask, pooled, windows


class GateNetwork(Network):
    """Word vectors, two residual convolutions and attention pooling, on one sentence alone."""

    WIDTH, KERNEL = 64, 3

    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary, self.WIDTH)
        nn.init.normal_(self.words.weight, std=0.1)
        self.convolutions = nn.ModuleList(
            nn.Linear(self.KERNEL * self.WIDTH, self.WIDTH) for _ in range(2)
        )
        self.salience, self.head = nn.Linear(self.WIDTH, 1), nn.Linear(self.WIDTH, 2)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        states, real = self.words(tokens), tokens.sign().float().unsqueeze(2)
        for convolution in self.convolutions:
            states = states + convolution(windows(states * real, self.KERNEL)).relu()
        attention = (self.salience(states).squeeze(2) + padding_mask(tokens)).softmax(1)
        return self.head(pooled(attention, states)), attention
