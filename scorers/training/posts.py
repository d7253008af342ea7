"""What is particular to training on posts."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from model_store.manifest import Calibration
from scorers.errors import DataError
from scorers.posts import dataset, metrics
from scorers.runtime.tokenizers.tokens import Floats

read, measures = dataset.read, metrics.measures


def check(rows: pd.DataFrame, split: str) -> None:
    if rows.label.nunique() < 2:
        raise DataError(
            f"the {split} rows need posts with different scores: "
            "give more posts with a `score` column, or their scores in --labels"
        )


def worth_learning(posts: pd.DataFrame, seed: int) -> pd.Series:
    return posts.label.notna()


def quality(posts: pd.DataFrame, logits: Floats) -> float:
    return float(np.corrcoef(logits, posts.label)[0, 1])


def calibrate(posts: pd.DataFrame, logits: Floats, _: float) -> tuple[Calibration, None]:
    """Logistic regression on a fraction: each post counts as part success, part failure."""
    fitted = LogisticRegression(C=100).fit(
        np.tile(logits, 2)[:, None],
        np.repeat([1, 0], len(logits)),
        sample_weight=np.concatenate([posts.label, 1 - posts.label]),
    )
    return Calibration(slope=fitted.coef_[0, 0], intercept=fitted.intercept_[0]), None
