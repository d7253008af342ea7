"""From a trained network to a bundle, through checks that ONNX agrees with torch."""

import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import torch
from onnx import ModelProto
from torch import nn

from model_store import encoders
from model_store.bundle import Bundle
from model_store.manifest import PARAMETERS, TOKENIZER, Gate, Graph, Manifest, Reference, Target
from scorers.errors import TrainingError
from scorers.runtime.batching import Pieces
from scorers.runtime.model import calibrated
from scorers.runtime.session import OUTPUTS, TOKEN_INPUTS, Feed, Session
from scorers.runtime.tokenizers.tokens import Floats
from scorers.training.examples import WINDOW, Examples, WindowExamples
from scorers.training.export.graphs import derive_graphs, derive_small_graph, strip_provenance
from scorers.training.export.parameters import describe, with_gate
from scorers.training.pretrained import Pretrained

log = logging.getLogger("feedscore")
# The exporter warns of each optional library that is absent.
logging.getLogger("torch.onnx").setLevel(logging.ERROR)

CONTEXT = "context.onnx"
EXPORT_TOLERANCE = 1e-3
"""Between torch and ONNX while both are fp32."""
ROUNDING_TOLERANCE = 0.01
"""The most distance between torch and a graph on 8-bit weights."""
SAMPLED_BATCHES = 24
SAMPLED_TOKENS = 512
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

Distance = Callable[[Floats, Floats], float]


@contextmanager
def exported(
    network: nn.Module,
    context: nn.Module | None,
    manifest: Manifest,
    pretrained: Pretrained,
    dev: Examples,
    distance: Distance | None = None,
) -> Iterator[Bundle]:
    """Yield a checked bundle in a temporary folder.

    By default, graphs are compared by their scores.
    """
    distance = distance or partial(_score_distance, manifest)
    feeds = _sampled_feeds(dev)
    # Among the samples, or the 8-bit ranges might not reach as far as they do.
    feeds += (reference_feeds := _reference_feeds(pretrained, dev))
    by_torch = [in_torch(network, feed) for feed in feeds]
    example = {name: array[[0, 0, 0]] for name, array in reference_feeds[2].items()}
    model = to_onnx(network, example, OUTPUTS)
    check_export(model, feeds, by_torch)
    encoder = encoders.read(manifest.encoder, None) if manifest.encoder else None
    files = derive_graphs(model, feeds, encoder) | {TOKENIZER: pretrained.tokenizer_json}
    if manifest.sentence_tokens and (described := describe(network, model, pretrained.config)):
        files[PARAMETERS] = described
    if context:
        files[CONTEXT] = _context_graph(context, np.concatenate([each[0] for each in by_torch]))
    graphs = {
        target: Graph(file=f"{target}.onnx", tolerance=tolerance)
        for target, tolerance in REFERENCE_TOLERANCE.items()
    }
    manifest = manifest.model_copy(update={"graphs": graphs, "context": context and CONTEXT})

    with tempfile.TemporaryDirectory() as scratch:
        draft = Bundle.write(Path(scratch, "draft"), manifest, files)
        expected = _real_rows([features for features, _ in by_torch], feeds)
        found = {target: _features(Session(draft, target), feeds) for target in graphs}
        errors = {target: distance(found[target], expected) for target in graphs}
        if errors["cpu"] <= ROUNDING_TOLERANCE:
            # Another CPU rounds activations differently, by as much as this one does on any input.
            worst = float(np.abs(found["cpu"] - found["portable"]).max())
            graphs["cpu"] = Graph(file="cpu.onnx", tolerance=round(0.01 + worst, 2))
        else:
            log.info("8-bit arithmetic is too coarse for this network: the CPU will run it in fp32")
            graphs["cpu"] = graphs["portable"]
            del files["cpu.onnx"], errors["cpu"]
        for target, error in errors.items():
            if not error <= ROUNDING_TOLERANCE:
                raise TrainingError(
                    f"the {target} graph is {error:.3g} from torch; {ROUNDING_TOLERANCE} is allowed"
                )
        references = list(
            map(partial(_reference, Session(draft, "portable")), REFERENCE_TEXTS, reference_feeds)
        )
        final = manifest.model_copy(update={"graphs": graphs, "references": references})
        yield Bundle.write(Path(scratch, "bundle"), final, files)


