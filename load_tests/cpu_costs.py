"""Worker CPU for each event: user and system time of all its threads."""

import signal
import statistics
import time
import uuid
from contextlib import closing
from dataclasses import dataclass

import orjson
import psutil
from rich.console import Console
from rich.progress import track

from load_tests import corpus
from load_tests.client import Client
from load_tests.launch import WORKER, contender, launch, start_afresh
from load_tests.parity import TOLERANCE
from streams.local.services import Services

WARM_UP_SHARE = 0.05


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str]
    kind: str = "posts"
    share: float = 1.0
    """Of the events. A slow contender gets fewer."""


CONTENDERS = [
    Contender("bare_aiokafka", contender("bare_aiokafka")),
    Contender("feedscore_no_op", contender("no_op")),
    Contender("feedscore_posts", WORKER),
    Contender("plain_faust_posts", contender("plain_faust"), share=0.25),
    Contender("feedscore_reviews", WORKER, kind="reviews"),
]


@dataclass(frozen=True)
class Run:
    cpu_microseconds: float
    per_second: float
    popularity: dict[str, float]


def run_once(services: Services, contender: Contender, events: list[corpus.Event]) -> Run:
    """Time a warm worker through a backlog, which is sent while the worker is frozen."""
    events = events[: int(len(events) * contender.share)]
    warm_up = max(int(len(events) * WARM_UP_SHARE), 1)
    group, output = uuid.uuid4().hex, f"{contender.kind}.scored"
    settings = {"group": group, "device": "cpu", "threads": 1}
    with closing(Client(services.kafka)) as client:
        start_afresh(services, client, group)
        starts, before = client.ends(output), client.count(output)
        with launch(services, contender.command, contender.name, **settings) as worker:
            client.send(contender.kind, events[:warm_up])
            client.wait_for(before + warm_up, [output], worker.check)

            process = psutil.Process(worker.process.pid)
            process.suspend()
            client.send(contender.kind, events[warm_up:])
            cpu, started = sum(process.cpu_times()[:2]), time.monotonic()
            process.resume()
            client.wait_for(before + len(events), [output], worker.check)
            cpu, seconds = sum(process.cpu_times()[:2]) - cpu, time.monotonic() - started
            worker.stop(signal.SIGKILL)
        results = [orjson.loads(message.value()) for message in client.read(starts)]

    if sorted(result["id"] for result in results) != sorted(event["id"] for event in events):
        raise RuntimeError(f"{contender.name} did not give one output for each event")
    timed = len(events) - warm_up
    popularity = {each["id"]: each["popularity"] for each in results if "popularity" in each}
    return Run(cpu / timed * 1e6, timed / seconds, popularity)


def measure(
    services: Services, events: dict[str, list[corpus.Event]], rounds: int
) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {each.name: [] for each in CONTENDERS}
    for each in track(CONTENDERS * rounds, "measuring", console=Console(stderr=True)):
        runs[each.name].append(run_once(services, each, events[each.kind]))

    ours, theirs = runs["feedscore_posts"][0].popularity, runs["plain_faust_posts"][0].popularity
    agreeing = statistics.mean(abs(ours[id_] - theirs[id_]) <= TOLERANCE for id_ in theirs)
    # The yardstick cuts a title at the model's window, so the rare longer one may differ.
    if agreeing < 0.999:
        raise RuntimeError(f"plain Faust and feedscore agree on only {agreeing:.2%} of the posts")
    return runs
