import orjson
import pytest

from model_store import bundle
from model_store.errors import BundleError
from model_store.manifest import Graph, Manifest

FILES = {"tokenizer.json": b"{}", "weights.bin": b"12345678", "cpu.onnx": b"graph"}
MANIFEST = Manifest(
    kind="posts",
    name="mine",
    architecture="none",
    base_model="none",
    window=8,
    graphs={"cpu": Graph(file="cpu.onnx", tolerance=0.1)},
)


@pytest.fixture
def published(tmp_path):
    return bundle.publish(tmp_path, MANIFEST, FILES)


def test_a_new_version_becomes_current_and_the_old_one_stays(tmp_path, published):
    newer = bundle.publish(tmp_path, MANIFEST, FILES | {"weights.bin": b"other"})
    assert newer.manifest.version != published.manifest.version
    assert bundle.find("posts", "mine", tmp_path) == newer
    assert bundle.find("posts", f"mine@{published.manifest.version}", tmp_path) == published
    assert bundle.find("posts", str(published.folder), tmp_path) == published


def test_publishing_again_changes_nothing(tmp_path, published):
    relabelled = MANIFEST.model_copy(update={"architecture": "other"})
    assert bundle.publish(tmp_path, relabelled, FILES) == published


@pytest.mark.parametrize("name", FILES)
def test_a_changed_or_missing_file_is_refused(published, name):
    (published.folder / name).write_bytes(FILES[name][:-1])
    with pytest.raises(BundleError, match=f"{name} does not match its hash"):
        bundle.Bundle.open(published.folder)
    (published.folder / name).unlink()
    with pytest.raises(BundleError, match=f"cannot read .*{name}"):
        bundle.Bundle.open(published.folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "upgrade feedscore"),
        ({"format_version": None}, "not a bundle manifest"),
        ({"graphs": {"cpu": {"file": "../cpu.onnx", "tolerance": 1}}}, "graphs.cpu.file"),
        ({"kind": "reviews"}, "scores reviews, not posts"),
    ],
)
def test_a_wrong_manifest_is_refused(tmp_path, published, change, cause):
    path = published.folder / "manifest.json"
    path.write_bytes(orjson.dumps(orjson.loads(path.read_bytes()) | change))
    with pytest.raises(BundleError, match=cause):
        bundle.find("posts", "mine", tmp_path)


def test_an_unknown_name_lists_the_known_ones(tmp_path, published):
    with pytest.raises(BundleError, match=r"\['default', 'mine'\]"):
        bundle.find("posts", "yours", tmp_path)


def test_the_bundled_models_are_small_and_credited():
    files = [path for path in bundle.BUNDLED_STORE.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 40_000_000
    for kind in "posts", "reviews":
        found = bundle.find(kind, "default", bundle.BUNDLED_STORE)
        assert found.folder.name == found.manifest.version
        assert found.manifest.data
        for dataset in found.manifest.data:
            assert "not given" not in (dataset.credit, dataset.terms)
            assert dataset.use == "evaluation" or "academic" not in dataset.terms
