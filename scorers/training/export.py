"""From a trained network to a published bundle, through checks that ONNX agrees with torch."""

import logging
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime as ort
import torch
from onnx import ModelProto
from torch import nn

from model_store import bundle
from model_store.bundle import Bundle
from model_store.manifest import Graph, Manifest, Reference, Target
from scorers.errors import TrainingError
from scorers.model import Model, calibrated
from scorers.sessions import OUTPUTS, Session
from scorers.tokens import Floats, Ints
from scorers.training import fitting
from scorers.training.fitting import Examples
from scorers.training.graphs import derive_graphs
from scorers.training.pretrained import Pretrained

log = logging.getLogger("feedscore")
# The exporter warns of each optional library that is absent.
logging.getLogger("torch.onnx").setLevel(logging.ERROR)

EXPORT_TOLERANCE = 1e-3
"""Between torch and ONNX while both are fp32."""
ROUNDING_TOLERANCE = 0.01
"""Mean difference in score between torch and a graph on 8-bit weights."""
SAMPLED_BATCHES = 24
REFERENCE_TOLERANCE: dict[Target, float] = {"portable": 0.01, "cpu": 0.01, "cuda": 0.1}
REFERENCE_TEXTS = [
    "Thanks!",
    "She dies in the final chapter.",
    "A slow start, but worth it.",
    "City council votes to rename its only bridge after a stubborn goose",
    "Show us: a 3.5 kB database that survives power cuts (2026)",
    "It turns out that the detective's brother poisoned the wine, and he is shot while fleeing.",
    "The café's naïve décor aside, I would read anything that this author writes. " * 3,
]


def export(
    network: nn.Module,
    manifest: Manifest,
    pretrained: Pretrained,
    dev: Examples,
    test: Examples,
    measure: Callable[[np.ndarray], dict[str, float]],
    store: Path,
) -> Bundle:
    """`measure` turns scores on `test` into metrics; they are recorded for torch and as served."""
    batches = dev.in_order()
    sampled = batches[:: -(-len(batches) // SAMPLED_BATCHES)]
    feeds = [dev.feed(batch) for batch in sampled]
    exported = to_onnx(network, list(feeds[0]))
    check_export(network, exported, feeds)
    files = derive_graphs(exported, feeds) | {bundle.TOKENIZER: pretrained.tokenizer_json}
    graphs = {
        target: Graph(file=f"{target}.onnx", tolerance=tolerance)
        for target, tolerance in REFERENCE_TOLERANCE.items()
    }
    manifest = manifest.model_copy(update={"graphs": graphs})

    with tempfile.TemporaryDirectory() as scratch:
        staged = bundle.write(Path(scratch, "bundle"), manifest, files)
        sessions = {target: Session(staged, target) for target in graphs}
        for target, session in sessions.items():
            check_rounding(network, session, feeds, manifest, target)
        references = _references(sessions["portable"], pretrained, manifest)
        tolerance = integer_tolerance(sessions["cpu"], sessions["portable"], feeds)
        graphs["cpu"] = Graph(file="cpu.onnx", tolerance=tolerance)
        served = Model(staged, sessions["cpu"]).predict(test.texts, test.communities).scores
    metrics = {
        "test, torch fp32": measure(
            calibrated(fitting.logits(network, test), manifest.calibration)
        ),
        "test, as served on the CPU": measure(np.array(served)),
    }
    found = {"graphs": graphs, "references": references, "metrics": manifest.metrics | metrics}
    return bundle.publish(store, manifest.model_copy(update=found), files)


def to_onnx(network: nn.Module, inputs: list[str]) -> ModelProto:
    rows, width = torch.export.Dim("rows"), torch.export.Dim("width")
    example = {"tokens": torch.ones(3, 7).long(), "community": torch.zeros(3).long()}
    shapes = {"tokens": {0: rows, 1: width}, "community": {0: rows}}
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            tuple(example[name] for name in inputs),
            input_names=inputs,
            output_names=OUTPUTS,
            dynamic_shapes=[shapes[name] for name in inputs],
            opset_version=20,
            verbose=False,
        )
    assert program is not None
    return program.model_proto


@torch.no_grad()
def _in_torch(network: nn.Module, feed: dict[str, Ints]) -> list[np.ndarray]:
    outputs = network(**{name: torch.from_numpy(array) for name, array in feed.items()})
    return [output.numpy() for output in outputs]


def check_export(network: nn.Module, exported: ModelProto, feeds: list[dict[str, Ints]]) -> None:
    session = ort.InferenceSession(exported.SerializeToString())
    for feed in feeds:
        in_onnx = np.column_stack(session.run(OUTPUTS, feed))
        error = np.abs(in_onnx - np.column_stack(_in_torch(network, feed))).max()
        if not error <= EXPORT_TOLERANCE:
            raise TrainingError(f"ONNX disagrees with torch by {error:.3g} (> {EXPORT_TOLERANCE})")


def check_rounding(
    network: nn.Module,
    session: Session,
    feeds: list[dict[str, Ints]],
    manifest: Manifest,
    target: Target,
) -> None:
    errors = [
        calibrated(_logits(session, feed), manifest.calibration)
        - calibrated(_in_torch(network, feed)[0], manifest.calibration)
        for feed in feeds
    ]
    error = np.abs(np.concatenate(errors)).mean()
    log.info("%s graph: scores differ from torch by %.4f on average", target, error)
    if not error <= ROUNDING_TOLERANCE:
        raise TrainingError(
            f"the {target} graph disagrees with torch by {error:.3g} (> {ROUNDING_TOLERANCE})"
        )


def _logits(session: Session, feed: dict[str, Ints]) -> Floats:
    return session.run(feed["tokens"], feed.get("community", np.zeros(0, np.int64)))[0]


def _references(portable: Session, pretrained: Pretrained, manifest: Manifest) -> list[Reference]:
    references = []
    for index, text in enumerate(REFERENCE_TEXTS):
        tokens = Examples(pretrained.tokenizer, [text]).feed(np.array([0]))["tokens"]
        community = index % (len(manifest.communities) + 1)
        logit, attention = portable.run(tokens, np.array([community]))
        references.append(
            Reference(
                text=text,
                tokens=tokens[0].tolist(),
                community=community,
                logit=round(float(logit[0]), 5),
                attention=attention[0].astype(float).round(5).tolist(),
            )
        )
    return references


def integer_tolerance(cpu: Session, portable: Session, feeds: list[dict[str, Ints]]) -> float:
    """Another CPU rounds activations differently, by as much as this one does on any input."""
    worst = max(np.abs(_logits(cpu, feed) - _logits(portable, feed)).max() for feed in feeds)
    return round(REFERENCE_TOLERANCE["cpu"] + float(worst), 2)
