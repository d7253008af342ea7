"""What a kind's `dataset` and `metrics` modules provide."""

from collections.abc import Callable, Iterable
from typing import Protocol

import pandas as pd

from scorers.evaluation.bootstrap import Measure, Numbers
from scorers.evaluation.datasets import ReadOptions
from scorers.evaluation.report import Section
from scorers.events.fields import Names
from scorers.events.files import DataSource
from scorers.runtime.model import Model

Explain = Callable[[Model, pd.DataFrame | None, str | None], list[Section]]


class Dataset(Protocol):
    NAMES: Names
    LABEL: str
    """The field that holds an outcome."""

    def read(self, source: DataSource, options: ReadOptions) -> pd.DataFrame: ...


class Metrics(Protocol):
    def predict(self, model: Model, table: pd.DataFrame, context: bool) -> Numbers: ...

    def measures(self, table: pd.DataFrame) -> Iterable[Measure]:
        """A gate judges by the first measure."""

    def late_measures(self, outcomes: pd.DataFrame) -> Iterable[Measure]:
        """Measure a replay's outcomes, which have a `value`, `group`, `time` and `record`."""
