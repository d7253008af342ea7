"""ONNX Runtime sessions. None serves before it has reproduced the bundle's reference outputs."""

import contextlib
import io
import logging
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from model_store.bundle import Bundle
from model_store.manifest import WEIGHTS, Target
from scorers import Device
from scorers.batching import Budget
from scorers.errors import DeviceError, MissingExtraError
from scorers.tokens import Floats, Ints

try:
    import onnxruntime as ort
except ModuleNotFoundError as missing:
    raise MissingExtraError("cpu", missing) from missing

log = logging.getLogger("feedscore")

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
OUTPUTS = ["features", "attention"]
SMALL_MODEL_BYTES = 8_000_000
"""Below this, waking more threads costs more than they save."""

Feed = dict[str, Ints]
"""`tokens`, and whatever else the graph reads beside them."""


def _options(threads: int) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 3
    return options


class ContextSession:
    """From the features of one review's sentences to their logits. Too small for a GPU."""

    def __init__(self, path: Path) -> None:
        self._session = ort.InferenceSession(path, _options(1), providers=[CPU])

    def run(self, features: Floats) -> Floats:
        if not len(features):
            return features[:, 0]
        return self._session.run(None, {"features": features})[0]


class Session:
    """Runs each batch in its own shape."""

    budget = Budget(tokens=2048, padding=32)

    def __init__(
        self, bundle: Bundle, target: Target, device: str = "cpu", threads: int | None = None
    ) -> None:
        self.device = device
        self._manifest = bundle.manifest
        self._graph = bundle.manifest.graphs[target]
        small = (bundle.folder / WEIGHTS).stat().st_size < SMALL_MODEL_BYTES
        options = _options(1 if small else threads or usable_cores())
        provider = CUDA if device == "cuda" else CPU
        self._session = ort.InferenceSession(
            bundle.folder / self._graph.file, options, providers=[provider], enable_fallback=False
        )
        if provider not in self._session.get_providers():
            raise DeviceError("ONNX Runtime could not load its CUDA libraries or found no GPU")
        self._inputs = {argument.name: argument.shape for argument in self._session.get_inputs()}
        self.side_fields = [name for name in self._inputs if name != "tokens"]
        self.features: int = self._session.get_outputs()[0].shape[1]

    def run(self, feed: Feed) -> tuple[Floats, Floats]:
        """The features of each row, and the attention on each token."""
        features, attention = self._session.run(OUTPUTS, feed)
        return features, attention

    def _shapes(self) -> list[tuple[int, int]]:
        return [(len(self._manifest.references), self._manifest.window)]

    def check(self) -> None:
        """Run the references in every shape, which also warms the session."""
        for rows, width in self._shapes():
            fitting = [each for each in self._manifest.references if len(each.tokens) <= width]
            if not fitting:
                raise DeviceError(f"the bundle has no reference input of {width} tokens or fewer")
            chosen = [fitting[row % len(fitting)] for row in range(rows)]
            tokens = np.zeros((rows, width), np.int64)
            attention = np.zeros((rows, width))
            for row, reference in enumerate(chosen):
                tokens[row, : len(reference.tokens)] = reference.tokens
                attention[row, : len(reference.tokens)] = reference.attention
            sides = {n: np.array([each.sides[n] for each in chosen]) for n in self.side_fields}
            expected = np.column_stack([[each.features for each in chosen], attention])
            error = np.abs(np.column_stack(self.run(sides | {"tokens": tokens})) - expected).max()
            if not error <= self._graph.tolerance:
                raise DeviceError(
                    f"{self.device} computes the {self._manifest.kind} model wrongly: an output "
                    f"is {error:.3g} from its reference, and {self._graph.tolerance} is allowed"
                )


