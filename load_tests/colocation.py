"""The latency of posts under each setting for running beside the broker, and beside books.

python -m load_tests.colocation [--data DIR]
"""

import os
from pathlib import Path

import typer

from load_tests import corpus, latency, report
from load_tests.field import FEEDSCORE
from streams.local.services import local_services
from streams.settings import Settings

LOADS = {"200/s": (200, 5.0), "2,000/s": (2000, 2.0)}


def main(data: Path | None = None, rounds: int = 3) -> None:
    posts = [post for post in corpus.posts(data, 10_000) if post["title"].strip()]
    with local_services(Settings().topics, java_options=latency.ROOMY_BROKER) as services:
        socket = f"FEEDSCORE_REDIS={services.redis_socket}"
        pinned = f"FEEDSCORE_CPUS={max(os.sched_getaffinity(0))}"
        choices = {"defaults": (), "Unix socket": (socket,), "pinned": (pinned,)}
        choices["both"] = socket, pinned
        plans = {name: (FEEDSCORE.given(*variables), LOADS) for name, variables in choices.items()}
        plans["behind books"] = (
            FEEDSCORE,
            {"200/s": LOADS["200/s"]},
            ("books", corpus.books(data, 60)),
        )
        runs = {name: [] for name in plans}
        for name, (who, *plan) in list(plans.items()) * rounds:
            runs[name].append(latency.measure(services, who, posts, *plan))
    report.table("p50 / p99 / p99.9 in ms", {n: latency.medians(its) for n, its in runs.items()})


if __name__ == "__main__":
    typer.run(main)
