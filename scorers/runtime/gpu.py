"""Choose where a model runs, and run it on a GPU."""

import contextlib
import io
import logging
from queue import SimpleQueue
from typing import Any

import numpy as np
import platformdirs

from model_store.bundle import Bundle
from model_store.errors import BundleError
from scorers.errors import DeviceError
from scorers.options import Device
from scorers.runtime import session as cpu_session
from scorers.runtime.batching import Budget
from scorers.runtime.metadata_inputs import TITLE, TITLE_TOKENS
from scorers.runtime.session import OUTPUTS, TOKEN_INPUTS, Feed, Session, is_small
from scorers.runtime.tokenizers.tokens import Floats

log = logging.getLogger("feedscore")

ort = cpu_session.ort  # type: ignore[attr-defined]
CUDA, TENSORRT = "CUDAExecutionProvider", "TensorrtExecutionProvider"

Shape = tuple[int, int]
Bound = tuple[Any, dict[str, Any]]
"""An I/O binding, and its input buffers."""


class FixedShapeSession(Session):
    """Pads each batch to one of a few shapes, whose buffers stay bound on the device.

    After the warm-up, no batch makes the GPU choose a kernel. Each slot has buffers of its own.
    """

    budget = Budget(tokens=32_768, padding=16_384)
    slots = 2
    ROWS = (1, 8, 32, 128, 512, 2048)

    def __init__(self, bundle: Bundle, device: str, threads: int | None = None) -> None:
        super().__init__(bundle, "cuda", device, threads)
        self._free: SimpleQueue[dict[Shape, Bound]] = SimpleQueue()
        for _ in range(self.slots):
            self._free.put({shape: self._bind(*shape) for shape in self._shapes()})

    def _providers(self) -> dict[str, dict[str, object]]:
        if self.device == Device.TENSORRT:
            return {TENSORRT: self._tensorrt_options(), CUDA: {}}
        return {CUDA: {}} if self.device == Device.CUDA else super()._providers()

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

    def _shapes(self) -> list[Shape]:
        window = self._manifest.window
        widths = [width for width in (16, 32, 64, 128, 256) if width < window] + [window]
        return [
            (rows, width)
            for width in widths
            for rows in sorted({min(rows, self.budget.tokens // width) for rows in self.ROWS})
        ]

    def _bind(self, rows: int, width: int) -> Bound:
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
        return binding, inputs

    def run(self, feed: Feed) -> tuple[Floats, Floats]:
        slot = self._free.get()
        try:
            return self._run_in(slot, feed)
        finally:
            self._free.put(slot)

    def _run_in(self, slot: dict[Shape, Bound], feed: Feed) -> tuple[Floats, Floats]:
        given_rows, given_width = feed["tokens"].shape
        width = min(width for _, width in slot if width >= given_width)
        heights = [rows for rows, of_width in slot if of_width == width]
        feed = feed | {
            name: np.pad(feed[name], ((0, 0), (0, width - given_width)))
            for name in TOKEN_INPUTS & feed.keys()
        }
        results = []
        for start in range(0, given_rows, heights[-1]):
            count = min(heights[-1], given_rows - start)
            rows = next(rows for rows in heights if rows >= count)
            # Spare rows repeat the last real one: a row of pure padding would divide by zero.
            taken = start + np.minimum(np.arange(rows), count - 1)
            binding, inputs = slot[rows, width]
            for name, array in feed.items():
                inputs[name].update_inplace(array[taken])
            binding.synchronize_inputs()
            self._session.run_with_iobinding(binding)
            binding.synchronize_outputs()
            results.append([output[:count] for output in binding.copy_outputs_to_cpu()])
        features, attention = map(np.concatenate, zip(*results, strict=True))
        if self.packs_sentences:
            features = features[:, :given_width]
        return features, attention[:, :given_width]


def wants_gpu(bundle: Bundle, device: Device) -> bool:
    if device == Device.AUTO:
        return CUDA in ort.get_available_providers() and not is_small(bundle)
    return device != Device.CPU


def open_session(bundle: Bundle, device: Device, threads: int | None = None) -> Session:
    if wants_gpu(bundle, device):
        try:
            return _open_gpu(bundle, Device.CUDA if device == Device.AUTO else device, threads)
        except DeviceError as error:
            if device != Device.AUTO:
                raise
            log.warning("%s; using the CPU", error)
    session = Session(bundle, "cpu", "cpu", threads)
    session.check()
    return session


def _open_gpu(bundle: Bundle, device: str, threads: int | None) -> Session:
    if CUDA not in ort.get_available_providers():
        raise DeviceError(
            f"cannot use {device}: this ONNX Runtime is the CPU build; "
            "install the gpu extra in an environment without the cpu extra"
        )
    try:
        # It reports on standard output, where `feedscore score` writes its results.
        with contextlib.redirect_stdout(io.StringIO()):
            ort.preload_dlls()
        session = FixedShapeSession(bundle, str(device), threads)
        session.check()
    except BundleError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise DeviceError(f"cannot use {device}: {' '.join(str(error).split())}") from error
    return session
