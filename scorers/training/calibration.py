"""Turn logits into probabilities, and choose a masking threshold, on dev data."""

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from model_store.manifest import Calibration
from scorers.evaluation.bootstrap import Numbers
from scorers.runtime.tokenizers.tokens import Floats

RECALL_WEIGHT = 1.5
"""The beta of the F score that sets the threshold: a missed spoiler is the worse mistake."""
MAX_CLEAN_MASKED = 0.1
"""The share of spoiler-free reviews in which the threshold may hide something."""


def platt(logits: Floats, labels: pd.Series) -> Calibration:
    """Fit a logistic regression. A fractional label counts as part success, part failure."""
    fitted = LogisticRegression(C=100).fit(
        np.tile(logits, 2)[:, None],
        np.repeat([1, 0], len(logits)),
        sample_weight=np.concatenate([labels, 1 - labels]),
    )
    return Calibration(slope=fitted.coef_[0, 0], intercept=fitted.intercept_[0])


def threshold_for_clean_reviews(sentences: pd.DataFrame, chances: Numbers) -> float:
    """Return the lowest threshold, in hundredths, that leaves enough clean reviews untouched."""
    reviews = sentences.assign(chance=chances).groupby("document")[["label", "chance"]].max()
    clean = reviews.chance[reviews.label == 0]
    steps = (step / 100 for step in range(1, 100))
    return next((step for step in steps if (clean >= step).mean() <= MAX_CLEAN_MASKED), 0.5)


def to_base_rate(sentences: pd.DataFrame, logits: Floats, rate: float) -> tuple[Calibration, float]:
    """Fit Platt scaling, so that the source whose spoiler rate is nearest `rate` averages it.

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
