import uuid
from contextlib import ExitStack, closing

import orjson
import pytest
import redis

from load_tests.client import Client
from load_tests.parity import FEEDSCORE
from streams import topics
from streams.local.processes import Child
from streams.local.services import local_services

OUTPUTS = ["posts.scored", "reviews.scored", topics.REJECTED]


@pytest.fixture(scope="session")
def services():
    with local_services() as running:
        yield running


class Stack:
    """A new consumer group and an empty Redis, on the session's Kafka."""

    def __init__(self, services, folder, cleanup):
        self.services, self._folder, self._cleanup = services, folder, cleanup
        self.client = cleanup.enter_context(closing(Client(services.kafka)))
        self.redis = cleanup.enter_context(redis.Redis.from_url(services.redis))
        self.redis.flushall()
        self.group = uuid.uuid4().hex
        self.workers = []
        self.client.skip_to_end(self.group, "posts", "reviews")
        self.forget_outputs()

    def forget_outputs(self):
        self._starts = self.client.ends(*OUTPUTS)

    def start_worker(self, command=(*FEEDSCORE, "worker"), **settings):
        environment = self.services.environment | {"FEEDSCORE_GROUP": self.group} | settings
        worker = Child(f"worker{len(self.workers)}", command, self._folder, environment)
        self._cleanup.callback(worker.stop, 9)
        self.workers.append(worker)
        worker.wait_for_log("ready")
        return worker

    def wait_for(self, count):
        before = sum(start.offset for start in self._starts)
        self.client.wait_for(before + count, OUTPUTS, self.workers[-1].check)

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


@pytest.fixture
def stack(services, tmp_path):
    with ExitStack() as cleanup:
        yield Stack(services, tmp_path, cleanup)


@pytest.fixture(scope="module")
def _running(services, tmp_path_factory):
    with ExitStack() as cleanup:
        running = Stack(services, tmp_path_factory.mktemp("worker"), cleanup)
        running.start_worker()
        yield running


@pytest.fixture
def live(_running):
    """A stack whose worker runs for the whole module."""
    _running.redis.flushall()
    _running.forget_outputs()
    return _running
