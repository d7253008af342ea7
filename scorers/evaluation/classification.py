"""Areas under the ROC and precision-recall curves, for the bootstrap."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scorers.evaluation.bootstrap import Numbers, Scores, Statistic


def _by_score(scores: Scores, labels: Numbers) -> Callable[[Numbers], tuple[Any, Any]]:
    """Return the weight of spoilers and of clean text at each distinct score, from the highest
    down.

    Sorted once: scikit-learn's measures would sort again for each resample.
    """
    place = np.unique(-scores.values, return_inverse=True)[1]
    return lambda drawn: (
        np.bincount(place, drawn * labels),
        np.bincount(place, drawn * (1 - labels)),
    )


def roc_auc(scores: Scores, labels: Numbers) -> Statistic:
    counted = _by_score(scores, labels)

    def area(weights: Numbers) -> float:
        spoilers, clean = counted(weights)
        return float(clean @ (spoilers.cumsum() - spoilers / 2) / (spoilers.sum() * clean.sum()))

    return area


def pr_auc(scores: Scores, labels: Numbers) -> Statistic:
    counted = _by_score(scores, labels)

    def average_precision(weights: Numbers) -> float:
        spoilers, clean = counted(weights)
        precision = spoilers.cumsum() / np.maximum((spoilers + clean).cumsum(), 1)
        return float(spoilers @ precision / spoilers.sum())

    return average_precision
