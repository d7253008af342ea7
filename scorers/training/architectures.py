"""The architectures that read one text at a time, and how each is best trained."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor, nn

from scorers.options import Kind
from scorers.training.examples import WINDOW, Examples
from scorers.training.loop import Schedule
from scorers.training.losses import CrossEntropy, Loss, MarginRanking, SourceBiased
from scorers.training.networks import contexts, sentences, titles
from scorers.training.networks.encoders import EncoderNetwork
from scorers.training.networks.layers import Network
from scorers.training.pretrained import Pretrained


@dataclass(frozen=True)
class NetworkInputs:
    """What a network is built from."""

    pretrained: Pretrained
    examples: Examples
    sizes: dict[str, int]
    """How many numbers each side field takes."""


@dataclass(frozen=True)
class Context:
    build: Callable[[Tensor], nn.Module]
    schedule: Schedule
    split: str
    """The rows that it learns from."""


@dataclass(frozen=True)
class Architecture:
    build: Callable[[NetworkInputs], Network]
    schedule: Schedule
    objective: type[Loss]
    metadata: list[str] = field(default_factory=list)
    context: Context | None = None


def _for_titles(
    network: Callable[..., Network], schedule: Schedule, objective: type[Loss], **options: int
) -> Architecture:
    def build(inputs: NetworkInputs) -> Network:
        return network(inputs.pretrained.vectors, inputs.sizes["community"], **options)

    return Architecture(build, schedule, objective, ["community"])


def _encoder(inputs: NetworkInputs) -> Network:
    return EncoderNetwork(inputs.pretrained, WINDOW, inputs.sizes.get("community", 1))


def _bao(inputs: NetworkInputs) -> Network:
    seen = np.append(inputs.examples.metadata["item_title"], inputs.examples.pieces.tokens.ids)
    return sentences.BaoLstm(len(inputs.pretrained.vectors), seen.astype(np.int64))


def _spoilernet(inputs: NetworkInputs) -> Network:
    vectors, examples, sizes = inputs.pretrained.vectors, inputs.examples, inputs.sizes
    tokens = examples.pieces.tokens
    row = np.repeat(np.arange(len(examples.table)), np.diff(tokens.bounds))
    items, documents = examples.metadata["item_id"][row], examples.table.document.to_numpy()[row]
    specificity = sentences.DfIif(len(vectors), tokens.ids.astype(np.int64), items, documents)
    return sentences.SpoilerNet(vectors, specificity, sizes["item_id"], sizes["user_id"])


STUDY = Schedule(epochs=4, batch_size=256, learning_rate=2e-3)
FINE_TUNING = Schedule(epochs=2, batch_size=32, learning_rate=8e-5)
# The encoder has learnt the training rows so well that their neighbours would seem to add nothing.
NEIGHBOURS = Context(contexts.Neighbours, Schedule(8, 32, 0.01), "dev")

ARCHITECTURES = {
    Kind.POSTS: {
        "feedscore": _for_titles(titles.TitleNetwork, Schedule(6, 256, 2e-3), CrossEntropy),
        "encoder": Architecture(_encoder, Schedule(1, 64, 1e-4), CrossEntropy, ["community"]),
        "weissburg": _for_titles(titles.StudyAttention, STUDY, MarginRanking, kernel=5),
        "weissburg-no-conv": _for_titles(titles.StudyAttention, STUDY, MarginRanking, kernel=1),
        "logistic": _for_titles(titles.OneHotLogistic, Schedule(4, 256, 3e-3), CrossEntropy),
        "mlp": _for_titles(titles.MeanWordsMlp, STUDY, MarginRanking),
        "bilstm": _for_titles(titles.BiLstm, STUDY, MarginRanking),
    },
    Kind.REVIEWS: {
        "neighbours": Architecture(_encoder, FINE_TUNING, SourceBiased, context=NEIGHBOURS),
        "encoder": Architecture(_encoder, FINE_TUNING, SourceBiased),
        "bao": Architecture(_bao, Schedule(5, 64, 3e-3), SourceBiased, ["item_title"]),
        "spoilernet": Architecture(
            _spoilernet,
            Schedule(4, 64, 1e-3),
            SourceBiased,
            ["item_id", "user_id"],
            Context(contexts.ReviewGru, Schedule(3, 16, 1e-3), "train"),
        ),
    },
}
