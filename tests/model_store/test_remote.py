"""Two machines that share only a bucket, which moto serves."""

import boto3
import pytest
from moto.server import ThreadedMotoServer

from model_store.errors import BundleError
from model_store.store import BUNDLED, ModelStore


@pytest.fixture
def url(monkeypatch):
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
        monkeypatch.setenv(name, "testing")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    address = "{}:{}".format(*server.get_host_and_port())
    client = boto3.client("s3", "us-east-1", endpoint_url=f"http://{address}")
    client.create_bucket(Bucket="models")
    yield f"s3://models/prod?scheme=http&region=us-east-1&endpoint_override={address}"
    server.stop()


def test_a_promotion_and_its_rollback_reach_another_machine(url, monkeypatch, tmp_path):
    def machine(name, location=url):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / name))
        return ModelStore(location)

    operator, worker = machine("operator"), machine("worker")
    bundled = worker.find("posts", "default").manifest.version
    [other] = [each.name for each in ModelStore(BUNDLED).versions("posts") if each.name != bundled]
    operator.promote(operator.find("posts", f"default@{other}"), "mine")
    found = worker.find("posts", "mine")
    assert found.manifest.version == other
    assert found.folder.is_relative_to(tmp_path / "worker")
    operator.promote(operator.find("posts", "default"), "mine")
    assert worker.find("posts", "mine").manifest.version == bundled
    operator.roll_back("posts", "mine")
    assert worker.find("posts", "mine").manifest.version == other
    with pytest.raises(BundleError, match="absent does not exist"):
        machine("third", url.replace("models", "absent")).find("posts", "default")


def test_an_unknown_scheme_is_refused():
    with pytest.raises(BundleError, match="use a folder, s3:// or gs://"):
        ModelStore("ftp://127.0.0.1/models")
