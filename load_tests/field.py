"""Who runs in a load test, and how one of them is started on topics of its own."""

import signal
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from load_tests.client import Client
from load_tests.launch import WORKER, contender, launch
from load_tests.peers.environments import peer
from streams.local.processes import Child
from streams.local.services import PARTITIONS, Services

PLAIN_FAUST = "plain Faust"
PEERS = {
    "Quix Streams": ("quix", "quix"),
    "Bytewax": ("bytewax", "bytewax_flow"),
    "FastStream": ("faststream", "faststream_app"),
    PLAIN_FAUST: ("faust", "plain_faust"),
}


@dataclass(frozen=True)
class Contender:
    name: str
    command: tuple[str, ...]
    processes: int = 1

    def given(self, *variables: str, name: str | None = None) -> "Contender":
        return Contender(name or self.name, ("env", *variables, *self.command), self.processes)


FEEDSCORE = Contender("feedscore", (*WORKER,))
TWO_PROCESSES = Contender("feedscore, 2 processes", (*WORKER, "--processes", "2"), 2)
ECHO = Contender("aiokafka echo", (*contender("bare_aiokafka"),))
NO_OP = Contender("feedscore, transport only", (*contender("no_op"),))


def peers() -> list[Contender]:
    return [Contender(name, (*peer(*where),)) for name, where in PEERS.items()]


@dataclass(frozen=True)
class Runner:
    client: Client
    worker: Child
    group: str

    def topic(self, kind: str) -> str:
        return f"{self.group}-{kind}"

    def scored(self, kind: str) -> str:
        return f"{self.topic(kind)}.scored"


@contextmanager
def running(
    services: Services,
    who: Contender,
    *kinds: str,
    partitions: int = PARTITIONS,
    **settings: object,
) -> Iterator[Runner]:
    group = uuid.uuid4().hex[:12]
    topics = {f"{kind}_topic": f"{group}-{kind}" for kind in kinds}
    own = {"group": group, "kinds": ",".join(kinds), "redis_prefix": f"{group}:", "device": "cpu"}
    with closing(Client(services.kafka)) as client:
        for topic in topics.values():
            client.create(topic, partitions)
            client.create(f"{topic}.scored", partitions)
        client.skip_to_end(group, *topics.values())
        worker = launch(services, who.command, group, **own | topics | settings)
        try:
            worker.wait_until(lambda: worker.log.read_text().count("INFO ready") == who.processes)
            yield Runner(client, worker, group)
        finally:
            worker.stop(signal.SIGKILL)
