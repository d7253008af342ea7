"""Commands that learn from labelled data: train, evaluate and explain."""

import logging
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from model_store.store import check_name
from scorers import Kind
from scorers.errors import DataError, MissingExtraError
from scorers.events.files import DataSource
from scorers.kinds import KINDS
from streams.commands.options import (
    CORRECTIONS,
    FIELDS,
    FORMATS,
    RUNNING,
    TOPICS,
    AsJson,
    Model,
    Since,
    Until,
    label_source,
    read_corrections,
    with_settings,
)
from streams.commands.output import write_figures, write_json, write_sections, write_table
from streams.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

    from scorers.evaluation.datasets import ReadOptions

log = logging.getLogger("feedscore")
app = Typer()

Files = Annotated[list[Path] | None, Argument(help=f"{FORMATS}.")]
Topic = Annotated[str | None, Option(help="Read this topic, with or in place of files.")]
Labels = Annotated[
    str | None, Option(help="Scores or ratings by id, from a file or topic:NAME; or `corrections`.")
]
Split = Annotated[
    Literal["train", "dev", "test", "all"] | None,
    Option(help="Rows to use. By default: test in a file with a `split` column, else all."),
]
MostRows = Annotated[int, Option(min=100, help="From a larger source, take a random sample.")]
MAX_ROWS = 2_000_000


@app.command(epilog="Example: feedscore train posts my_posts.csv --name mine")
@with_settings("models", "label_age_seconds", *TOPICS, *FIELDS)
def train(
    settings: Settings,
    kind: Kind,
    files: Files = None,
    name: Annotated[str, Option(help="The new version becomes this name's current one.")] = "mine",
    topic: Topic = None,
    since: Since = None,
    until: Until = None,
    labels: Labels = None,
    architecture: Annotated[str, Option(help="See docs/training.md.")] = "feedscore",
    base_model: Annotated[
        str, Option(help="An encoder on Hugging Face, or a folder.")
    ] = "sentence-transformers/all-MiniLM-L6-v2",
    start_from: Annotated[
        str | None, Option("--from", help="Reviews: continue from this model's weights.")
    ] = None,
    teacher: Annotated[list[str] | None, Option(help="A model to distil.")] = None,
    unlabelled: Annotated[list[Path] | None, Option(help="Text for the teachers to label.")] = None,
    test: Annotated[list[Path] | None, Option(help="A file to evaluate on only.")] = None,
    split_by: Annotated[
        Literal["time", "item"] | None, Option(help="By default: time for posts, item for reviews.")
    ] = None,
    base_rate: Annotated[
        float, Option(min=0.0001, max=0.9, help="The share of your sentences that are spoilers.")
    ] = 0.03,
    link_encoder: Annotated[
        bool, Option("--link-encoder", help="Books: name the encoder, and do not copy it in.")
    ] = False,
    credits: Annotated[Path | None, Option(exists=True, help="TOML: each file's terms.")] = None,
    history: Annotated[
        Path | None, Option(exists=True, help="Markdown for the card: how the base model was made.")
    ] = None,
    epochs: Annotated[
        int | None, Option(min=0, help="0 only quantises and calibrates a trained reviews model.")
    ] = None,
    learning_rate: Annotated[float | None, Option(min=0)] = None,
    most_rows: MostRows = MAX_ROWS,
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
    json: AsJson = False,
) -> None:
    """Train in torch, export to ONNX and publish a bundle. Run it again to resume."""
    check_name(name)
    if (start_from or epochs == 0) and (kind, architecture) != (Kind.REVIEWS, "feedscore"):
        raise DataError("--from and --epochs 0 are for the feedscore architecture for reviews")
    sources = _sources(settings, kind, files, topic, since, until)
    try:
        from scorers.training.job import TrainingJob

        trainer = KINDS[kind].trainer
    except ModuleNotFoundError as missing:
        raise MissingExtraError("train", missing) from missing

    job = TrainingJob(
        kind=kind,
        name=name,
        store=settings.model_store,
        sources=sources,
        base_model=base_model,
        architecture=architecture,
        read_options=_read_options(settings, kind, labels, most_rows, split_by),
        tests=list(map(DataSource.of_file, test or [])),
        teachers=teacher or [],
        unlabelled=list(map(DataSource.of_file, unlabelled or [])),
        start_from=start_from,
        history=history.read_text("utf-8") if history else "",
        link_encoder=link_encoder,
        credits=credits,
        epochs=epochs,
        learning_rate=learning_rate,
        base_rate=base_rate,
        seed=seed,
        command=_this_command(),
    )
    manifest = trainer(job).manifest
    if json:
        write_json({"name": name, "version": manifest.version, "metrics": manifest.metrics})
    else:
        write_figures(*next(iter(manifest.metrics.items())))
    log.info("published %s in %s", manifest.reference, settings.model_store.location)


