"""Commands that move events, and describe them."""

import gc
import logging
from pathlib import Path
from typing import Annotated, Any, Literal, cast

import uvloop
from typer import Argument, Option, Typer

from model_store.errors import FeedscoreError
from scorers import Kind
from scorers.events.event_files import read_events
from scorers.events.files import DataSource
from scorers.events.inputs import Rejection, Vote, as_result
from scorers.events.json_lines import dump_each
from scorers.events.parsing import Parser
from scorers.kinds import KINDS
from streams.commands.options import FIELDS, FORMATS, SCORING, TOPICS, Since, with_settings
from streams.commands.output import write, write_json
from streams.settings import Settings

log = logging.getLogger("feedscore")
app = Typer()
topics_app = Typer(help="Manage the Kafka topics.", no_args_is_help=True)
app.add_typer(topics_app, name="topics")

File = Annotated[
    Path | None, Argument(help=f"{FORMATS}; a book as plain text; else standard input.")
]
Sendable = Literal["posts", "reviews", "books", "votes"]


def _input(settings: Settings, kind: Sendable) -> tuple[str, Parser[Any]]:
    if kind == "votes":
        return settings.votes_topic, Parser(cast(Any, Vote), settings.fields(kind))
    return settings.topic(Kind(kind)), Parser(KINDS[Kind(kind)].event, settings.fields(kind))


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
    for values in read_events(
        DataSource.of_file(file, scorer.parser.prose), kind, scorer.parser, scorer.batch_bytes
    ):
        outcomes = scorer.score_json(values)
        records += len(outcomes)
        rejected += sum(isinstance(outcome, Rejection) for outcome in outcomes)
        write(b"\n".join([*dump_each(list(map(as_result, outcomes))), b""]))
    if rejected:
        raise FeedscoreError(f'{rejected} of {records} records not scored: see their "error"')


@app.command(epilog="Example: feedscore send posts posts.jsonl")
@with_settings(*TOPICS, *FIELDS, "max_message_bytes")
def send(settings: Settings, kind: Sendable, file: File = None) -> None:
    """Publish a file's records to a topic, each keyed by its id."""
    from streams.kafka import clients

    topic, parser = _input(settings, kind)
    batches = read_events(
        DataSource.of_file(file, parser.prose), kind, parser, settings.max_message_bytes
    )
    sent = clients.send(settings, topic, parser, batches)
    log.info("sent %d records to %s", sent, topic)


@app.command(epilog="Example: feedscore tail posts --from-start --count 10")
@with_settings(*TOPICS)
def tail(
    settings: Settings,
    kind: Literal[*(kind.value for kind in Kind), "ranked", "rejected"],  # type: ignore[valid-type]
    from_start: Annotated[bool, Option("--from-start", help="Begin with the oldest.")] = False,
    shadow: Annotated[bool, Option("--shadow", help="The candidate's events.")] = False,
    count: Annotated[int | None, Option(min=1, help="Stop after so many.")] = None,
) -> None:
    """Print scored events, ranks or rejections as JSON Lines."""
    from streams.kafka import clients

    others = {"rejected": settings.rejected_topic, "ranked": settings.ranked_topic}
    topic = others.get(kind) or (settings.shadow_topic if shadow else settings.scored_topic)(
        Kind(kind)
    )
    uvloop.run(clients.tail(settings, topic, from_start, count, write))


@app.command(epilog="Example: feedscore resend posts --since 2h --cause community")
@with_settings(*TOPICS, *FIELDS)
def resend(
    settings: Settings,
    kind: Sendable,
    since: Since = None,
    cause: Annotated[str, Option(help="Only those whose cause holds this text.")] = "",
    dry_run: Annotated[bool, Option("--dry-run", help="Count, and send nothing.")] = False,
) -> None:
    """Send rejected records to their topic again, once the cause is fixed."""
    from streams.kafka import resend

    write_json(resend.resend(settings, *_input(settings, kind), since, cause, dry_run))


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
    from streams.kafka import provisioning, topics

    created = uvloop.run(topics.create(settings, settings.topics, partitions, replication))
    if Kind.REVIEWS in settings.served:
        created += uvloop.run(provisioning.for_corrections(settings, replication))
    if Kind.POSTS in settings.served:
        created += uvloop.run(
            topics.create(settings, [settings.votes_topic], partitions, replication)
        )
        created += uvloop.run(provisioning.for_votes(settings, replication))
    log.info("created %s", ", ".join(created) or "nothing: all the topics exist")


@app.command(epilog="Example: feedscore schema asyncapi > asyncapi.json")
@with_settings(*TOPICS)
def schema(
    settings: Settings,
    document: Annotated[Literal["all", "json-schema", "asyncapi", "openapi"], Argument()] = "all",
) -> None:
    """Print JSON Schema and AsyncAPI for the topics, and OpenAPI for HTTP."""
    from streams.http import schemas

    documents = {
        "json-schema": schemas.json_schema(),
        "asyncapi": schemas.asyncapi(settings),
        "openapi": schemas.openapi(),
    }
    write_json(documents.get(document, documents))
