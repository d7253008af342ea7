"""`feedscore replay`."""

import gc
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from scorers import Kind
from scorers.events.files import DataSource
from scorers.kinds import KINDS
from streams.commands.options import (
    CORRECTIONS,
    FIELDS,
    MODEL,
    SCORING,
    TOPICS,
    AsJson,
    Model,
    Since,
    Until,
    label_source,
    read_corrections,
    with_settings,
)
from streams.commands.output import write_json, write_sections
from streams.errors import SettingsError
from streams.settings import Settings

app = Typer()

GATE_FAILED = 3
RANKING = [
    name
    for name in Settings.model_fields
    if name.startswith(("feed_", "vote_", "label_", "learning"))
]
BY_SENTENCE = "marks", CORRECTIONS


@app.command(epilog="Example: feedscore replay posts --since 7d --against mine --report a.html")
@with_settings(*TOPICS, *SCORING, *FIELDS, *RANKING, "max_message_bytes")
def replay(
    settings: Settings,
    what: Annotated[
        Literal["posts", "reviews", "books", "feed"], Argument(help="A kind, or the ranked feed.")
    ],
    model: Model = "default",
    against: Annotated[str | None, Option(help=f"A second model. {MODEL}")] = None,
    file: Annotated[Path | None, Option(help="Read this, or - for standard input.")] = None,
    since: Since = None,
    until: Until = None,
    offsets: Annotated[
        str | None, Option(help="FROM-TO, or PARTITION:FROM-TO with commas. TO is left out.")
    ] = None,
    labels: Annotated[
        str | None, Option(help="By id, from a file or topic:NAME; or `marks` or `corrections`.")
    ] = None,
    gate: Annotated[
        Literal["not-worse", "better"] | None,
        Option(help=f"Exit with {GATE_FAILED} unless the second model is shown to be so."),
    ] = None,
    margin: Annotated[float, Option(min=0, help="How much worse still passes not-worse.")] = 0.01,
    top: Annotated[
        int | None, Option(min=1, help="The k of top-k overlap (100), or of a feed's NDCG (10).")
    ] = None,
    posts: Annotated[
        str | None, Option(help="Feed: a file or topic:NAME. By default, the live topics.")
    ] = None,
    votes: Annotated[
        str | None, Option(help="Feed: running totals, from a file or topic:NAME.")
    ] = None,
    pool_hours: Annotated[
        float, Option(min=1, help="Feed: judge it on posts up to this age.")
    ] = 24,
    report: Annotated[Path | None, Option(dir_okay=False, help="Write an HTML report.")] = None,
    output: Annotated[Path | None, Option(dir_okay=False, help="Write each result here.")] = None,
    output_topic: Annotated[
        str | None, Option(help="Publish the last model's events to this topic.")
    ] = None,
    backfill: Annotated[
        bool, Option("--backfill", help="Publish them to the live scored topic, and so to Redis.")
    ] = False,
    json: AsJson = False,
) -> None:
    """Score a range of a topic, or a file, with one model or two, and compare them."""
    kind = Kind.POSTS if what == "feed" else Kind(what)
    refusals = {
        "--posts and --votes are for `replay feed`": what != "feed" and (posts or votes),
        "`replay feed` takes --posts and --votes, and runs one model": what == "feed"
        and (file or against or offsets or labels or output_topic or backfill),
        "--since, --until and --offsets choose from a topic, not a file": file
        and (since or until or offsets),
        "--gate needs --against and --labels": gate and not (against and labels),
        f"--labels {labels} is for reviews": labels in BY_SENTENCE and kind != Kind.REVIEWS,
        "--backfill reads the topic to its end, or it could bring back what was deleted later: "
        "give it no --file, --until, --offsets or --output-topic": backfill
        and (file or until or offsets or output_topic),
        f"{output_topic} is a live topic: choose another, or use --backfill": output_topic
        in [*settings.model_copy(update={"kinds": ",".join(Kind)}).topics],
    }
    for message in (message for message, refused in refusals.items() if refused):
        raise SettingsError(message)
    for path in filter(None, [output, report]):
        if path.resolve() in [
            Path(each).resolve() for each in (file, labels, posts, votes) if each
        ]:
            raise SettingsError(f"{path} is an input: writing to it would destroy it")
        if not path.parent.is_dir():
            raise SettingsError(f"cannot write {path}: there is no such folder")

    if what == "feed":
        from streams.commands.replay_feed import feed_source, replay_feed

        votes = votes or (None if posts else f"topic:{settings.votes_topic}")
        sources = (
            feed_source(settings, posts or f"topic:{settings.topic(kind)}", kind, since, until),
            feed_source(settings, votes, "votes", since, until) if votes else None,
        )
        replay_feed(settings, model, *sources, top or 10, pool_hours, output, report, json)
        return

    from scorers.evaluation.report import write_page
    from scorers.scorer import LiveState
    from streams.kafka.codecs import Codec
    from streams.kafka.range_reader import TopicRange
    from streams.replay import quality, rescoring, sinks
    from streams.replay.report import Questions
    from streams.replay.report import report as make_report

    frozen = (
        None if file else TopicRange.freeze(settings, settings.topic(kind), since, until, offsets)
    )
    cache = rescoring.BatchCache() if labels in BY_SENTENCE else None
    # What is published keeps the moderators' corrections. A mere comparison shows the models' own.
    publishes = kind == Kind.REVIEWS and (backfill or output_topic)
    corrections = read_corrections(settings) if publishes or labels == CORRECTIONS else None
    live = LiveState(cache, corrections if publishes and corrections else {})
    scorers = [settings.scorer(kind, name, live) for name in filter(None, [model, against])]
    known = None
    if labels and labels not in BY_SENTENCE:
        known = quality.read_labels(kind, label_source(settings, labels), settings.fields(kind))
    if frozen:
        batches = rescoring.topic_batches(frozen, scorers[0].batch_bytes)
        ranges = [
            {"topic": topic, "partition": partition, "start": span.start, "end": span.stop}
            for (topic, partition), span in frozen.offsets.items()
        ]
    else:
        source = DataSource.of_file(None if file == Path("-") else file, scorers[0].parser.prose)
        batches = rescoring.file_batches(source, kind, scorers[0])
        ranges = [{"file": source.name}]

    job = rescoring.Rescoring(
        kind,
        scorers,
        Codec(scorers[0].parser, settings),
        cache,
        corrections if labels == CORRECTIONS else None,
    )
    gc.freeze()
    with ExitStack() as stack:
        topic = settings.scored_topic(kind) if backfill else output_topic
        opened = [
            output and sinks.to_file(output),
            topic and sinks.to_topic(settings, topic, job.codec, KINDS[kind].scored),
        ]
        job.run(batches, [stack.enter_context(sink) for sink in opened if sink])

    used = {"since": since, "until": until, "labels": labels and Path(labels).name}
    used |= {"fields": settings.fields(kind)}  # type: ignore[dict-item]
    if scorers[0].hides:
        used |= settings.model_dump(include={"mask_style", "hide_out_of_scope"})
    questions = Questions(known, labels in BY_SENTENCE, top or 100, gate, margin)
    found = make_report(job, questions, ranges, frozen.notes if frozen else [], used)
    if gate:
        settings.model_store.record_gate(scorers[-1].model.manifest, found.passed)
    if report:
        write_page(report, found.heading, found.sections, found.verdict)
    write_json(found.as_json()) if json else write_sections(found.sections, found.verdict)
    if not found.passed:
        raise Exit(GATE_FAILED)