class FixedShapeSession(Session):
    """Pads each batch to one of a few shapes, whose buffers stay bound on the device.

    After the warm-up, no batch makes the GPU allocate memory or choose a kernel.
    """

    budget = Budget(tokens=32_768, padding=16_384)
    ROWS = (1, 8, 32, 128, 512, 2048)

    def __init__(
        self, bundle: Bundle, target: Target, device: str = "cuda", threads: int | None = None
    ) -> None:
        super().__init__(bundle, target, device, threads)
        self._bound = {shape: self._bind(*shape) for shape in self._shapes()}

    def _shapes(self) -> list[tuple[int, int]]:
        window = self._manifest.window
        widths = [width for width in (16, 32, 64, 128, 256) if width < window] + [window]
        return [
            (rows, width)
            for width in widths
            for rows in sorted({min(rows, self.budget.tokens // width) for rows in self.ROWS})
        ]

    def _bind(self, rows: int, width: int) -> tuple[Any, dict[str, Any]]:
        binding = self._session.io_binding()
        shapes = {name: [rows, *shape[1:]] for name, shape in self._inputs.items()}
        inputs = {
            name: ort.OrtValue.ortvalue_from_numpy(np.zeros(shape, np.int64), self.device, 0)
            for name, shape in (shapes | {"tokens": [rows, width]}).items()
        }
        for name, buffer in inputs.items():
            binding.bind_ortvalue_input(name, buffer)
        for name, shape in zip(OUTPUTS, [[rows, self.features], [rows, width]], strict=True):
            buffer = ort.OrtValue.ortvalue_from_shape_and_type(shape, np.float32, self.device, 0)
            binding.bind_ortvalue_output(name, buffer)
        return binding, inputs

    def run(self, feed: Feed) -> tuple[Floats, Floats]:
        given_rows, given_width = feed["tokens"].shape
        width = min(width for _, width in self._bound if width >= given_width)
        heights = [rows for rows, of_width in self._bound if of_width == width]
        feed = feed | {"tokens": np.pad(feed["tokens"], ((0, 0), (0, width - given_width)))}
        results = []
        for start in range(0, given_rows, heights[-1]):
            count = min(heights[-1], given_rows - start)
            rows = next(rows for rows in heights if rows >= count)
            # Spare rows repeat the last real one: a row of pure padding would divide by zero.
            taken = start + np.minimum(np.arange(rows), count - 1)
            binding, inputs = self._bound[rows, width]
            for name, array in feed.items():
                inputs[name].update_inplace(array[taken])
            binding.synchronize_inputs()
            self._session.run_with_iobinding(binding)
            binding.synchronize_outputs()
            results.append([output[:count] for output in binding.copy_outputs_to_cpu()])
        features, attention = map(np.concatenate, zip(*results, strict=True))
        return features, attention[:, :given_width]


def open_session(bundle: Bundle, device: Device, threads: int | None = None) -> Session:
    if device == "cuda" or (device == "auto" and CUDA in ort.get_available_providers()):
        try:
            return _open_cuda(bundle, threads)
        except DeviceError as error:
            if device == "cuda":
                raise
            log.warning("%s; using the CPU", error)
    session = Session(bundle, "cpu", threads=threads)
    session.check()
    return session


def _open_cuda(bundle: Bundle, threads: int | None) -> Session:
    if CUDA not in ort.get_available_providers():
        raise DeviceError(
            "cannot use cuda: this ONNX Runtime is the CPU build; "
            "install the gpu extra in an environment without the cpu extra"
        )
    try:
        # It reports on standard output, where `feedscore score` writes its results.
        with contextlib.redirect_stdout(io.StringIO()):
            ort.preload_dlls()
        session = FixedShapeSession(bundle, "cuda", threads=threads)
        session.check()
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise DeviceError(f"cannot use cuda: {' '.join(str(error).split())}") from error
    return session


def usable_cores() -> int:
    """ONNX Runtime would count the host's cores, whatever the container may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores or 1, math.ceil(int(quota) / int(period)))
    return cores or 1
