"""Wall time of each way in, on one post, a thousand and a million, and of starting up.

python -m load_tests.interfaces [--data DIR]
"""

import http.client
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import orjson
import typer

import scorers
from load_tests import corpus, report
from load_tests.field import FEEDSCORE, running
from load_tests.http_costs import call
from load_tests.launch import FEEDSCORE as COMMAND
from streams.http.bodies import MAX_EVENTS
from streams.local.demo import http_address
from streams.local.services import local_services
from streams.settings import Settings

SIZES = 1, 1000, 1_000_000


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(f"{statistics.median(times):.2g}")


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)


def main(data: Path | None = None) -> None:
    titled = [post for post in corpus.posts(data, 400_000) if post["title"].strip()]
    scorer, found = scorers.load("posts"), {}
    with local_services(Settings().topics) as services, tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        with running(services, FEEDSCORE, *scorers.Kind) as runner:
            ready = round(time.perf_counter() - started, 1)
            address = http_address(runner.worker).removeprefix("http://")

            def over_http(bodies: list[bytes]) -> None:
                with closing(http.client.HTTPConnection(address)) as connection:
                    for body in bodies:
                        call(connection, "/v1/posts/score", body)

            for size in SIZES:
                posts = [post | {"id": n} for n, post in enumerate(islice(cycle(titled), size))]
                (file := Path(folder, "posts.jsonl")).write_bytes(
                    b"\n".join(map(orjson.dumps, posts))
                )
                bodies = [
                    orjson.dumps(posts[at : at + MAX_EVENTS]) for at in range(0, size, MAX_EVENTS)
                ]
                ways = {
                    "score": partial(run, *COMMAND, "score", "posts", file),
                    "replay": partial(run, *COMMAND, "replay", "posts", "--file", file, "--json"),
                    "HTTP": partial(over_http, bodies),
                    "Python": partial(scorer.score, posts),
                }
                for name, way in ways.items():
                    found.setdefault(name, {})[f"{size:,}"] = seconds(way, 5 if size < 10**5 else 1)
    report.table("Seconds for so many posts", found)
    starts = {
        "--help": seconds(partial(run, *COMMAND, "--help")),
        "scorers.load": seconds(
            partial(run, sys.executable, "-c", "import scorers; scorers.load('posts')")
        ),
        "worker, with making its topics": ready,
    }
    report.table("Start-up", {name: {"seconds": value} for name, value in starts.items()})


if __name__ == "__main__":
    typer.run(main)
