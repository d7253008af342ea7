"""For each kind: how its labelled data is read, and what is measured on it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pandas as pd

from scorers import Kind
from scorers.evaluation import popularity, posts, reviews, spoilers
from scorers.evaluation.figures import Measure
from scorers.evaluation.tables import Reading
from scorers.files import Source


@dataclass(frozen=True)
class Evaluation:
    read: Callable[[Source, Reading], pd.DataFrame]
    measures: Callable[[pd.DataFrame], Iterable[Measure]]
    """The first of them is the one that a gate judges by."""


EVALUATIONS = {
    Kind.POSTS: Evaluation(posts.read, popularity.measures),
    Kind.REVIEWS: Evaluation(reviews.read, spoilers.measures),
}
