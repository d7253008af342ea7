import dataclasses
import gc
import threading
import time
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import onnxruntime
import pytest

import scorers
from model_store.store import BUNDLED, ModelStore
from scorers.errors import DeviceError
from scorers.runtime import gpu
from scorers.runtime.devices import open_session
from scorers.runtime.gpu import FixedShapeSession
from scorers.runtime.session import CPU, Session
from scorers.runtime.shared_session import SharedSession, serving_sessions

without_gpu_build = pytest.mark.skipif(
    gpu.CUDA in onnxruntime.get_available_providers(), reason="needs the CPU build"
)


@pytest.fixture(params=["posts", "reviews"])
def found(request):
    return ModelStore(BUNDLED).find(request.param, "default")


def random_feed(session, rows, width, seed=0):
    random = np.random.default_rng(seed)
    tokens = random.integers(2000, 9000, (rows, width))
    tokens[0, 2:] = 0
    feed = {name: random.integers(0, 3, rows) for name in session.metadata_fields}
    if session.packs_sentences:
        feed["sentences"] = (1 + np.arange(width) // 7) * (tokens != 0)
    return feed | {"tokens": tokens}


@pytest.fixture
def pretend_gpu(monkeypatch):
    """The CPU provider stands in for a card of one multiprocessor. Lists the sessions opened."""
    opened = []

    def on_the_cpu(bundle, _, __, capture):
        opened.append(FixedShapeSession(bundle, "cpu", 256, capture))
        return opened[-1]

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [gpu.CUDA, CPU])
    monkeypatch.setattr(gpu, "_multiprocessors", lambda: 1)
    monkeypatch.setattr(gpu, "FixedShapeSession", on_the_cpu)
    return opened


def test_the_cuda_graph_and_its_bound_buffers_agree_with_fp32_on_the_cpu(found):
    fixed, portable = FixedShapeSession(found, "cpu", 256), Session(found, "portable")
    fixed.check()
    for rows, width in (1, 3), (9, 16), (21, 17), (3, 128), (2, 5):
        feed = random_feed(fixed, rows, width)
        for got, expected in zip(fixed.run(feed), portable.run(feed), strict=True):
            np.testing.assert_allclose(got, expected, atol=0.05)


def test_the_spoiler_models_cuda_graph_is_fused_and_computes_no_shape():
    onnx = pytest.importorskip("onnx", reason="needs the train extra")
    path = ModelStore(BUNDLED).find("reviews", "default").folder / "cuda.onnx"
    used = Counter(node.op_type for node in onnx.load(path, load_external_data=False).graph.node)
    assert (used["Attention"], used["SkipLayerNormalization"], used["BiasGelu"]) == (6, 12, 6)
    assert not used.keys() & {"Shape", "Range", "Reshape", "Expand", "Equal"}


def test_batches_that_wait_together_run_as_one_and_get_their_own_rows(found, monkeypatch):
    session, heights = FixedShapeSession(found, "cpu", 256), []
    feeds = [random_feed(session, *shape) for shape in [(1, 9, 1), (2, 16, 2), (3, 20, 3)]]
    alone, run, release = list(map(session.run, feeds)), session._run_padded, threading.Event()
    monkeypatch.setattr(
        session, "_run_padded", lambda f: heights.append(len(f["tokens"])) or run(f)
    )
    gpu.DEVICE_THREAD.submit(release.wait, 30)
    with ThreadPoolExecutor(3) as pool:
        together = pool.map(session.run, feeds)
        while len(session._waiting) < 3:
            time.sleep(0.001)
        release.set()
    assert heights == [3, 3]
    for got, expected in zip(chain(*together), chain(*alone), strict=True):
        np.testing.assert_allclose(got, expected, atol=0.01)


def test_captured_graphs_are_kept_unless_a_replay_ignores_its_inputs(
    found, pretend_gpu, monkeypatch
):
    assert open_session(found, "cuda")._capture
    run, replayed = FixedShapeSession._run_padded, {}

    def stale(session, feed):
        outputs = run(session, feed)
        return replayed.setdefault(feed["tokens"].shape, outputs) if session._capture else outputs

    monkeypatch.setattr(FixedShapeSession, "_run_padded", stale)
    assert open_session(found, "cuda") is pretend_gpu[-1]
    assert [each._capture for each in pretend_gpu] == [True, True, False]


def test_the_token_budget_follows_the_card():
    assert list(map(gpu.token_budget, [132, 40, 16, 1])) == [32_768, 8192, 4096, 1024]


def test_scorers_share_the_servers_session_until_the_last_one_goes(
    pretend_gpu, reviews, monkeypatch
):
    events = [{"id": 1, "text": "Lovely. In the end her father is the killer, and he dies."}]
    with serving_sessions(gpu.open_gpu) as server:
        monkeypatch.setattr(SharedSession, "server", server)
        both = [scorers.load("reviews", device="cuda", store=BUNDLED) for _ in range(2)]
        [held] = map(weakref.ref, pretend_gpu)
        [expected], found = reviews.score(events), [each.score(events)[0] for each in both]
        for result in found:
            assert result["masked_text"] == expected["masked_text"] == "Lovely. [spoiler hidden]"
            assert result["spoiler"] == pytest.approx(expected["spoiler"], abs=0.02)

        pretend_gpu[0]._run_padded = lambda _: 1 / 0
        with pytest.raises(DeviceError, match="division by zero"):
            both[0].score(events)
        pretend_gpu.clear()
        both.clear()
        deadline = time.monotonic() + 30
        while held():
            gc.collect()
            assert time.monotonic() < deadline


@without_gpu_build
def test_the_server_passes_on_why_it_has_no_gpu(found, monkeypatch):
    with serving_sessions(gpu.open_gpu) as server:
        monkeypatch.setattr(SharedSession, "server", server)
        with pytest.raises(DeviceError, match="install the gpu extra"):
            open_session(found, "cuda")


def test_a_session_that_misses_a_reference_never_serves(found):
    first, *rest = found.manifest.references
    wrong = [first.model_copy(update={"features": [each + 5 for each in first.features]}), *rest]
    manifest = found.manifest.model_copy(update={"references": wrong})
    with pytest.raises(DeviceError, match=r"cpu computes the .* model wrongly"):
        open_session(dataclasses.replace(found, manifest=manifest), "cpu")


@without_gpu_build
@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
def test_a_gpu_without_the_gpu_build_is_refused(found, device):
    with pytest.raises(DeviceError, match="install the gpu extra"):
        open_session(found, device)


@without_gpu_build
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_silent_fall_back_to_the_cpu_is_caught(found, monkeypatch, caplog):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [gpu.CUDA])
    monkeypatch.setattr(gpu, "_multiprocessors", lambda: 1)
    for device in "cuda", "tensorrt":
        with pytest.raises(DeviceError, match=f"cannot use {device}: .* found no GPU"):
            open_session(found, device)
    assert open_session(found, "auto").device == "cpu"
    # The small model never asks for the GPU.
    assert ("using the CPU" in caplog.text) == (found.manifest.kind == "reviews")
