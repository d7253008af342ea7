"""Topics, a group and Redis keys of their own, with numbered events and workers to harm."""

import signal
import threading
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import orjson
from confluent_kafka import Producer

from load_tests import corpus
from load_tests.client import TIMEOUT_SECONDS, Client
from load_tests.drills.audit import Audit, audit
from load_tests.launch import WORKER, launch, module
from scorers import Kind
from streams.local.demo import http_address
from streams.local.processes import Child
from streams.local.services import Services
from streams.redis_view import keys
from streams.redis_view.connection import FAILURES, connect, is_cluster
from streams.settings import Settings

IDS = 2000
CONTENTS = {
    "posts": corpus.posts(None, 997),
    # Few and short, so that a backlog of them takes about as long as one of posts.
    "reviews": [
        {"text": text} for text in ("Fine.", "Slow. ||He dies.||", "**She is the killer.**")
    ],
}
EVERY_DELETE = 17


class Rig(ExitStack):
    def __init__(
        self, services: Services, full: bool, kind: str = "posts", inputs: int = 4
    ) -> None:
        """A drill that is not `full` repeats less and waits less."""
        super().__init__()
        self.services, self.full, self.topic = services, full, f"drill-{uuid.uuid4().hex[:8]}"
        self.scored, self.rejected = f"{self.topic}.scored", f"{self.topic}.rejected"
        self.votes = f"{self.topic}.votes"
        self.learning: str | None = None
        """The topic of labels, in a drill whose workers learn."""
        self.client = self.enter_context(closing(Client(services.kafka)))
        self.redis = self.enter_context(connect(Settings.read(redis=services.redis)))
        self.shards = keys.shards_for(f"{self.topic}:", is_cluster(services.redis))
        self.kind = kind
        self.doomed: set[int] = set()
        """The numbers of the events that ought to be rejected."""
        self.figures: dict[str, object] = {}
        self.sent = 0
        self._failures: list[object] = []
        self._producer = self.client.producer()
        # The outputs have other partition counts than the input, in every drill.
        for topic, partitions in (self.topic, inputs), (self.scored, 3), (self.rejected, 1):
            self.client.create(topic, partitions)

    def worker(self, fault: str | None = None, **settings: object) -> Child:
        """`fault` is one of those in faulty_worker.py."""
        command = [*module("drills.faulty_worker"), fault] if fault else WORKER
        own = {
            "group": self.topic,
            f"{self.kind}_topic": self.topic,
            "rejected_topic": self.rejected,
        }
        own |= {"votes_topic": self.votes, "kinds": self.kind, "redis_prefix": f"{self.topic}:"}
        worker = launch(self.services, command, uuid.uuid4().hex, **own | settings)
        self.callback(worker.stop, signal.SIGKILL)
        return worker

    def worker_of_every_kind(self) -> Child:
        """The other kinds get empty topics: the shared ones hold what others have sent."""
        idle = {f"{kind}_topic": f"{self.topic}-{kind}" for kind in Kind if kind != self.kind}
        for topic in idle.values():
            self.client.create(topic, 1)
            self.client.create(f"{topic}.scored", 1)
        return self.worker(kinds=",".join(Kind), **idle)

    def produce(self, count: int, producer: Producer | None = None, **fields: object) -> None:
        """Edits and deletes of a few ids, so that order matters. It does not wait."""
        contents = CONTENTS[self.kind]
        for number in range(self.sent, self.sent + count):
            content = (
                {"deleted": True}
                if number % EVERY_DELETE == 0
                else contents[number % len(contents)]
            )
            event = content | {"id": str(number % IDS)} | fields
            (producer or self._producer).produce(
                self.topic,
                orjson.dumps(event),
                event["id"],
                headers={"number": str(number)},
                on_delivery=lambda error, _: error and self._failures.append(error),
            )
        self.sent += count

    def send(self, count: int, **fields: object) -> None:
        self.produce(count, **fields)
        if self._producer.flush(TIMEOUT_SECONDS) or self._failures:
            raise RuntimeError(f"could not send: {self._failures[:1]}")

    @contextmanager
    def flowing(self, per_second: int = 2000) -> Iterator[None]:
        def keep_sending() -> None:
            while not stop.wait(0.01):
                self.produce(first + int((time.monotonic() - started) * per_second) - self.sent)
                self._producer.poll(0)

        stop, first, started = threading.Event(), self.sent, time.monotonic()
        (sender := threading.Thread(target=keep_sending)).start()
        try:
            yield
        finally:
            stop.set()
            sender.join()
        self.send(0)

    def outputs(self) -> int:
        return self.client.count(self.scored, self.rejected)

    def lag(self) -> int:
        return self.client.lag(self.topic, self.topic)

    def wait_for_output(self, worker: Child, more: int = 1) -> None:
        self.client.wait_for(self.outputs() + more, [self.scored, self.rejected], worker.check)

    def finish(self, worker: Child) -> Audit:
        """Once the group has committed everything, and Redis has had its chance to catch up."""
        worker.wait_until(lambda: self.lag() == 0)
        worker.wait_until(lambda: self._redis_position() == self.outputs())
        if status := worker.stop():
            raise RuntimeError(f"the worker exited with {status}:\n{worker.tail()}")
        return self.audit()

    def audit(self) -> Audit:
        return audit(
            *map(self.client.read_all, [self.topic, self.scored, self.rejected]),
            self._entries,
            self.kind,
            self.doomed,
            self.client.read_all(self.learning) if self.learning else [],
        )

    def _entries(self, ids: list[bytes]) -> list[bytes | None]:
        shards = (self.shards[keys.shard_number(id_.decode(), len(self.shards))] for id_ in ids)
        names = [
            shard.entries(self.kind) + id_.decode() for shard, id_ in zip(shards, ids, strict=True)
        ]
        return getattr(self.redis, "mget_nonatomic", self.redis.mget)(names)

    def _redis_position(self) -> int:
        """Return how far the slowest shard has come, or -1 during a failover."""
        topics = self.scored.encode(), self.rejected.encode()
        try:
            found = [self.redis.hgetall(shard.progress(self.kind)) for shard in self.shards]
        except FAILURES:
            return -1
        return min(
            sum(int(at) for name, at in each.items() if name.startswith(topics)) for each in found
        )


def get(worker: Child, path: str) -> str:
    try:
        with urllib.request.urlopen(http_address(worker) + path) as response:
            return response.read().decode()
    except urllib.error.HTTPError as error:
        return f"{error.code} {error.read().decode()}"
