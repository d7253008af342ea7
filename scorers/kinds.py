"""One `KindSpec` for each kind of event. Topics, keys, routes and commands all follow from it.

The parts are imported on first use, so that a command loads only the libraries that it needs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from scorers.events import inputs, outputs
from scorers.options import Kind

if TYPE_CHECKING:
    from model_store.bundle import Bundle
    from scorers.evaluation.protocols import Dataset, Explain, Metrics
    from scorers.scorer import Scorer
    from scorers.training.job import TrainingJob


@dataclass(frozen=True)
class KindSpec:
    event: type[inputs.Event]
    scored: type
    scorer_path: str
    dataset_path: str
    metrics_path: str
    explain_path: str
    trainer_path: str

    @property
    def scorer(self) -> "type[Scorer[Any]]":
        return resolve_name(self.scorer_path)

    @property
    def dataset(self) -> "Dataset":
        return import_module(self.dataset_path)

    @property
    def metrics(self) -> "Metrics":
        return import_module(self.metrics_path)

    @property
    def explain(self) -> "Explain":
        return resolve_name(self.explain_path)

    @property
    def trainer(self) -> "Callable[[TrainingJob], Bundle]":
        return resolve_name(self.trainer_path)


KINDS = {
    Kind.POSTS: KindSpec(
        event=inputs.Post,
        scored=outputs.ScoredPost,
        scorer_path="scorers.posts.scorer:PostScorer",
        dataset_path="scorers.posts.dataset",
        metrics_path="scorers.posts.metrics",
        explain_path="scorers.evaluation.explain:explain",
        trainer_path="scorers.training.posts:train",
    ),
    Kind.REVIEWS: KindSpec(
        event=inputs.Review,
        scored=outputs.ScoredReview,
        scorer_path="scorers.reviews.scorer:ReviewScorer",
        dataset_path="scorers.reviews.dataset",
        metrics_path="scorers.reviews.metrics",
        explain_path="scorers.evaluation.explain:explain",
        trainer_path="scorers.training.reviews:train",
    ),
    Kind.BOOKS: KindSpec(
        event=inputs.Book,
        scored=outputs.ScoredBook,
        scorer_path="scorers.books.scorer:BookScorer",
        dataset_path="scorers.books.dataset",
        metrics_path="scorers.books.metrics",
        explain_path="scorers.books.explain:explain",
        trainer_path="scorers.training.books:train",
    ),
}
