"""The `feedscore` command. Each command imports what it needs, so that the rest start fast."""

import gc
import logging
import signal
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from model_store.errors import FeedscoreError
from scorers import Device, Kind

if TYPE_CHECKING:
    from streams.settings import Settings

app = typer.Typer(
    help="Score Kafka streams of posts and reviews for popularity and spoilers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
topics_app = typer.Typer(help="Manage the Kafka topics.", no_args_is_help=True)
app.add_typer(topics_app, name="topics")

Kafka = Annotated[str | None, Option(help="Bootstrap servers, or FEEDSCORE_KAFKA.")]
Redis = Annotated[str | None, Option(help="Redis URL, or FEEDSCORE_REDIS.")]
OnDevice = Annotated[Device | None, Option(help="Where the models run, or FEEDSCORE_DEVICE.")]
Threads = Annotated[int | None, Option(help="Threads for a large model, or FEEDSCORE_THREADS.")]
Model = Annotated[str | None, Option(help="A name, name@version or a bundle's folder.")]
File = Annotated[Path | None, Argument(help="JSON Lines or CSV, or .gz; else standard input.")]


class Watched(StrEnum):
    POSTS = "posts"
    REVIEWS = "reviews"
    REJECTED = "rejected"


@app.command()
def demo(
    seconds: Annotated[float | None, Option(min=0, help="Stop after so long.")] = None,
) -> None:
    """Start Kafka, Redis and a worker, send sample traffic, and show it scored."""
    from streams.demo import run

    run(seconds)


@app.command()
def services(
    kafka_port: Annotated[int, Option(min=0, max=65535, help="0 is any free port.")] = 9092,
    redis_port: Annotated[int, Option(min=0, max=65535, help="0 is any free port.")] = 6379,
    data_dir: Annotated[Path | None, Option(file_okay=False, help="Keep the data here.")] = None,
) -> None:
    """Run Apache Kafka and Redis on loopback, with the topics, until stopped."""
    import contextlib
    import time

    from streams.local.services import local_services

    with (
        contextlib.suppress(KeyboardInterrupt),
        local_services(kafka_port, redis_port, data_dir) as running,
    ):
        for name, value in running.environment.items():
            print(f"export {name}={value}", flush=True)
        logging.getLogger("feedscore").info("Kafka and Redis are ready; Ctrl-C stops them")
        while True:
            running.check()
            time.sleep(0.5)


@app.command()
def worker(
    kafka: Kafka = None,
    redis: Redis = None,
    device: OnDevice = None,
    threads: Threads = None,
    posts_model: Model = None,
    reviews_model: Model = None,
) -> None:
    """Score the posts and reviews topics until stopped."""
    settings = _settings(**locals())
    from streams import worker

    pipelines = worker.load_pipelines(settings)
    collect_less_often()
    worker.run(settings, pipelines)


@app.command(epilog="Example: feedscore score reviews reviews.jsonl > scored.jsonl")
def score(
    kind: Kind,
    file: File = None,
    model: Model = None,
    device: OnDevice = None,
    threads: Threads = None,
) -> None:
    """Score a file with no services: one line of JSON for each record, in order."""
    import orjson

    from scorers.events import Rejection, as_result

    scorer = _settings(device=device, threads=threads).scorer(kind, model)
    collect_less_often()
    records = rejected = 0
    for values in _read(kind, file, scorer.batch_bytes):
        outcomes = scorer.score_json(values)
        records += len(outcomes)
        rejected += sum(isinstance(outcome, Rejection) for outcome in outcomes)
        _write(b"\n".join([orjson.dumps(as_result(outcome)) for outcome in outcomes]) + b"\n")
    if rejected:
        raise FeedscoreError(f'{rejected} of {records} records not scored: see their "error"')


@app.command(epilog="Example: feedscore send posts posts.jsonl")
def send(kind: Kind, file: File = None, kafka: Kafka = None) -> None:
    """Publish a file's records to a topic, each keyed by its id."""
    import uvloop

    from streams import clients

    sent = uvloop.run(clients.send_all(_settings(kafka=kafka), kind, _read(kind, file, 1_000_000)))
    logging.getLogger("feedscore").info("sent %d records to %s", sent, kind)


@app.command(epilog="Example: feedscore tail posts --from-start --count 10")
def tail(
    kind: Watched,
    from_start: Annotated[bool, Option("--from-start", help="Begin with the oldest.")] = False,
    count: Annotated[int | None, Option(min=1, help="Stop after so many.")] = None,
    kafka: Kafka = None,
) -> None:
    """Print scored events, or rejections, as JSON Lines."""
    import uvloop

    from streams import clients, topics

    topic = topics.REJECTED if kind == Watched.REJECTED else topics.scored(kind)
    uvloop.run(clients.tail(_settings(kafka=kafka).kafka, topic, from_start, count, _write))


@topics_app.command()
def create(
    partitions: Annotated[int, Option(min=1)] = 4,
    replication: Annotated[int, Option(help="-1 is the broker's default.")] = -1,
    kafka: Kafka = None,
) -> None:
    """Create the topics that are missing."""
    import uvloop

    from streams import topics

    uvloop.run(topics.create(_settings(kafka=kafka).kafka, partitions, replication))


@app.command(epilog="Example: feedscore train posts my_posts.csv --name mine")
def train(
    kind: Kind,
    files: Annotated[list[Path], Argument(help="JSON Lines or CSV, or .gz.")],
    name: Annotated[str, Option(help="The new version becomes this name's current one.")],
    test: Annotated[list[Path] | None, Option(help="A file to evaluate on only.")] = None,
    credits: Annotated[Path | None, Option(exists=True, help="TOML: each file's terms.")] = None,
    base_model: Annotated[
        str, Option(help="A BERT-style encoder on Hugging Face, or a folder.")
    ] = "sentence-transformers/all-MiniLM-L6-v2",
    models: Annotated[Path | None, Option(help="The store, or FEEDSCORE_MODELS.")] = None,
    epochs: Annotated[int | None, Option(min=1)] = None,
    seed: int = 0,
) -> None:
    """Train a model in torch, export it to ONNX and publish it as a bundle."""
    from model_store import bundle
    from scorers.errors import MissingExtraError

    bundle.check_name(name)
    try:
        from scorers.training import popularity, spoiler, tables
    except ModuleNotFoundError as missing:
        raise MissingExtraError("train", missing) from missing

    store = _settings(models=models).models or bundle.USER_STORE
    job = tables.Job(name, files, test or [], credits, base_model, store, epochs, seed)
    trained = (popularity if kind == Kind.POSTS else spoiler).train(job)
    print(trained.manifest.model_dump_json(include={"metrics"}, indent=2))
    logging.getLogger("feedscore").info("published %s", trained.folder)


def _settings(**flags: Any) -> "Settings":
    from streams.settings import Settings

    return Settings.read(**flags)


def _read(kind: Kind, path: Path | None, batch_bytes: int) -> Iterator[list[bytes]]:
    """A file's records, with a progress bar if one would not get in the way."""
    from scorers.events import REQUIRED_FIELDS
    from scorers.files import open_binary, read_batches

    with open_binary(path) as file:
        batches = read_batches(file, path, REQUIRED_FIELDS[kind], batch_bytes)
        if not (path and path.is_file() and sys.stderr.isatty()):
            yield from batches
            return
        from rich.console import Console
        from rich.progress import Progress

        console = Console(stderr=True)
        with Progress(console=console, transient=True, redirect_stdout=False) as progress:
            task = progress.add_task(str(kind), total=path.stat().st_size)
            for batch in batches:
                yield batch
                progress.update(task, completed=file.tell())


def _write(lines: bytes) -> None:
    sys.stdout.buffer.write(lines)
    sys.stdout.buffer.flush()


def collect_less_often() -> None:
    """A batch makes thousands of short-lived objects and no cycles, so few collections pay."""
    gc.freeze()
    gc.set_threshold(100_000, 5, 5)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("feedscore").setLevel(logging.INFO)
    # It logs each failed connection, and then raises or retries.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        app(prog_name="feedscore")
    except FeedscoreError as error:
        sys.exit(f"feedscore: {error}")


if __name__ == "__main__":
    main()
