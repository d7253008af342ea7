"""How well scores find spoilers."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from scorers.evaluation import inference
from scorers.evaluation.bootstrap import Measure, Numbers, Scores, Statistic, mean_of, on_rows
from scorers.evaluation.classification import pr_auc, roc_auc

HEADLINE = "ROC-AUC"
THRESHOLDS = [0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7]
BINS = 10
MAX_ITEMS = 8
MIN_SPOILERS = 10
"""For an item to get figures of its own."""

predict = inference.predict


def measures(sentences: pd.DataFrame) -> Iterator[Measure]:
    """Measure each source that has both spoilers and clean text. The index counts from 0."""
    for source, rows in sentences[sentences.label.notna()].groupby("source", sort=False):
        if rows.label.nunique() == 2:
            clusters = pd.factorize(rows.cluster)[0]
            for name, statistic in STATISTICS.items():
                yield Measure(name, source, clusters, partial(on_rows, statistic, rows.label))
            if "outcome" in rows and rows.outcome.sum():
                recall = partial(on_rows, STATISTICS["recall"], rows.outcome.fillna(0))
                yield Measure("outcomes hidden", source, clusters, recall)
                yield from _clean_reviews_masked(source, rows)


def _clean_reviews_masked(source: str, sentences: pd.DataFrame) -> Iterator[Measure]:
    clean = sentences[sentences.groupby("document").label.transform("max") == 0]
    review = pd.factorize(clean.document)[0]

    def of(scores: Scores) -> Statistic:
        return mean_of(np.sign(np.bincount(review, _hidden(scores)[clean.index])))

    if len(clean):
        yield Measure("clean reviews with a mask", source, np.unique(review), of)


def late_measures(outcomes: pd.DataFrame) -> Iterator[Measure]:
    """Take every measure on the whole, and the first on the items with the most spoilers."""
    table = outcomes.assign(label=(outcomes.value > 0) * 1.0, cluster=outcomes.record)
    yield from measures(table.assign(source="all"))
    found = table[table.group != ""].groupby("group", observed=True).label.sum()
    items = found[found >= MIN_SPOILERS].nlargest(MAX_ITEMS).index
    by_item = measures(table.assign(source=table.group)[table.group.isin(items)])
    yield from (measure for measure in by_item if measure.name == HEADLINE)


def calibration_error(scores: Scores, labels: Numbers) -> Statistic:
    """Return the mean gap between probability and frequency, over bins of equal size."""
    bins, gaps = _bins(scores.values), scores.values - labels
    return lambda drawn: np.abs(np.bincount(bins, drawn * gaps)).sum() / drawn.sum()


def _bins(values: Numbers) -> Numbers:
    return np.searchsorted(np.quantile(values, np.arange(1, BINS) / BINS), values)  # type: ignore[return-value]


def _hidden(scores: Scores) -> Numbers:
    return (scores.values >= scores.threshold).astype(np.float64)  # type: ignore[operator]


def _share_among(values: Numbers, among: Numbers) -> Statistic:
    return lambda drawn: float(drawn @ (values * among) / (drawn @ among))


STATISTICS: dict[str, Callable[[Scores, Numbers], Statistic]] = {
    HEADLINE: roc_auc,
    "PR-AUC": pr_auc,
    "calibration error": calibration_error,
    "precision": lambda scores, labels: _share_among(labels, _hidden(scores)),
    "recall": lambda scores, labels: _share_among(_hidden(scores), labels),
    "share hidden": lambda scores, _: mean_of(_hidden(scores)),
}


def threshold_table(scores: Scores, labels: Numbers) -> list[dict[str, float | None]]:
    rows = []
    for threshold in sorted({*THRESHOLDS, scores.threshold or THRESHOLDS[0]}):
        row: dict[str, float | None] = {"threshold": threshold}
        for name in "precision", "recall", "share hidden":
            with np.errstate(all="ignore"):
                statistic = STATISTICS[name](Scores(scores.values, threshold), labels)
                value = float(statistic(np.ones(len(labels))))
            row[name] = None if np.isnan(value) else round(value, 4)
        rows.append(row)
    return rows


def calibration_curve(scores: Scores, labels: Numbers) -> list[dict[str, float]]:
    table = pd.DataFrame({"probability": scores.values, "frequency": labels})
    return table.groupby(_bins(scores.values)).mean().round(4).to_dict("records")
