"""Train the gate, and choose how much of the reading it may spare the encoder."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file
from scipy.special import logit
from torch import Tensor

from model_store.bundle import Bundle
from model_store.manifest import Gate, Manifest
from scorers.runtime.model import calibrated
from scorers.runtime.tokenizers.tokens import Floats, Ints
from scorers.training import loop
from scorers.training.examples import LABELS, Examples, WindowExamples, run, with_full_stops
from scorers.training.export import parameters
from scorers.training.job import TrainingJob
from scorers.training.loop import Schedule
from scorers.training.losses import known_cross_entropy
from scorers.training.networks.gate import GateNetwork

log = logging.getLogger("feedscore")

FILE, PRETRAINED = "gate.onnx", "gate.safetensors"
FROM_SCRATCH = Schedule(epochs=3, batch_size=512, learning_rate=6e-3)
CONTINUING = replace(FROM_SCRATCH, learning_rate=1e-3)
MAX_MISSED = 0.01
"""Of the dev sentences that the encoder masks, the share that the gate may keep from it."""


def trained_gate(
    job: TrainingJob,
    start: Bundle | None,
    vocabulary: int,
    rows: pd.DataFrame | None,
    dev: WindowExamples,
) -> GateNetwork | None:
    """`rows` have the encoder's targets. Without them, only a gate that is trained will do."""
    network, schedule = GateNetwork(vocabulary), CONTINUING
    if start and start.manifest.gate:
        parameters.restore(network, start, start.manifest.gate)
    elif not start and (path := Path(job.base_model, PRETRAINED)).is_file():
        network.load_state_dict(load_file(path))
    elif rows is None:
        return None
    else:
        schedule = FROM_SCRATCH
    if rows is not None:
        _fit(network, schedule, alone(rows, dev), alone(dev.table, dev), job.seed)
    return network.for_serving()


def alone(rows: pd.DataFrame, like: Examples) -> Examples:
    """Prepare sentences as the gate reads them."""
    return Examples(with_full_stops(rows), like.pieces.tokenizer)


def _fit(
    network: GateNetwork, schedule: Schedule, training: Examples, dev: Examples, seed: int
) -> None:
    by_piece = training.table[LABELS].to_numpy(np.float32)[training.pieces.text]
    targets = torch.from_numpy(by_piece).to(loop.DEVICE)
    dev_targets = torch.tensor(dev.table[LABELS].to_numpy(np.float32))

    def loss(batch: Ints) -> Tensor:
        return known_cross_entropy(run(network, training.feed(batch))[0], targets[batch])

    def dev_quality() -> float:
        return -float(known_cross_entropy(torch.from_numpy(dev.features(network)), dev_targets))

    log.info("training the gate")
    size = max(min(schedule.batch_size, len(by_piece) // loop.MIN_STEPS), 1)
    random = np.random.default_rng(seed)
    epochs = [training.shuffled(size, random) for _ in range(schedule.epochs)]
    loop.fit(network, epochs, schedule.learning_rate, loss, dev_quality)


def chosen_gate(
    network: GateNetwork, dev: WindowExamples, encoder_features: Floats, manifest: Manifest
) -> Gate | None:
    """Return `None` if the dev data has too few masks to show what the gate would miss."""
    calibration, threshold = manifest.calibration, manifest.threshold or 0
    masked = calibrated(encoder_features[:, 0], calibration) >= threshold
    if masked.sum() < 1 / MAX_MISSED or calibration.slope <= 0:
        log.info("no gate, since only %d dev sentences are masked", masked.sum())
        return None
    logits = alone(dev.table, dev).features(network)[:, 0][dev.pieces.text]
    priorities = dev.windows.priorities(logits)
    window = np.searchsorted(dev.windows.first_pieces, dev.pieces.first_of_text, "right") - 1
    cutoff = np.quantile(priorities[window[masked]], MAX_MISSED, method="lower")
    # The gate's own scores must stay well short of a mask.
    highest = (logit(threshold / 2) - calibration.intercept) / calibration.slope
    cutoff = np.floor(100 * min(cutoff, highest - np.log(manifest.window))) / 100
    read = dev.windows.lengths[priorities >= cutoff].sum() / dev.windows.lengths.sum()
    log.info("the gate passes %.0f%% of the dev tokens to the encoder", 100 * read)
    return Gate(file=FILE, cutoff=round(float(cutoff), 2))