@app.command(epilog="Example: feedscore evaluate reviews sentences.csv --model mine")
@with_settings(*RUNNING, "threshold", *TOPICS, *FIELDS)
def evaluate(
    settings: Settings,
    kind: Kind,
    files: Files = None,
    model: Model = "default",
    topic: Topic = None,
    since: Since = None,
    until: Until = None,
    labels: Labels = None,
    split: Split = None,
    context: Annotated[bool, Option(help="Let the model read neighbouring sentences.")] = True,
    most_rows: MostRows = MAX_ROWS,
    json: AsJson = False,
) -> None:
    """Measure a model, as it is served, on labelled data."""
    from scorers.evaluation.bootstrap import Scores, estimate
    from scorers.reviews.metrics import threshold_table

    scorer = settings.scorer(kind, model)
    sources = _sources(settings, kind, files, topic, since, until)
    table = _table(kind, sources, _read_options(settings, kind, labels, most_rows), split)
    table, spec = table[table.label.notna()].reset_index(drop=True), KINDS[kind]
    if not (measures := list(spec.metrics.measures(table))):
        raise DataError(
            f"nothing to measure: the rows need different `{spec.dataset.LABEL}` labels"
        )
    values = spec.metrics.predict(scorer.model, table, context)
    figures = estimate(measures, Scores(values, scorer.threshold))
    thresholds = {
        name: threshold_table(Scores(values[rows.index], scorer.threshold), rows.label.to_numpy())
        for name, rows in table.groupby("source", sort=False)
        if scorer.hides
    }
    if json:
        write_json({"model": scorer.identity, "figures": figures, "thresholds": thresholds})
        return
    write_figures(scorer.model.manifest.reference, figures)
    for source, rows in thresholds.items():
        write_table(f"Thresholds on {source}", list(rows[0]), [row.values() for row in rows])


@app.command(epilog="Example: feedscore explain posts my_posts.csv --report words.html")
@with_settings(*RUNNING, *TOPICS, *FIELDS)
def explain(
    settings: Settings,
    kind: Kind,
    files: Files = None,
    model: Model = "default",
    title: Annotated[str | None, Option(help="Score this title in every known community.")] = None,
    report: Annotated[Path | None, Option(help="Write tables and pictures as HTML.")] = None,
    topic: Topic = None,
    since: Since = None,
    until: Until = None,
    labels: Labels = None,
    split: Split = None,
    json: AsJson = False,
) -> None:
    """Show what moves a model: its top words, or for books each readability index."""
    from scorers.evaluation.report import verdict_of, write_page

    scorer, table = settings.scorer(kind, model), None
    if files or topic or not title:
        sources = _sources(settings, kind, files, topic, since, until)
        table = _table(kind, sources, _read_options(settings, kind, labels, MAX_ROWS), split)
    sections = KINDS[kind].explain(scorer.model, table, title)
    if report:
        write_page(
            report, f"What moves {scorer.model.manifest.reference}", sections, verdict_of(sections)
        )
    if json:
        write_json({"model": scorer.identity} | {each.key: each.rows for each in sections})
        return
    write_sections(sections, verdict_of(sections))


def _sources(
    settings: Settings,
    kind: Kind,
    files: list[Path] | None,
    topic: str | None,
    since: str | None,
    until: str | None,
) -> list[DataSource]:
    sources = list(map(DataSource.of_file, files or []))
    if topic:
        from streams.kafka.range_reader import TopicRange

        sources.append(
            TopicRange.freeze(settings, topic, since, until).as_source(settings.fields(kind))
        )
    elif since or until:
        raise DataError("--since and --until choose from a topic: give --topic too")
    if not sources:
        raise DataError("give a file, or --topic")
    return sources


def _read_options(
    settings: Settings,
    kind: Kind,
    labels: str | None,
    most_rows: int,
    split_by: Literal["time", "item"] | None = None,
) -> "ReadOptions":
    from scorers.evaluation.datasets import ReadOptions

    source = corrections = None
    if labels and kind == Kind.REVIEWS:
        if labels != CORRECTIONS:
            raise DataError(
                f"reviews take only `--labels {CORRECTIONS}`; other labels go in the rows"
            )
        corrections = read_corrections(settings)
    elif labels:
        source = label_source(settings, labels)
    return ReadOptions(
        settings.fields(kind), source, corrections, split_by, most_rows, settings.label_age_seconds
    )


def _table(
    kind: Kind, sources: list[DataSource], read_options: "ReadOptions", split: Split
) -> "pd.DataFrame":
    from scorers.evaluation import datasets

    table = datasets.joined([KINDS[kind].dataset.read(source, read_options) for source in sources])
    return datasets.of_split(table, split)


def _this_command() -> str:
    """Return the command for the model card, with no folder's name, address or secret."""
    shown, words = ["feedscore"], iter(sys.argv[1:])
    for word in words:
        if word.startswith(("--kafka", "--models", "--schema-registry")):
            if "=" not in word:
                next(words)
        else:
            option, equals, value = word.rpartition("=")
            shown.append(option + equals + (Path(value).name if Path(value).exists() else value))
    return shlex.join(shown)
