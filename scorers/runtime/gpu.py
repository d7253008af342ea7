"""Run a model on a GPU, in a few fixed shapes."""

import contextlib
import ctypes
import io
import logging
import os
import threading
from collections import defaultdict, deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import platformdirs

from model_store.bundle import Bundle
from model_store.errors import BundleError
from scorers.errors import DeviceError
from scorers.options import Device
from scorers.runtime import session as cpu_session
from scorers.runtime.batching import Budget
from scorers.runtime.metadata_inputs import TITLE, TITLE_TOKENS
from scorers.runtime.session import OUTPUTS, TOKEN_INPUTS, Feed, Outputs, Session

log = logging.getLogger("feedscore")

ort = cpu_session.ort  # type: ignore[attr-defined]
CUDA, TENSORRT = "CUDAExecutionProvider", "TensorrtExecutionProvider"

ROWS, WIDTHS = (1, 8, 32, 128, 512, 2048), (16, 32, 64, 128, 256)
TOKENS_PER_MULTIPROCESSOR = 256
DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
MULTIPROCESSOR_COUNT = 16
"""Its number among the CUDA driver's device attributes."""
MAX_CAPTURED_TOKENS = 8192
"""In a larger batch, launching the kernels one by one costs little beside running them."""
NOT_CAPTURED = -1

DEVICE_THREAD = ThreadPoolExecutor(1, "device")
"""A CUDA graph belongs to the thread that captured it, and another thread's call can spoil it."""
OPENING = threading.Lock()


class Binding(NamedTuple):
    io: Any
    inputs: dict[str, Any]
    run_options: Any


