import dataclasses

import numpy as np
import onnxruntime
import pytest

import scorers
from load_tests import corpus
from model_store.store import BUNDLED, ModelStore
from scorers.errors import DeviceError
from scorers.runtime import gpu
from scorers.runtime.batching import Budget
from scorers.runtime.gpu import FixedShapeSession, open_session
from scorers.runtime.session import Session

without_gpu_build = pytest.mark.skipif(
    gpu.CUDA in onnxruntime.get_available_providers(), reason="needs the CPU build"
)


@pytest.fixture(params=["posts", "reviews"])
def found(request):
    return ModelStore(BUNDLED).find(request.param, "default")


class FewShapes(FixedShapeSession):
    budget = Budget(tokens=256, padding=256)


def test_the_cuda_graph_and_its_bound_buffers_agree_with_fp32_on_the_cpu(found):
    fixed, portable = FewShapes(found, "cpu"), Session(found, "portable")
    fixed.check()
    random = np.random.default_rng(0)
    for rows, width in (1, 3), (9, 16), (21, 17), (3, 128), (2, 5):
        tokens = random.integers(2000, 9000, (rows, width))
        tokens[0, 2:] = 0
        feed = {"tokens": tokens} | {
            name: random.integers(0, 3, rows) for name in fixed.metadata_fields
        }
        if fixed.packs_sentences:
            feed["sentences"] = (1 + np.arange(width) // 7) * (tokens != 0)
        for got, expected in zip(fixed.run(feed), portable.run(feed), strict=True):
            np.testing.assert_allclose(got, expected, atol=0.05)


def test_two_lanes_give_each_record_its_own_score(posts, monkeypatch):
    monkeypatch.setattr(scorers.runtime.model, "open_session", lambda b, *_: FewShapes(b, "cpu"))
    records = [*corpus.posts(None, 300), {"id": "bad"}]
    in_slots = scorers.load("posts", store=BUNDLED).score(records)
    for got, expected in zip(in_slots, posts.score(records), strict=True):
        assert got["id"] == expected["id"]
        assert got.get("popularity") == pytest.approx(expected.get("popularity"), abs=0.005)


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
    for device in "cuda", "tensorrt":
        with pytest.raises(DeviceError, match=f"cannot use {device}: .* found no GPU"):
            open_session(found, device)
    assert open_session(found, "auto").device == "cpu"
    # The small model never asks for the GPU.
    assert ("using the CPU" in caplog.text) == (found.manifest.kind == "reviews")
