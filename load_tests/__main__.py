"""Worker CPU for each event, for feedscore and its yardsticks, side by side.

python -m load_tests [--data DIR] [--json FILE]
"""

import signal
import statistics
import sys
import time
import uuid
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import orjson
import psutil
import redis
import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table

from load_tests import corpus
from load_tests.client import Client
from load_tests.parity import TOLERANCE
from streams import topics
from streams.local.processes import Child
from streams.local.services import Services, local_services

ROOT = Path(__file__).parent.parent
WARM_UP_SHARE = 0.05


@dataclass(frozen=True)
class Contender:
    name: str
    module: str
    kind: str = "posts"
    share: float = 1.0
    """Of the events. A slow contender gets fewer."""


CONTENDERS = [
    Contender("bare_aiokafka", "load_tests.contenders.bare_aiokafka"),
    Contender("feedscore_no_op", "load_tests.contenders.no_op"),
    Contender("feedscore_posts", "streams.cli worker"),
    Contender("plain_faust_posts", "load_tests.contenders.plain_faust", share=0.25),
    Contender("feedscore_reviews", "streams.cli worker", kind="reviews"),
]
RATIOS = {
    "transport_cost_vs_bare_aiokafka": ("feedscore_no_op", "bare_aiokafka", "at most 1.6"),
    "posts_vs_plain_faust": ("plain_faust_posts", "feedscore_posts", "at least 5"),
}


@dataclass(frozen=True)
class Run:
    cpu_microseconds: float
    per_second: float
    popularity: dict[str, float]


def measure(services: Services, contender: Contender, events: list[corpus.Event]) -> Run:
    """Time a warm worker through a backlog, which is sent while the worker is frozen."""
    events = events[: int(len(events) * contender.share)]
    warm_up = max(int(len(events) * WARM_UP_SHARE), 1)
    group, output = uuid.uuid4().hex, topics.scored(contender.kind)
    environment = services.environment | {
        "FEEDSCORE_GROUP": group,
        "FEEDSCORE_DEVICE": "cpu",
        "FEEDSCORE_THREADS": "1",
        "PYTHONPATH": str(ROOT),
    }
    with redis.Redis.from_url(services.redis) as store:
        store.flushall()
    with closing(Client(services.kafka)) as client:
        client.skip_to_end(group, "posts", "reviews")
        starts, before = client.ends(output), client.count(output)
        command = [sys.executable, "-m", *contender.module.split()]
        with Child(contender.name, command, services.folder, environment) as worker:
            worker.wait_for_log("ready")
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


def summarise(runs: dict[str, list[Run]]) -> dict:
    ours, theirs = runs["feedscore_posts"][0].popularity, runs["plain_faust_posts"][0].popularity
    agreeing = statistics.mean(abs(ours[id_] - theirs[id_]) <= TOLERANCE for id_ in theirs)
    # The yardstick cuts a title at the model's window, so the rare longer one may differ.
    if agreeing < 0.999:
        raise RuntimeError(f"plain Faust and feedscore agree on only {agreeing:.2%} of the posts")
    cpu = {name: [run.cpu_microseconds for run in some] for name, some in runs.items()}
    return {
        "cpu_microseconds_per_event": {name: [round(x, 2) for x in cpu[name]] for name in cpu},
        "events_per_second": {name: [round(r.per_second) for r in runs[name]] for name in runs},
        "ratios": {
            name: round(statistics.median(a / b for a, b in zip(cpu[x], cpu[y], strict=True)), 2)
            for name, (x, y, _) in RATIOS.items()
        },
    }


def show(summary: dict) -> None:
    costs = Table("worker", "CPU µs an event", "range", "events a second", box=None)
    for name, cpu in summary["cpu_microseconds_per_event"].items():
        rate = statistics.median(summary["events_per_second"][name])
        spread = f"{min(cpu):.1f} to {max(cpu):.1f}"
        costs.add_row(name, f"{statistics.median(cpu):.1f}", spread, f"{rate:,.0f}")
    ratios = Table("ratio", "measured", "target", box=None)
    for name, value in summary["ratios"].items():
        ratios.add_row(name, str(value), RATIOS[name][2])
    Console().print(costs, "", ratios, f"\nText: {summary['text']}")


def main(
    data: Annotated[Path | None, typer.Option(exists=True, help="See docs/performance.md.")] = None,
    json: Annotated[Path | None, typer.Option(help="Write the figures here too.")] = None,
    posts: int = 200_000,
    reviews: int = 1000,
    rounds: int = 3,
) -> None:
    events = {
        "posts": [post for post in corpus.posts(data, posts) if post["title"].strip()],
        "reviews": list({each["text"]: each for each in corpus.reviews(data, reviews)}.values()),
    }
    runs: dict[str, list[Run]] = {contender.name: [] for contender in CONTENDERS}
    with local_services() as services:
        for contender in track(CONTENDERS * rounds, "measuring", console=Console(stderr=True)):
            runs[contender.name].append(measure(services, contender, events[contender.kind]))
    summary = summarise(runs) | {"text": "real" if data else "recombined samples; see --data"}
    show(summary)
    if json:
        json.write_bytes(orjson.dumps(summary, option=orjson.OPT_INDENT_2))


if __name__ == "__main__":
    typer.run(main)
