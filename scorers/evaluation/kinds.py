"""For each kind: how its labelled data is read and scored, and what is measured on it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from model_store.manifest import Figure
from scorers import Kind
from scorers.errors import DataError
from scorers.evaluation import (
    book_explanations,
    books,
    explanations,
    popularity,
    posts,
    reviews,
    scoring,
    spoilers,
)
from scorers.evaluation.figures import Measure, Numbers, Scores, estimate
from scorers.evaluation.pages import Section
from scorers.evaluation.tables import Names, Reading
from scorers.files import Source
from scorers.model import Model
from scorers.scorer import Scorer

Measures = Callable[[pd.DataFrame], Iterable[Measure]]
"""The first of them is the one that a gate judges by."""


@dataclass(frozen=True)
class Evaluation:
    read: Callable[[Source, Reading], pd.DataFrame]
    names: Names
    label: str
    """The field that holds an outcome."""
    measures: Measures
    late_measures: Measures
    """On a replay's outcomes: their `value`, `group`, `time` and `record`."""
    predict: Callable[[Model, pd.DataFrame, bool], Numbers] = scoring.predict
    explain: Callable[[Model, pd.DataFrame | None, str | None], list[Section]] = (
        explanations.explain
    )


EVALUATIONS = {
    Kind.POSTS: Evaluation(
        posts.read, posts.NAMES, "score", popularity.measures, posts.late_measures
    ),
    Kind.REVIEWS: Evaluation(
        reviews.read, reviews.NAMES, "spoiler", spoilers.measures, spoilers.late_measures
    ),
    Kind.BOOKS: Evaluation(
        books.read,
        books.NAMES,
        "rating",
        books.measures,
        books.late_measures,
        books.predict,
        book_explanations.explain,
    ),
}


def evaluate(
    scorer: Scorer[Any], table: pd.DataFrame, context: bool = True
) -> tuple[list[Figure], dict[str, list[dict[str, float | None]]]]:
    """The figures and, for a scorer that hides, what other thresholds would give on each source."""
    model, threshold = scorer.model, scorer.threshold
    evaluation = EVALUATIONS[Kind(model.manifest.kind)]
    table = table[table.label.notna()].reset_index(drop=True)
    if not (measures := list(evaluation.measures(table))):
        raise DataError(f"nothing to measure: the rows need different `{evaluation.label}` labels")
    values = evaluation.predict(model, table, context)
    thresholds = {
        name: spoilers.threshold_table(Scores(values[rows.index], threshold), rows.label.to_numpy())
        for name, rows in table.groupby("source", sort=False)
        if scorer.hides
    }
    return estimate(measures, Scores(values, threshold)), thresholds
