"""The `feedscore` command. Each command imports what it needs, so that the rest start fast."""

import contextlib
import gc
import logging
import signal
import sys
import time
from pathlib import Path
from typing import Annotated, Literal

import orjson
import typer
import uvloop
from typer import Argument, Option

from model_store.errors import FeedscoreError
from scorers import Kind
from scorers.errors import MissingExtraError
from scorers.events import SCHEMAS, Rejection, as_result
from scorers.lines import dump_each
from scorers.parsing import Parser
from streams import terminal
from streams.settings import REJECTED_TOPIC, Settings
from streams.terminal import with_settings

log = logging.getLogger("feedscore")

app = typer.Typer(
    help="Score Kafka streams of posts and reviews for popularity and spoilers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
topics_app = typer.Typer(help="Manage the Kafka topics.", no_args_is_help=True)
app.add_typer(topics_app, name="topics")

TOPICS = ["kafka", "posts_topic", "reviews_topic"]
FIELDS = ["posts_fields", "reviews_fields"]
SCORING = ["device", "threads", "models", "threshold", "mask_style", "hide_out_of_scope"]

File = Annotated[Path | None, Argument(help="JSON Lines or CSV, or .gz; else standard input.")]


@app.command(epilog="Example: feedscore demo --seconds 30")
def demo(
    seconds: Annotated[float | None, Option(min=0, help="Stop after so long.")] = None,
) -> None:
    """Start Kafka, Redis and a worker, send sample traffic, and show it scored."""
    from streams.demo import run

    run(seconds)


@app.command(epilog="Example: feedscore services --data-dir data")
@with_settings("posts_topic", "reviews_topic")
def services(
    settings: Settings,
    kafka_port: Annotated[int, Option(min=0, max=65535, help="0 is any free port.")] = 9092,
    redis_port: Annotated[int, Option(min=0, max=65535, help="0 is any free port.")] = 6379,
    data_dir: Annotated[Path | None, Option(file_okay=False, help="Keep the data here.")] = None,
) -> None:
    """Run Apache Kafka and Redis on loopback, with the topics, until stopped."""
    from streams.local.services import local_services

    with (
        contextlib.suppress(KeyboardInterrupt),
        local_services(settings.topics, kafka_port, redis_port, data_dir) as running,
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
    """Score the posts and reviews topics, and serve HTTP, until stopped."""
    from streams.worker import run

    run(settings)


@app.command(epilog="Example: feedscore score reviews reviews.jsonl > scored.jsonl")
@with_settings(*SCORING, *FIELDS)
def score(
    settings: Settings,
    kind: Kind,
    file: File = None,
    model: Annotated[str | None, Option(help="A name, name@version or a bundle's folder.")] = None,
) -> None:
    """Score a file with no services: one line of JSON for each record, in order."""
    scorer = settings.scorer(kind, model)
    gc.freeze()
    records = rejected = 0
    for values in terminal.read(file, scorer.parser.columns, scorer.batch_bytes):
        outcomes = scorer.score_json(values)
        records += len(outcomes)
        rejected += sum(isinstance(outcome, Rejection) for outcome in outcomes)
        terminal.write(b"\n".join([*dump_each(list(map(as_result, outcomes))), b""]))
    if rejected:
        raise FeedscoreError(f'{rejected} of {records} records not scored: see their "error"')


@app.command(epilog="Example: feedscore send posts posts.jsonl")
@with_settings(*TOPICS, *FIELDS, "max_message_bytes")
def send(settings: Settings, kind: Kind, file: File = None) -> None:
    """Publish a file's records to a topic, each keyed by its id."""
    from streams import clients

    topic, parser = settings.topic(kind), Parser(SCHEMAS[kind], settings.fields(kind))
    batches = terminal.read(file, parser.columns, settings.max_message_bytes)
    sent = uvloop.run(clients.send_all(settings, topic, parser, batches))
    log.info("sent %d records to %s", sent, topic)


@app.command(epilog="Example: feedscore tail posts --from-start --count 10")
@with_settings(*TOPICS)
def tail(
    settings: Settings,
    kind: Literal["posts", "reviews", "rejected"],
    from_start: Annotated[bool, Option("--from-start", help="Begin with the oldest.")] = False,
    count: Annotated[int | None, Option(min=1, help="Stop after so many.")] = None,
) -> None:
    """Print scored events, or rejections, as JSON Lines."""
    from streams import clients

    topic = REJECTED_TOPIC if kind == "rejected" else settings.scored_topic(Kind(kind))
    uvloop.run(clients.tail(settings.kafka, topic, from_start, count, terminal.write))


@topics_app.command(epilog="Example: feedscore topics create --partitions 12 --replication 3")
@with_settings(*TOPICS)
def create(
    settings: Settings,
    partitions: Annotated[int, Option(min=1)] = 4,
    replication: Annotated[
        int | None, Option(min=1, help="3, or as many as there are brokers.")
    ] = None,
) -> None:
    """Create the topics that are missing."""
    from streams import topics

    uvloop.run(topics.create(settings.kafka, settings.topics, partitions, replication))


@app.command(epilog="Example: feedscore schema asyncapi > asyncapi.json")
@with_settings(*TOPICS)
def schema(
    settings: Settings,
    document: Annotated[Literal["all", "json-schema", "asyncapi", "openapi"], Argument()] = "all",
) -> None:
    """Print JSON Schema and AsyncAPI for the topics, and OpenAPI for HTTP."""
    from streams import schemas

    documents = {
        "json-schema": schemas.json_schema(),
        "asyncapi": schemas.asyncapi(settings),
        "openapi": schemas.openapi(),
    }
    layout = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    terminal.write(orjson.dumps(documents.get(document, documents), option=layout))


@app.command(epilog="Example: feedscore train posts my_posts.csv --name mine")
@with_settings("models")
def train(
    settings: Settings,
    kind: Kind,
    files: Annotated[list[Path], Argument(help="JSON Lines or CSV, or .gz.")],
    name: Annotated[str, Option(help="The new version becomes this name's current one.")],
    test: Annotated[list[Path] | None, Option(help="A file to evaluate on only.")] = None,
    credits: Annotated[Path | None, Option(exists=True, help="TOML: each file's terms.")] = None,
    base_model: Annotated[
        str, Option(help="A BERT-style encoder on Hugging Face, or a folder.")
    ] = "sentence-transformers/all-MiniLM-L6-v2",
    epochs: Annotated[int | None, Option(min=1)] = None,
    seed: int = 0,
) -> None:
    """Train a model in torch, export it to ONNX and publish it as a bundle."""
    from model_store import bundle

    bundle.check_name(name)
    try:
        from scorers.training import popularity, spoiler, tables
    except ModuleNotFoundError as missing:
        raise MissingExtraError("train", missing) from missing

    store = settings.models or bundle.USER_STORE
    job = tables.Job(name, files, test or [], credits, base_model, store, epochs, seed)
    trained = (popularity if kind == Kind.POSTS else spoiler).train(job)
    print(trained.manifest.model_dump_json(include={"metrics"}, indent=2))
    log.info("published %s", trained.folder)


def prepare_process() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    # It logs each failed connection, and then raises or retries.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    # A batch makes thousands of short-lived objects and no cycles, so few collections pay.
    gc.set_threshold(100_000, 5, 5)


def main() -> None:
    prepare_process()
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        app(prog_name="feedscore")
    except FeedscoreError as error:
        sys.exit(f"feedscore: {error}")


if __name__ == "__main__":
    main()
