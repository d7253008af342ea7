"""Run a model, as it is served, over a table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from model_store.manifest import Figure
from scorers import Kind
from scorers.batching import cut_by_size
from scorers.errors import DataError
from scorers.evaluation.figures import Scores, estimate
from scorers.evaluation.kinds import EVALUATIONS
from scorers.evaluation.spoilers import threshold_table
from scorers.evaluation.tables import document_bounds
from scorers.model import Model, Readings
from scorers.progress import tracked
from scorers.tokens import Floats

BATCH_CHARACTERS = 100_000


def readings(model: Model, table: pd.DataFrame) -> Iterator[Readings]:
    texts = table.text.tolist()
    sides = model.sides.encode({field: table[field].tolist() for field in model.sides.fields})
    parts = list(cut_by_size(map(len, texts), BATCH_CHARACTERS))
    for part in tracked(parts, f"scoring with {model.manifest.name}"):
        yield model.read(texts[part], {field: values[part] for field, values in sides.items()})


def features(model: Model, table: pd.DataFrame) -> Floats:
    return np.concatenate([each.features for each in readings(model, table)])


def evaluate(
    model: Model, table: pd.DataFrame, threshold: float | None = None, context: bool = True
) -> tuple[list[Figure], dict[str, list[dict[str, float | None]]]]:
    """The figures and, for a model that has a threshold, what others would give on each source."""
    table = table[table.label.notna()].reset_index(drop=True)
    if not (measures := list(EVALUATIONS[Kind(model.manifest.kind)].measures(table))):
        raise DataError("nothing to measure: posts need a `score`, and reviews marks or `spoiler`")
    values = np.array(
        model.scores(features(model, table), document_bounds(table) if context else ())
    )
    threshold = model.manifest.threshold if threshold is None else threshold
    thresholds = {
        source: threshold_table(Scores(values[rows.index], threshold), rows.label.to_numpy())
        for source, rows in table.groupby("source", sort=False)
        if threshold is not None
    }
    return estimate(measures, Scores(values, threshold)), thresholds
