"""ONNX Runtime sessions. None serves before it has reproduced the bundle's reference outputs."""

import contextlib
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from model_store import encoders
from model_store.bundle import Bundle
from model_store.manifest import ENCODER, WEIGHTS, Target
from scorers.errors import DeviceError, MissingExtraError
from scorers.options import Device
from scorers.runtime.batching import Budget
from scorers.runtime.tokenizers.tokens import Floats, Ints

try:
    import onnxruntime as ort
except ModuleNotFoundError as missing:
    raise MissingExtraError("cpu", missing) from missing

CPU = "CPUExecutionProvider"
TOKEN_INPUTS = {"tokens", "sentences"}
"""These have a value for each token. `sentences` numbers the sentences of a row from 1."""
OUTPUTS = ["features", "attention"]
SMALL_MODEL_BYTES = 8_000_000
"""Below this, waking more threads or a GPU costs more than it saves."""
TOKENS_PER_THREAD = 384
"""So many tokens' states stay in a core's cache."""
SMALL_MODEL_BUDGET = Budget(tokens=2048, padding=128)
"""Per-call overhead dominates a small model, so it gets larger batches."""

Feed = dict[str, Ints]
"""`tokens`, and whatever else the graph reads beside them."""
Outputs = tuple[Floats, Floats]
"""Features and attention."""


def is_small(bundle: Bundle) -> bool:
    stored = (bundle.folder / WEIGHTS).stat().st_size
    return stored < SMALL_MODEL_BYTES and not bundle.manifest.encoder


def _options(threads: int) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 3
    return options


class SmallSession:
    """Runs a graph that is too small for a GPU or a second thread."""

    def __init__(self, path: Path) -> None:
        self._session = ort.InferenceSession(path, _options(1), providers=[CPU])

    def run(self, **inputs: Floats | Ints) -> list[Floats]:
        return self._session.run(None, inputs)


class Session:
    """Runs each batch in its own shape."""

    def __init__(
        self,
        bundle: Bundle,
        target: Target,
        device: str = Device.CPU,
        threads: int | None = None,
        budget: Budget | None = None,
    ) -> None:
        self.device = device
        self._manifest = bundle.manifest
        graph, small = bundle.manifest.graphs[target], is_small(bundle)
        self._tolerance = graph.tolerance
        threads = 1 if small else threads or usable_cores()
        self.budget = budget or (
            SMALL_MODEL_BUDGET if small else Budget(TOKENS_PER_THREAD * threads, 32)
        )
        options = _options(threads)
        if bundle.manifest.encoder:
            encoder_weights = encoders.read(bundle.manifest.encoder, bundle.encoder_folder)
            files = [(bundle.folder / WEIGHTS).read_bytes(), encoder_weights]
            options.add_external_initializers_from_files_in_memory(
                [WEIGHTS, ENCODER], files, list(map(len, files))
            )
        providers = self._providers()
        self._session = ort.InferenceSession(
            bundle.folder / graph.file,
            options,
            list(providers.items()),
            enable_fallback=False,
        )
        if not providers.keys() <= set(self._session.get_providers()):
            raise DeviceError("ONNX Runtime could not load its libraries or found no GPU")
        self._inputs = {argument.name: argument.shape for argument in self._session.get_inputs()}
        self.metadata_fields = [name for name in self._inputs if name not in TOKEN_INPUTS]
        self.packs_sentences = "sentences" in self._inputs
        self.features: int = self._session.get_outputs()[0].shape[-1]

    def _providers(self) -> dict[str, dict[str, object]]:
        return {CPU: {}}

    def run(self, feed: Feed) -> Outputs:
        """Return the features of each row (or token, if it packs sentences), and the attention."""
        features, attention = self._session.run(OUTPUTS, feed)
        return features, attention

    def run_texts(self, feed: Feed) -> Outputs:
        """Run rows that each hold one text, whichever way the model reads."""
        if not self.packs_sentences:
            return self.run(feed)
        features, attention = self.run(feed | {"sentences": np.sign(feed["tokens"])})
        return features[:, 0], attention

    def _shapes(self) -> list[tuple[int, int]]:
        return [(len(self._manifest.references), self._manifest.window)]

    def check(self) -> None:
        """Run the references in every shape, which also warms the session."""
        self._check_from(0)

    def _check_from(self, first: int) -> None:
        for rows, width in self._shapes():
            fitting = [each for each in self._manifest.references if len(each.tokens) <= width]
            if not fitting:
                raise DeviceError(f"the bundle has no reference input of {width} tokens or fewer")
            chosen = [fitting[(first + row) % len(fitting)] for row in range(rows)]
            tokens = np.zeros((rows, width), np.int64)
            attention = np.zeros((rows, width))
            for row, reference in enumerate(chosen):
                tokens[row, : len(reference.tokens)] = reference.tokens
                attention[row, : len(reference.tokens)] = reference.attention
            metadata = {
                n: np.array([each.metadata[n] for each in chosen]) for n in self.metadata_fields
            }
            expected = np.column_stack([[each.features for each in chosen], attention])
            found = self.run_texts(metadata | {"tokens": tokens})
            error = np.abs(np.column_stack(found) - expected).max()
            if not error <= self._tolerance:
                raise DeviceError(
                    f"{self.device} computes the {self._manifest.kind} model wrongly: an output "
                    f"is {error:.3g} from its reference, and {self._tolerance} is allowed"
                )


def usable_cores() -> int:
    """ONNX Runtime would count the host's cores, whatever the container may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores or 1, math.ceil(int(quota) / int(period)))
    return cores or 1
