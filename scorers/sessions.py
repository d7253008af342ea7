"""ONNX Runtime sessions. None serves before it has reproduced the bundle's reference outputs."""

import contextlib
import io
import logging
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from model_store.bundle import WEIGHTS, Bundle
from model_store.manifest import Target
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
OUTPUTS = ["logit", "attention"]
SMALL_MODEL_BYTES = 8_000_000
"""Below this, waking more threads costs more than they save."""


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
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1 if small else threads or usable_cores()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3
        provider = CUDA if device == "cuda" else CPU
        self._session = ort.InferenceSession(
            bundle.folder / self._graph.file, options, providers=[provider], enable_fallback=False
        )
        if provider not in self._session.get_providers():
            raise DeviceError("ONNX Runtime could not load its CUDA libraries or found no GPU")
        self._inputs = [argument.name for argument in self._session.get_inputs()]

    def run(self, tokens: Ints, community: Ints) -> tuple[Floats, Floats]:
        """A logit for each row, and the attention on each token."""
        logit, attention = self._session.run(OUTPUTS, self._feed(tokens, community))
        return logit, attention

    def _feed(self, tokens: Ints, community: Ints) -> dict[str, Ints]:
        given = {"tokens": tokens, "community": community}
        return {name: given[name] for name in self._inputs}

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
            expected = np.zeros((rows, 1 + width))
            for row, reference in enumerate(chosen):
                tokens[row, : len(reference.tokens)] = reference.tokens
                expected[row, : 1 + len(reference.tokens)] = [reference.logit, *reference.attention]
            outputs = self.run(tokens, np.array([reference.community for reference in chosen]))
            error = np.abs(np.column_stack(outputs) - expected).max()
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
        blank = self._feed(np.zeros((rows, width), np.int64), np.zeros(rows, np.int64))
        inputs = {
            name: ort.OrtValue.ortvalue_from_numpy(array, self.device, 0)
            for name, array in blank.items()
        }
        for name, buffer in inputs.items():
            binding.bind_ortvalue_input(name, buffer)
        for name, shape in zip(OUTPUTS, [[rows], [rows, width]], strict=True):
            buffer = ort.OrtValue.ortvalue_from_shape_and_type(shape, np.float32, self.device, 0)
            binding.bind_ortvalue_output(name, buffer)
        return binding, inputs

    def run(self, tokens: Ints, community: Ints) -> tuple[Floats, Floats]:
        given_rows, given_width = tokens.shape
        width = min(width for _, width in self._bound if width >= given_width)
        heights = [rows for rows, of_width in self._bound if of_width == width]
        logit, attention = np.empty(given_rows, np.float32), np.empty(tokens.shape, np.float32)
        for start in range(0, given_rows, heights[-1]):
            count = min(heights[-1], given_rows - start)
            rows = next(rows for rows in heights if rows >= count)
            # Spare rows repeat the last real one: a row of pure padding would divide by zero.
            taken = start + np.minimum(np.arange(rows), count - 1)
            padded = np.pad(tokens[taken], ((0, 0), (0, width - given_width)))
            binding, inputs = self._bound[rows, width]
            for name, array in self._feed(padded, community[taken]).items():
                inputs[name].update_inplace(array)
            binding.synchronize_inputs()
            self._session.run_with_iobinding(binding)
            binding.synchronize_outputs()
            logits, weights = binding.copy_outputs_to_cpu()
            logit[start : start + count] = logits[:count]
            attention[start : start + count] = weights[:count, :given_width]
        return logit, attention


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
