"""Commands that run until they are stopped."""

import contextlib
import logging
import time
from pathlib import Path
from typing import Annotated, Literal

from typer import Option, Typer

from streams.commands.options import NAMES, with_settings
from streams.errors import SettingsError
from streams.settings import Settings

log = logging.getLogger("feedscore")
app = Typer()


@app.command(epilog="Example: feedscore demo --seconds 30")
def demo(
    seconds: Annotated[float | None, Option(min=0, help="Stop after so long.")] = None,
) -> None:
    """Start Kafka, Redis and a worker, send sample traffic, and show it scored."""
    from streams.local.demo import run

    run(seconds)


@app.command(epilog="Example: feedscore services --data-dir data")
@with_settings(*NAMES)
def services(
    settings: Settings,
    kafka_port: Annotated[int, Option(min=0, max=65535, help="0 is any free port.")] = 9092,
    redis_port: Annotated[int, Option(min=0, max=65535, help="0 is any free port.")] = 6379,
    data_dir: Annotated[Path | None, Option(file_okay=False, help="Keep the data here.")] = None,
    redis_mode: Annotated[
        Literal["single", "sentinel", "cluster"],
        Option(help="How many Redis servers, and in what roles."),
    ] = "single",
) -> None:
    """Run Apache Kafka and Redis on loopback, with the topics, until stopped."""
    from streams.local.services import local_services

    if data_dir and redis_mode != "single":
        raise SettingsError(
            "--data-dir needs a single Redis, since the others take new ports each time"
        )

    topics = [*settings.topics, settings.votes_topic]
    with (
        contextlib.suppress(KeyboardInterrupt),
        local_services(topics, kafka_port, redis_port, data_dir, redis_mode=redis_mode) as running,
    ):
        for name, value in running.environment.items():
            print(f"export {name}={value}", flush=True)
        log.info("Kafka and Redis are ready; Ctrl-C stops them")
        while True:
            running.check()
            time.sleep(0.5)


@app.command(epilog="Example: feedscore worker --kafka broker:9092 --mask-style html")
@with_settings(*Settings.model_fields)
def worker(settings: Settings) -> None:
    """Score the topics, and serve HTTP, until stopped."""
    from streams.worker.supervisor import run_workers

    run_workers(run_worker, settings)


def run_worker(settings: Settings) -> None:
    from streams.http.server import serving
    from streams.worker.app import run

    run(settings, serving)
