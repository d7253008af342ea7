"""Measures with bootstrap intervals. Models meet the same resamples, so differences are paired."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from model_store.manifest import Figure, Frozen
from scorers.runtime.tokenizers.tokens import Ints

Numbers = NDArray[np.float64]
Statistic = Callable[[Numbers], float]
"""From how often each unit was drawn."""

MAX_RESAMPLES, MIN_RESAMPLES = 1000, 100
DRAWS = 20_000_000
"""For each measure, which keeps a million rows to seconds."""


class Scores(NamedTuple):
    """One model's, for each row of a table."""

    values: Numbers
    threshold: float | None = None


@dataclass(frozen=True)
class Measure:
    name: str
    slice: str
    clusters: Ints
    """For each unit, a number from 0. Units that are not independent share one."""
    of: Callable[[Scores], Statistic]


class Comparison(Frozen):
    model: Figure
    against: Figure | None = None
    difference: Figure | None = None
    """`against` less `model`."""


def compare(measures: Iterable[Measure], *scores: Scores) -> list[Comparison]:
    """Measure one model or two. A measure that the data leaves undefined is dropped."""
    comparisons = []
    for measure in measures:
        with np.errstate(all="ignore"):
            draws = _resampled(measure, [measure.of(each) for each in scores])
        if np.isfinite(draws[0]).all():
            columns = [*draws.T, *np.diff(draws).T]
            figures = [_figure(measure, column) for column in columns]
            comparisons.append(
                Comparison(**dict(zip(Comparison.model_fields, figures, strict=False)))
            )
    return comparisons


def estimate(measures: Iterable[Measure], scores: Scores) -> list[Figure]:
    return [comparison.model for comparison in compare(measures, scores)]


def _resampled(measure: Measure, statistics: list[Statistic]) -> Numbers:
    """Return a column for each statistic. The first row is the data as it is."""
    random, units = np.random.default_rng(0), len(measure.clusters)
    clusters = measure.clusters.max() + 1
    rows = [[statistic(np.ones(units)) for statistic in statistics]]
    for _ in range(np.clip(DRAWS // units, MIN_RESAMPLES, MAX_RESAMPLES)):
        drawn = np.bincount(random.integers(clusters, size=clusters), minlength=clusters)
        weights = drawn.astype(np.float64)[measure.clusters]
        rows.append([statistic(weights) for statistic in statistics])
    return np.array(rows)


def _figure(measure: Measure, draws: Numbers) -> Figure:
    value, low, high = np.round([draws[0], *np.nanpercentile(draws, [2.5, 97.5])], 4)
    count = len(measure.clusters)
    return Figure(
        measure=measure.name, slice=measure.slice, value=value, low=low, high=high, count=count
    )


def on_rows(
    statistic: Callable[[Scores, Numbers], Statistic], labels: pd.Series, scores: Scores
) -> Statistic:
    """Build a measure on the rows that `labels` has in its index."""
    return statistic(Scores(scores.values[labels.index], scores.threshold), labels.to_numpy())


def mean_of(values: Numbers) -> Statistic:
    return lambda weights: weights @ values / weights.sum()
