"""Replay's memory on 100,000 and on a million posts, and its speed beside the worker's.

python -m load_tests.replay_costs [--data DIR]
"""

import os
import subprocess
import time
from contextlib import closing
from itertools import cycle
from pathlib import Path

import orjson
import psutil
import typer

from load_tests import corpus, cpu_costs, field
from load_tests.client import Client
from load_tests.launch import FEEDSCORE
from streams.local.services import Services, local_services
from streams.settings import Settings

SIZES = 100_000, 1_000_000


def replay(services: Services, expected: int) -> dict[str, int]:
    """The whole command, from its start to its report."""
    command, started = [*FEEDSCORE, "replay", "posts", "--json"], time.monotonic()
    process = psutil.Popen(command, stdout=subprocess.PIPE, env=os.environ | services.environment)
    # Sampled, since the peak that the kernel reports for a child starts from its parent's size.
    peak = 0
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    counts = orjson.loads(process.stdout.read())["counts"]
    if counts["read"] != expected:
        raise RuntimeError(f"sent {expected} posts, but the replay counts {counts}")
    return {
        "peak_megabytes": peak // 10**6,
        "events_per_second": round(expected / (time.monotonic() - started)),
    }


def main(data: Path | None = None) -> None:
    posts = [post for post in corpus.posts(data, 200_000) if post["title"].strip()]
    found, sent = {}, 0
    with local_services(Settings().topics) as services, closing(Client(services.kafka)) as client:
        for size in SIZES:
            numbered = zip(range(sent, sent := size), cycle(posts))
            client.send("posts", (post | {"id": number} for number, post in numbered))
            found[f"replay_{size}"] = replay(services, size)
        live = cpu_costs.measure(services, "posts", {field.FEEDSCORE: 160_000}, posts, 1)
    found["worker"] = {"events_per_second": round(live["feedscore"].per_second[0])}
    print(orjson.dumps(found, option=orjson.OPT_INDENT_2).decode())


if __name__ == "__main__":
    typer.run(main)
