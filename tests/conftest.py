import os
import subprocess

import pytest
from hypothesis import settings

import scorers
from load_tests.launch import FEEDSCORE
from model_store import encoders
from model_store.errors import BundleError
from model_store.store import BUNDLED, ModelStore
from streams.local.services import local_services
from streams.settings import Settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _no_user_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("FEEDSCORE_")]:
            patch.delenv(name)
        patch.setenv("FEEDSCORE_MODELS", str(tmp_path_factory.mktemp("models")))
        yield


@pytest.fixture(scope="session")
def services():
    with local_services(Settings().topics) as running:
        yield running


@pytest.fixture(scope="session")
def posts():
    return scorers.load("posts", device="cpu", store=BUNDLED)


@pytest.fixture(scope="session")
def reviews():
    return scorers.load("reviews", device="cpu", store=BUNDLED)


@pytest.fixture(scope="session")
def encoder():
    """The folder of the bundled books model's encoder, which is downloaded once."""
    try:
        linked = ModelStore(BUNDLED).find("books", "default").manifest.encoder
        return encoders.locate(linked.name, revision=linked.revision).parent
    except BundleError as error:
        if "cannot fetch" not in str(error) or os.getenv("CI"):
            raise
        pytest.skip("needs Hugging Face")


@pytest.fixture(scope="session")
def books(encoder):
    return scorers.load("books", device="cpu", store=BUNDLED, encoder=encoder)


@pytest.fixture(scope="session")
def feedscore():
    def run(*arguments, stdin=b"", **environment):
        return subprocess.run(
            [*FEEDSCORE, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            env=os.environ | environment,
            timeout=240,
        )

    return run
