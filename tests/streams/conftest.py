import http.client
import os
import shutil
import signal
import time
import uuid
from contextlib import ExitStack, closing
from types import SimpleNamespace

import orjson
import psutil
import pytest
import redis
from playwright.sync_api import expect, sync_playwright

from load_tests.client import Client
from load_tests.launch import WORKER, empty_redis, launch, start_afresh
from model_store.bundle import Bundle
from model_store.store import BUNDLED, ModelStore
from scorers import Kind
from streams.local.demo import http_address
from streams.redis_view import keys
from streams.settings import Settings

OUTPUTS = Settings.model_construct().outputs


class Stack:
    """A new consumer group and an empty Redis, on the session's Kafka."""

    def __init__(self, services, cleanup):
        self.services, self._cleanup = services, cleanup
        self.client = cleanup.enter_context(closing(Client(services.kafka)))
        self.redis = cleanup.enter_context(redis.Redis.from_url(services.redis))
        self.group = uuid.uuid4().hex
        self.workers = []
        start_afresh(services, self.client, self.group)
        self.forget_outputs()

    def forget_outputs(self):
        self._starts = self.client.ends(*OUTPUTS)

    def start_worker(self, command=WORKER, **settings):
        worker = launch(self.services, command, uuid.uuid4().hex, group=self.group, **settings)
        self._cleanup.callback(worker.stop, signal.SIGKILL)
        self.workers.append(worker)
        return worker

    @property
    def url(self):
        return http_address(self.workers[-1])

    def call(self, path, body=None, **headers):
        """The status and the content, parsed if it is JSON."""
        data = body if body is None or isinstance(body, bytes) else orjson.dumps(body)
        address = self.url.removeprefix("http://")
        with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
            connection.request("GET" if data is None else "POST", path, data, headers)
            response = connection.getresponse()
            is_json = response.headers.get_content_type() == "application/json"
            return response.status, (orjson.loads if is_json else bytes.decode)(response.read())

    def deliver(self, kind, events):
        """Send, and return the outputs."""
        self.forget_outputs()
        self.client.send(kind, events)
        return self.events(len(events))

    def wait_for(self, count):
        before = sum(start.offset for start in self._starts)
        self.client.wait_for(before + count, OUTPUTS, self.workers[-1].check)
        self.workers[-1].wait_until(self._redis_has_caught_up)

    def _redis_has_caught_up(self):
        written = [self.redis.hgetall(keys.Shard("feedscore:").progress(kind)) for kind in Kind]
        starts = {(at.topic, at.partition): at.offset for at in self._starts}
        return all(
            max(int(each.get(f"{end.topic}:{end.partition}".encode(), 0)) for each in written)
            >= end.offset
            for end in self.client.ends(*OUTPUTS)
            if end.offset > starts[end.topic, end.partition]
        )

    def messages(self, count=0):
        """Every output so far, once there are `count` of them."""
        self.wait_for(count)
        return self.client.read(self._starts)

    def events(self, count=0):
        return [orjson.loads(message.value() or "null") for message in self.messages(count)]

    def lag(self, topic="posts"):
        return self.client.lag(self.group, topic)

    def entry(self, key):
        return orjson.loads(self.redis.get(f"feedscore:{key}") or "null")


@pytest.fixture(scope="session")
def _shared(services):
    """One worker for as many tests in a row as can share it."""
    with ExitStack() as cleanup:
        yield SimpleNamespace(cleanup=cleanup, stack=None)


@pytest.fixture
def stack(services, _shared):
    """With no worker yet."""
    _shared.cleanup.close()
    _shared.stack = None
    with ExitStack() as cleanup:
        yield Stack(services, cleanup)


@pytest.fixture
def live(services, _shared):
    """With a worker on default settings."""
    if _shared.stack is None:
        _shared.stack = Stack(services, _shared.cleanup)
        _shared.stack.start_worker()
    empty_redis(services, _shared.stack.client)
    _shared.stack.forget_outputs()
    return _shared.stack


@pytest.fixture(scope="session")
def candidates(tmp_path_factory):
    """For each kind, the folder of a model that is the bundled one but for higher scores."""
    folders = {}
    for kind in "posts", "reviews":
        bundled = ModelStore(BUNDLED).find(kind, "default")
        fields = bundled.manifest.model_dump() | {"name": "candidate"}
        fields["calibration"]["intercept"] += 1
        files = {name: (bundled.folder / name).read_bytes() for name in bundled.manifest.files}
        folder = tmp_path_factory.mktemp(kind) / "candidate"
        folders[kind] = Bundle.write(folder, type(bundled.manifest)(**fields), files).folder
    return folders


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium and not os.getenv("CI"):
        pytest.skip("needs Chromium")
    expect.set_options(timeout=30_000)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=quiet).new_page()
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda r: _is_local(r.url) or faults.append(r.url))
        yield page
        assert faults == []


@pytest.fixture
def assert_all_end():
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    def wait(processes):
        deadline = time.monotonic() + 40
        while alive := [process for process in processes if not has_ended(process)]:
            assert time.monotonic() < deadline, alive
            time.sleep(0.1)

    return wait


def _is_local(url):
    return "127.0.0.1" in url or url.startswith(("file:", "data:"))
