import uuid
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from model_store.bundle import Bundle
from model_store.errors import BundleError
from model_store.manifest import Dataset, Graph, Manifest
from model_store.store import BUNDLED, ModelStore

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
def store(tmp_path):
    return ModelStore(tmp_path / "store")


@pytest.fixture
def draft(tmp_path):
    def write(weights=FILES["weights.bin"], **changes):
        files = FILES | {"weights.bin": weights}
        return Bundle.write(tmp_path / uuid.uuid4().hex, MANIFEST.model_copy(update=changes), files)

    return write


@pytest.fixture
def published(store, draft):
    return store.publish(draft())


def test_a_new_version_becomes_current_and_the_old_one_stays(store, draft, published):
    newer = store.publish(draft(b"other"))
    assert newer.manifest.version != published.manifest.version
    assert store.find("posts", "mine") == newer
    assert store.find("posts", f"mine@{published.manifest.version}") == published
    assert store.find("posts", str(published.folder)) == published


def test_publishing_again_changes_nothing(store, draft, published):
    assert store.publish(draft(architecture="other")) == published
    assert len(store.history("posts", "mine")) == 1


def test_rolling_back_ends_at_the_bundled_model(store, draft, published):
    bundled = store.find("posts", "default")
    store.promote(published, "default")
    store.promote(draft(b"other"), "default")
    assert store.roll_back("posts", "default") == published == store.find("posts", "default")
    assert store.roll_back("posts", "default") == bundled
    with pytest.raises(BundleError, match="no earlier version"):
        store.roll_back("posts", "default")


def test_a_reader_sees_whole_bundles_while_many_are_published(store, draft, published):
    with ThreadPoolExecutor(4) as pool:
        publishing = [pool.submit(store.publish, draft(bytes([n]))) for n in range(30)]
        while not all(each.done() for each in publishing):
            store.find("posts", "mine")
    assert len(set(store.history("posts", "mine"))) == 31


@pytest.mark.parametrize("name", FILES)
def test_a_changed_or_missing_file_is_refused(published, name):
    (published.folder / name).write_bytes(FILES[name][:-1])
    with pytest.raises(BundleError, match=f"{name} does not match its hash"):
        Bundle.open(published.folder)
    (published.folder / name).unlink()
    with pytest.raises(BundleError, match=f"cannot read .*{name}"):
        Bundle.open(published.folder)


def test_a_link_out_of_the_folder_is_refused(published, tmp_path):
    weights = published.folder / "weights.bin"
    weights.symlink_to(weights.rename(tmp_path / "elsewhere"))
    with pytest.raises(BundleError, match="leaves the bundle's folder"):
        Bundle.open(published.folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 3}, "upgrade feedscore"),
        ({"format_version": None}, "not a bundle manifest"),
        ({"graphs": {"cpu": {"file": "../cpu.onnx", "tolerance": 1}}}, "graphs.cpu.file"),
        ({"name": "../mine"}, "name: String should match"),
        ({"kind": "reviews"}, "scores reviews, not posts"),
    ],
)
def test_a_wrong_manifest_is_refused(store, published, change, cause):
    path = published.folder / "manifest.json"
    path.write_bytes(orjson.dumps(orjson.loads(path.read_bytes()) | change))
    with pytest.raises(BundleError, match=cause):
        store.find("posts", "mine")


def test_an_unknown_name_lists_the_known_ones(store, published):
    with pytest.raises(BundleError, match=r"\['default', 'mine'\]"):
        store.find("posts", "yours")


def test_a_card_names_the_data_and_keeps_it_text(draft):
    card = draft(data=[Dataset(file="a|<b>.csv", use="training", rows=3)]).folder / "README.md"
    assert r"| a\|\<b\>.csv | training | 3 | not given | not given |" in card.read_text()


def test_the_bundled_models_are_small_and_credited():
    assert sum(path.stat().st_size for path in BUNDLED.rglob("*") if path.is_file()) < 40_000_000
    for kind in "posts", "reviews":
        found = ModelStore(BUNDLED).find(kind, "default")
        assert found.folder.name == found.manifest.version
        assert found.manifest.data
        for dataset in found.manifest.data:
            assert "not given" not in (dataset.credit, dataset.terms)
            assert dataset.use == "evaluation" or "academic" not in dataset.terms
