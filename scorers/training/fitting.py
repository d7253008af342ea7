"""The training loop that every network shares."""

import copy
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor, nn

from scorers.batching import Budget, Pieces, plan_batches
from scorers.tokens import Floats, Ints, WordTokenizer

log = logging.getLogger("feedscore")

WINDOW = 128
BATCHES_SORTED_TOGETHER = 50


class Examples:
    """Texts, prepared exactly as they are for serving."""

    def __init__(
        self, tokenizer: WordTokenizer, texts: list[str], communities: Ints | None = None
    ) -> None:
        self.texts, self.communities = texts, communities
        self.pieces = Pieces(tokenizer, texts, WINDOW)

    def feed(self, batch: Ints) -> dict[str, Ints]:
        tokens = {"tokens": self.pieces.rows(batch)[0]}
        if self.communities is None:
            return tokens
        return tokens | {"community": self.communities[self.pieces.text[batch]]}

    def tensors(self, batch: Ints) -> dict[str, Tensor]:
        return {name: torch.from_numpy(array) for name, array in self.feed(batch).items()}

    def in_order(self) -> list[Ints]:
        return plan_batches(self.pieces.lengths, Budget(tokens=2048, padding=256))

    def shuffled(self, size: int, random: np.random.Generator) -> Iterator[Ints]:
        """Random batches of rows of like length."""
        order = random.permutation(len(self.pieces.lengths))
        batches = []
        for start in range(0, len(order), size * BATCHES_SORTED_TOGETHER):
            pool = order[start : start + size * BATCHES_SORTED_TOGETHER]
            pool = pool[np.argsort(self.pieces.lengths[pool], kind="stable")]
            batches += np.array_split(pool, -(-len(pool) // size))
        return (batches[index] for index in random.permutation(len(batches)))


@torch.no_grad()
def logits(network: nn.Module, examples: Examples) -> Floats:
    """One for each text, in fp32."""
    network.eval()
    result = np.empty(len(examples.pieces.lengths), np.float32)
    for batch in examples.in_order():
        result[batch] = network(**examples.tensors(batch))[0].numpy()
    return np.maximum.reduceat(result, examples.pieces.first_of_text)


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    learning_rate: float
    seed: int


def fit(
    network: nn.Module,
    examples: Examples,
    schedule: Schedule,
    loss: Callable[[dict[str, Tensor], Ints], Tensor],
    dev_quality: Callable[[], float],
) -> None:
    """Leave `network` as it was after the epoch that did best on dev data.

    `loss` takes a batch's inputs and the index of each row's text.
    """
    random = np.random.default_rng(schedule.seed)
    epochs = [list(examples.shuffled(schedule.batch_size, random)) for _ in range(schedule.epochs)]
    steps = sum(map(len, epochs))
    trained = [weight for weight in network.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(trained, schedule.learning_rate, fused=True)
    warm_then_decay = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (0.06 * steps), 1 - step / steps)
    )
    best, best_state = -np.inf, network.state_dict()
    for epoch, batches in enumerate(epochs, 1):
        network.train()
        for batch in track(batches, f"epoch {epoch}/{len(epochs)}", console=Console(stderr=True)):
            optimiser.zero_grad()
            loss(examples.tensors(batch), examples.pieces.text[batch]).backward()
            nn.utils.clip_grad_norm_(trained, 1.0)
            optimiser.step()
            warm_then_decay.step()
        quality = dev_quality()
        log.info("epoch %d: %.4f on dev data", epoch, quality)
        if quality > best:
            best, best_state = quality, copy.deepcopy(network.state_dict())
    network.load_state_dict(best_state)
    network.eval()
