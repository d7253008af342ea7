"""What is particular to training on review sentences."""

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from model_store.manifest import Calibration
from scorers.errors import DataError
from scorers.reviews import dataset, metrics
from scorers.runtime.tokenizers.tokens import Floats

RECALL_WEIGHT = 1.5
"""The beta of the F score that sets the threshold: a missed spoiler is the worse mistake."""
CLEAN_PER_SPOILER = 12
"""A source's further clean sentences add training time, and little else."""

read, measures = dataset.read, metrics.measures


def check(rows: pd.DataFrame, split: str) -> None:
    if rows.label.nunique() < 2:
        raise DataError(
            f"the {split} rows need both spoilers and clean sentences: "
            "give more reviews with their authors' marks, or a `spoiler` column"
        )


def worth_learning(sentences: pd.DataFrame, seed: int) -> pd.Series:
    mixed = sentences.sample(frac=1, random_state=seed).drop_duplicates("text")
    allowed = mixed.groupby("source").label.transform("sum") * CLEAN_PER_SPOILER
    chosen = mixed.groupby(["source", "label"]).cumcount() < allowed
    return chosen.reindex(sentences.index, fill_value=False)


def quality(sentences: pd.DataFrame, logits: Floats) -> float:
    """The mean AUC within sources, since telling them apart is worth nothing."""
    sources = [rows for _, rows in sentences.groupby("source") if rows.label.nunique() == 2]
    return float(np.mean([roc_auc_score(r.label, logits[r.index]) for r in sources or [sentences]]))


def calibrate(sentences: pd.DataFrame, logits: Floats, rate: float) -> tuple[Calibration, float]:
    """Platt scaling, so that the source with the share of spoilers nearest `rate` averages that.

    The threshold has the best F score that those probabilities expect.
    """
    inputs = np.column_stack([logits, pd.get_dummies(sentences.source)])
    slope = LogisticRegression(C=100, max_iter=1000).fit(inputs, sentences.label).coef_[0, 0]
    nearest = (sentences.groupby("source").label.mean() - rate).abs().idxmin()
    scaled = slope * logits[sentences.source == nearest].astype(np.float64)
    reach = np.abs(scaled).max() + 30
    intercept = brentq(lambda shift: expit(scaled + shift).mean() - rate, -reach, reach)

    chances = np.sort(expit(scaled + intercept))[::-1]
    hidden = np.arange(1, len(chances) + 1)
    f_scores = chances.cumsum() / (RECALL_WEIGHT**2 * chances.sum() + hidden)
    # Sentences just below the last one hidden should stay so, and those at it stay hidden.
    last = int(f_scores.argmax())
    threshold = np.sqrt(chances[last] * chances[min(last + 1, len(chances) - 1)])
    return Calibration(slope=slope, intercept=intercept), max(round(float(threshold), 3), 0.001)
