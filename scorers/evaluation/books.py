"""Read books with their ratings, and measure how well scores tell the successful ones."""

import hashlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from scorers.books import run_head
from scorers.digests import Digest
from scorers.errors import DataError, UnscorableError
from scorers.evaluation import spoilers, tables
from scorers.evaluation.figures import Measure, Numbers, Scores, Statistic, on_rows
from scorers.evaluation.tables import Names, Reading, converted, number
from scorers.files import Source
from scorers.model import Model
from scorers.openings import MOST_CHARACTERS
from scorers.progress import tracked
from scorers.tokens import Floats

NAMES: Names = {
    "text": (),
    "title": (),
    "author": (),
    "genre": (),
    "rating": ("average_rating", "success", "label"),
}
GOOD_RATING = 3.5
ROWS_FOR_A_BOOK = 200
"""What one counts as against `--most-rows`."""


def read(source: Source, reading: Reading) -> pd.DataFrame:
    """Without a `split` column, each author's books stay together."""
    found = map(_opening_only, tables.records(source, NAMES, ["text"], reading.fields))
    rows = tables.latest_sample(source, found, lambda _: ROWS_FOR_A_BOOK, reading.most_rows)
    books = pd.DataFrame(rows, columns=["row", "id", "size", "split", *NAMES], dtype=object)
    refusals = books.text.map(_refusal)
    for cause, refused in books.groupby(refusals):
        tables.leave_out(source, refused.row.tolist(), str(cause))
    if (books := books[refusals.isna()].reset_index(drop=True)).empty:
        raise DataError(f"{source.name} has no book with enough English text")
    if reading.labels:
        books["rating"] = tables.labels_of(books.id, reading.labels, NAMES, "rating")
    else:
        books["rating"] = converted(source, books, "rating", number)
    books["genre"] = books.genre.fillna("").astype(str).str.casefold().str.replace("_", " ")
    books["author"] = books.author.fillna(books.row).astype(str)
    books["presplit"] = books.split.notna().any()
    books["split"] = tables.splits(source, books, "item", books.author)
    return books.assign(
        label=successes(books.rating),
        new_author=~books.author.isin(books.author[books.split != "test"]) & books.presplit,
        document=books.index,
        source=source.name,
    )


def _opening_only(book: tables.Record) -> tables.Record:
    text = book.get("text")
    return book | {"text": text[:MOST_CHARACTERS] if isinstance(text, str) else ""}


def _refusal(text: str) -> str | None:
    try:
        Digest.check(text)
    except UnscorableError as error:
        return ":".join(str(error).split(":")[:2])
    return None


def successes(ratings: pd.Series) -> pd.Series:
    """A column of only 0 and 1 says so itself."""
    if ratings.dropna().isin([0, 1]).all():
        return ratings
    return (ratings >= GOOD_RATING).astype(float).where(ratings.notna())


def measures(books: pd.DataFrame) -> Iterator[Measure]:
    slices = {"all": books}
    if "new_author" in books and 0 < books.new_author.sum() < len(books):
        slices["authors not in train or dev"] = books[books.new_author]
    for name, rows in slices.items():
        if rows.label.nunique() == 2:
            for measure, statistic in ("weighted F1", weighted_f1), ("ROC-AUC", spoilers.roc_auc):
                of = partial(on_rows, statistic, rows.label)
                yield Measure(measure, name, np.arange(len(rows)), of)


def late_measures(outcomes: pd.DataFrame) -> Iterator[Measure]:
    return measures(outcomes.assign(label=successes(outcomes.value)))


def weighted_f1(scores: Scores, labels: Numbers) -> Statistic:
    """The F1 of each class, weighted by its share."""
    called = (scores.values >= (scores.threshold or 0.5)).astype(np.float64)
    classes = [(called, labels), (1 - called, 1 - labels)]
    return lambda drawn: float(
        sum(2 * (drawn @ (a * b)) / (drawn @ (a + b)) * (drawn @ b) for a, b in classes)
        / drawn.sum()
    )


def head_inputs(model: Model, books: pd.DataFrame, kept: Path | None = None) -> list[Floats]:
    """The chunks, token counts and readability of every book. `kept` saves the costly first."""
    rows = []
    for text in tracked(books.text.tolist(), "reading books"):
        digest = Digest(model, text)
        chunks = _kept_embeddings(digest, text, kept) if kept else digest.embeddings()
        rows.append((chunks, digest.counts(model.tokenizer.size), digest.readability))
    return [np.stack(column) for column in zip(*rows, strict=True)]


def _kept_embeddings(digest: Digest, text: str, folder: Path) -> Floats:
    path = folder / f"{hashlib.sha256(orjson.dumps([text, digest.passages])).hexdigest()}.npy"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.save(unfinished := path.with_suffix(".new.npy"), digest.embeddings())
        unfinished.replace(path)
    return np.load(path)


def predict(model: Model, books: pd.DataFrame, _: bool = True) -> Numbers:
    return run_head(model, *head_inputs(model, books))[0].round(4)
