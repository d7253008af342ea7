"""Recover a network's torch parameters from a bundle, so that training can continue from it."""

from typing import Any

import numpy as np
import onnx
import orjson
import torch
from onnx import ModelProto, numpy_helper
from torch import Tensor, nn

from model_store.bundle import Bundle
from model_store.manifest import PARAMETERS, Gate
from scorers.errors import TrainingError


def describe(network: nn.Module, model: ModelProto, config: dict[str, Any]) -> bytes | None:
    """Return `None` if the exporter has folded a parameter into something else."""
    places = _places(network, model)
    return orjson.dumps({"config": config, "places": places}) if places else None


def with_gate(description: bytes, gate: nn.Module, model: ModelProto) -> bytes:
    return orjson.dumps(orjson.loads(description) | {"gate": _places(gate, model)})


def _places(network: nn.Module, model: ModelProto) -> dict[str, tuple[str, bool] | None] | None:
    """Match parameters to the exporter's initialisers by value, since it renames them."""
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    places = {}
    for name, parameter in network.named_parameters():
        value = parameter.detach().numpy()
        matches = (
            (initialiser, transposed)
            for initialiser, array in stored.items()
            for transposed in (False, True)
            if np.array_equal(array, value.T if transposed else value)
        )
        places[name] = next(matches, None)
        # The exporter drops a bias of zeros.
        if places[name] is None and value.any():
            return None
    return places


def read_description(bundle: Bundle) -> dict[str, Any]:
    if PARAMETERS not in bundle.manifest.files:
        raise TrainingError(
            f"cannot continue from {bundle.manifest.reference}: only a reviews model that reads "
            "windows of sentences allows that; give it as a --teacher"
        )
    return orjson.loads((bundle.folder / PARAMETERS).read_bytes())


@torch.no_grad()
def restore(network: nn.Module, bundle: Bundle, gate: Gate | None = None) -> None:
    """Restore the encoder, or else the bundle's `gate`."""
    graph = onnx.load(bundle.folder / (gate or bundle.manifest.graphs["portable"]).file).graph
    stored = {each.name: torch.tensor(numpy_helper.to_array(each)) for each in graph.initializer}

    def value(name: str, transposed: bool) -> Tensor:
        if name not in stored:
            stored[name] = (
                stored[f"{name}.int8"] * stored[f"{name}.scale"] / stored[f"{name}.balance"]
            )
        return stored[name].T if transposed else stored[name]

    places = read_description(bundle)["gate" if gate else "places"]
    for name, parameter in network.named_parameters():
        parameter.copy_(value(*places[name]) if places[name] else torch.zeros(()))