def gate_files(
    network: nn.Module, gate: Gate, dev: Examples, description: bytes | None
) -> dict[str, bytes]:
    """Return the gate's graph, and the bundle's `description` of its parameters with the gate's."""
    feeds = _sampled_feeds(dev)
    model = to_onnx(network, {"tokens": feeds[-1]["tokens"][[0, 0, 0]]}, OUTPUTS)
    check_export(model, feeds, [in_torch(network, feed) for feed in feeds])
    described = {PARAMETERS: with_gate(description, network, model)} if description else {}
    return {gate.file: derive_small_graph(model, feeds)} | described


def _sampled_feeds(dev: Examples) -> list[Feed]:
    batches = dev.in_order()
    sampled = batches[:: -(-len(batches) // SAMPLED_BATCHES)]
    return [dev.feed(b[: max(SAMPLED_TOKENS // dev.lengths[b[-1]], 2)]) for b in sampled]


def to_onnx(network: nn.Module, example: Mapping[str, Any], outputs: list[str]) -> ModelProto:
    rows, width = torch.export.Dim("rows"), torch.export.Dim("width")
    shapes = {name: {0: rows, 1: width} if name in TOKEN_INPUTS else {0: rows} for name in example}
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            kwargs={name: torch.from_numpy(array) for name, array in example.items()},
            input_names=list(example),
            output_names=outputs,
            dynamic_shapes=shapes,
            opset_version=20,
            verbose=False,
        )
    assert program is not None
    model: ModelProto = program.model_proto
    strip_provenance(model)
    return model


@torch.no_grad()
def in_torch(network: nn.Module, feed: Mapping[str, Any]) -> list[Floats]:
    outputs = network(**{name: torch.from_numpy(array) for name, array in feed.items()})
    return [output.numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]


def check_export(model: ModelProto, feeds: list[Any], expected: list[list[Floats]]) -> None:
    session = ort.InferenceSession(model.SerializeToString())
    for feed, outputs in zip(feeds, expected, strict=True):
        pairs = zip(session.run(None, feed), outputs, strict=True)
        error = np.max([np.abs(ours - theirs).max() for ours, theirs in pairs])
        if not error <= EXPORT_TOLERANCE:
            raise TrainingError(f"ONNX disagrees with torch by {error:.3g} (> {EXPORT_TOLERANCE})")


def _context_graph(context: nn.Module, features: Floats) -> bytes:
    feeds = [{"features": np.resize(features, (n, features.shape[1]))} for n in (1, 2, 40, 7)]
    return checked_graph(context, feeds, ["logit"])


def checked_graph(network: nn.Module, feeds: list[Any], outputs: list[str]) -> bytes:
    """Export in fp32, with the weights inside. The graph is traced on the last feed."""
    model = to_onnx(network, feeds[-1], outputs)
    check_export(model, feeds, [in_torch(network, feed) for feed in feeds])
    return model.SerializeToString()


def _features(session: Session, feeds: list[Feed]) -> Floats:
    return _real_rows([session.run(feed)[0] for feed in feeds], feeds)


def _real_rows(outputs: list[Floats], feeds: list[Feed]) -> Floats:
    """Join the batches' features, less the padding where each token has its own."""
    pairs = zip(outputs, feeds, strict=True)
    return np.concatenate(
        [each[feed["tokens"] != 0] if each.ndim == 3 else each for each, feed in pairs]
    )


def _score_distance(manifest: Manifest, features: Floats, expected: Floats) -> float:
    ours, theirs = (calibrated(each[:, 0], manifest.calibration) for each in (features, expected))
    return float(np.abs(ours - theirs).mean())


def _reference_feeds(pretrained: Pretrained, dev: Examples) -> list[Feed]:
    pieces, feeds = Pieces(pretrained.tokenizer, REFERENCE_TEXTS, WINDOW), []
    for index, piece in enumerate(pieces.first_of_text):
        row = index * len(dev.table) // len(REFERENCE_TEXTS)
        # The first stands for an unknown community, item or user.
        metadata = {field: values[[row]] * (index > 0) for field, values in dev.metadata.items()}
        feeds.append({"tokens": (tokens := pieces.rows(np.array([piece]))[0])} | metadata)
        if isinstance(dev, WindowExamples):
            feeds[-1]["sentences"] = np.ones_like(tokens)
    return feeds


def _reference(portable: Session, text: str, feed: Feed) -> Reference:
    features, attention = portable.run_texts(feed)
    return Reference(
        text=text,
        tokens=feed["tokens"][0].tolist(),
        metadata={field: feed[field][0].tolist() for field in portable.metadata_fields},
        features=features[0].astype(float).round(5).tolist(),
        attention=attention[0].astype(float).round(5).tolist(),
    )
