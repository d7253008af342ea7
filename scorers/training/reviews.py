"""What is particular to training on review sentences."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from model_store.bundle import Bundle
from scorers.reviews import dataset, metrics
from scorers.runtime.tokenizers.tokens import Floats
from scorers.training import train as recipe
from scorers.training import windows
from scorers.training.calibration import to_base_rate
from scorers.training.job import TrainingJob

CLEAN_PER_SPOILER = 12
"""A source's further clean sentences add training time, and little else."""


def worth_learning(sentences: pd.DataFrame, seed: int) -> pd.Series:
    mixed = sentences.sample(frac=1, random_state=seed).drop_duplicates("text")
    allowed = mixed.groupby("source").label.transform("sum") * CLEAN_PER_SPOILER
    chosen = mixed.groupby(["source", "label"]).cumcount() < allowed
    return chosen.reindex(sentences.index, fill_value=False)


def quality(sentences: pd.DataFrame, logits: Floats) -> float:
    """The mean AUC within sources, since telling them apart is worth nothing."""
    sources = [rows for _, rows in sentences.groupby("source") if rows.label.nunique() == 2]
    return float(np.mean([roc_auc_score(r.label, logits[r.index]) for r in sources or [sentences]]))


TASK = recipe.Task(
    read=dataset.read,
    measures=metrics.measures,
    needs="both spoilers and clean sentences: "
    "give more reviews with their authors' marks, or a `spoiler` column",
    worth_learning=worth_learning,
    quality=quality,
    calibrate=to_base_rate,
)


def train(job: TrainingJob) -> Bundle:
    return (windows if job.architecture == "feedscore" else recipe).train(job, TASK)
