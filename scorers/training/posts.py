"""What is particular to training on posts."""

import numpy as np

from model_store.bundle import Bundle
from scorers.posts import dataset, metrics
from scorers.training import train as recipe
from scorers.training.calibration import platt
from scorers.training.job import TrainingJob

TASK = recipe.Task(
    read=dataset.read,
    measures=metrics.measures,
    needs="posts with different scores: "
    "give more posts with a `score` column, or their scores in --labels",
    worth_learning=lambda posts, _: posts.label.notna(),
    quality=lambda posts, logits: float(np.corrcoef(logits, posts.label)[0, 1]),
    calibrate=lambda posts, logits, _: (platt(logits, posts.label), None),
)


def train(job: TrainingJob) -> Bundle:
    return recipe.train(job, TASK)