class FixedShapeSession(Session):
    """Pads each batch to one of a few shapes, whose buffers stay bound on the device.

    Batches that wait for the device at the same time are run as one.
    """

    def __init__(self, bundle: Bundle, device: str, tokens: int, capture: bool = False) -> None:
        """With `capture`, each small shape is replayed as a CUDA graph."""
        self._capture, budget = capture, Budget(tokens, padding=tokens // 2)
        # TensorRT does its own fusing and rounding, and cannot read ONNX Runtime's fused operators.
        super().__init__(
            bundle, "portable" if device == Device.TENSORRT else "cuda", device, 1, budget
        )
        self._tolerance = bundle.manifest.graphs["cuda"].tolerance
        self._bindings = {
            shape: self._bind(number, *shape) for number, shape in enumerate(self._shapes(), 1)
        }
        self._waiting: deque[tuple[Feed, Future[Outputs]]] = deque()

    def _providers(self) -> dict[str, dict[str, object]]:
        if self.device == Device.TENSORRT:
            return {TENSORRT: self._tensorrt_options(), CUDA: {}}
        if self.device == Device.CUDA:
            return {CUDA: {"enable_cuda_graph": int(self._capture)}}
        return super()._providers()

    def _tensorrt_options(self) -> dict[str, object]:
        """Ask for one engine for every shape, which is built once and cached."""
        rows, widths = zip(*self._shapes(), strict=True)
        cache = platformdirs.user_cache_path("feedscore") / "tensorrt" / self._manifest.version
        cache.mkdir(parents=True, exist_ok=True)

        def profile(rows: int, width: int) -> str:
            metadata = self._manifest.references[0].metadata
            more = [f"{name}:{rows}" + f"x{TITLE_TOKENS}" * (name == TITLE) for name in metadata]
            by_token = [f"{name}:{rows}x{width}" for name in ("tokens", "sentences")]
            return ",".join([*by_token[: 2 if self._manifest.sentence_tokens else 1], *more])

        return {
            "trt_fp16_enable": True,
            "trt_engine_cache_enable": True,
            "trt_engine_cache_path": str(cache),
            "trt_profile_min_shapes": profile(min(rows), min(widths)),
            "trt_profile_opt_shapes": profile(self.budget.tokens // 32, 32),
            "trt_profile_max_shapes": profile(max(rows), max(widths)),
        }

    def _shapes(self) -> list[tuple[int, int]]:
        window, tokens = self._manifest.window, self.budget.tokens
        return [
            (rows, width)
            for width in [*(width for width in WIDTHS if width < window), window]
            for rows in sorted({min(rows, tokens // width) for rows in ROWS})
        ]

    def _bind(self, number: int, rows: int, width: int) -> Binding:
        binding, memory = self._session.io_binding(), "cpu" if self.device == "cpu" else "cuda"
        shapes = {
            name: [rows, width] if name in TOKEN_INPUTS else [rows, *shape[1:]]
            for name, shape in self._inputs.items()
        }
        inputs = {
            name: ort.OrtValue.ortvalue_from_numpy(np.zeros(shape, np.int64), memory, 0)
            for name, shape in shapes.items()
        }
        for name, buffer in inputs.items():
            binding.bind_ortvalue_input(name, buffer)
        features = [rows, width, self.features] if self.packs_sentences else [rows, self.features]
        for name, shape in zip(OUTPUTS, [features, [rows, width]], strict=True):
            buffer = ort.OrtValue.ortvalue_from_shape_and_type(shape, np.float32, memory, 0)
            binding.bind_ortvalue_output(name, buffer)
        options = ort.RunOptions()
        graph_id = number if rows * width <= MAX_CAPTURED_TOKENS else NOT_CAPTURED
        options.add_run_config_entry("gpu_graph_id", str(graph_id))
        return Binding(binding, inputs, options)

    def run(self, feed: Feed) -> Outputs:
        given = feed["tokens"].shape[1]
        width = min(width for _, width in self._bindings if width >= given)
        padded = {
            name: np.pad(feed[name], ((0, 0), (0, width - given)))
            for name in TOKEN_INPUTS & feed.keys()
        }
        self._waiting.append((feed | padded, result := Future[Outputs]()))
        DEVICE_THREAD.submit(self._run_waiting)
        features, attention = result.result()
        return features[:, :given] if self.packs_sentences else features, attention[:, :given]

    def _run_waiting(self) -> None:
        by_width = defaultdict(list)
        for _ in range(len(self._waiting)):
            feed, result = self._waiting.popleft()
            by_width[feed["tokens"].shape[1]].append((feed, result))
        for waiting in by_width.values():
            feeds, results = zip(*waiting, strict=True)
            try:
                outputs = self._run_padded(
                    {name: np.concatenate([feed[name] for feed in feeds]) for name in self._inputs}
                )
            except Exception as error:  # Each caller raises it.
                for result in results:
                    result.set_exception(error)
                continue
            cuts = np.cumsum([len(feed["tokens"]) for feed in feeds[:-1]], dtype=int)
            shares = (np.split(output, cuts) for output in outputs)
            for result, features, attention in zip(results, *shares, strict=True):
                result.set_result((features, attention))

    def _run_padded(self, feed: Feed) -> Outputs:
        given, width = feed["tokens"].shape
        heights = [rows for rows, of_width in self._bindings if of_width == width]
        results = []
        for start in range(0, given, heights[-1]):
            count = min(heights[-1], given - start)
            rows = next(rows for rows in heights if rows >= count)
            # Spare rows repeat the last real one: a row of pure padding would divide by zero.
            taken = start + np.minimum(np.arange(rows), count - 1)
            binding = self._bindings[rows, width]
            for name, array in feed.items():
                binding.inputs[name].update_inplace(array[taken])
            binding.io.synchronize_inputs()
            self._session.run_with_iobinding(binding.io, binding.run_options)
            binding.io.synchronize_outputs()
            results.append([output[:count] for output in binding.io.copy_outputs_to_cpu()])
        features, attention = map(np.concatenate, zip(*results, strict=True))
        return features, attention

    def check(self) -> None:
        """The first pass captures the graphs. The second shows that a replay reads new inputs."""
        for first in range(1 + self._capture):
            self._check_from(first)


def has_gpu_build() -> bool:
    return CUDA in ort.get_available_providers()


def open_gpu(bundle: Bundle, device: str) -> Session:
    """Return a checked session, with CUDA graphs if they work."""
    if not has_gpu_build():
        raise DeviceError(
            f"cannot use {device}: this ONNX Runtime is the CPU build; "
            "install the gpu extra in an environment without the cpu extra"
        )
    if device == Device.CUDA:
        try:
            return _open_checked(bundle, device, capture=True)
        except DeviceError as error:
            log.info("%s: no CUDA graphs (%s)", bundle.manifest.kind, error.__cause__)
    return _open_checked(bundle, device, capture=False)


def _open_checked(bundle: Bundle, device: str, capture: bool) -> Session:
    try:
        with OPENING:
            # It reports on standard output, where `feedscore score` writes its results.
            with contextlib.redirect_stdout(io.StringIO()):
                ort.preload_dlls()
            session = FixedShapeSession(bundle, device, token_budget(_multiprocessors()), capture)
            session.check()
    except BundleError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise DeviceError(f"cannot use {device}: {' '.join(str(error).split())}") from error
    return session


def token_budget(multiprocessors: int) -> int:
    """Return a power of two: 32,768 for an H100's 132, and 8,192 for a T4's 40."""
    return 1 << (max(multiprocessors, 4) * TOKENS_PER_MULTIPROCESSOR).bit_length() - 1


def _multiprocessors() -> int:
    """Ask the driver, which knows what share of which card this process may use."""
    driver, count = ctypes.CDLL(DRIVER), ctypes.c_int()
    status = driver.cuInit(0) or driver.cuDeviceGetAttribute(
        ctypes.byref(count), MULTIPROCESSOR_COUNT, 0
    )
    if status:
        raise DeviceError(f"the CUDA driver found no GPU (error {status})")
    return count.value
