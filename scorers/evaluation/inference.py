"""Run a model, as it is served, over a table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from scorers.evaluation.bootstrap import Numbers
from scorers.evaluation.datasets import document_bounds
from scorers.progress import tracked
from scorers.runtime.batching import cut_by_size
from scorers.runtime.model import Model, Readings
from scorers.runtime.tokenizers.tokens import Floats

BATCH_CHARACTERS = 100_000


def readings(model: Model, table: pd.DataFrame) -> Iterator[Readings]:
    texts = table.text.tolist()
    metadata = model.metadata.encode(
        {field: table[field].tolist() for field in model.metadata.fields}
    )
    parts = list(cut_by_size(map(len, texts), BATCH_CHARACTERS))
    for part in tracked(parts, f"scoring with {model.manifest.name}"):
        yield model.read(texts[part], {field: values[part] for field, values in metadata.items()})


def features(model: Model, table: pd.DataFrame) -> Floats:
    return np.concatenate([each.features for each in readings(model, table)])


def predict(model: Model, table: pd.DataFrame, context: bool = True) -> Numbers:
    return np.array(model.scores(features(model, table), document_bounds(table) if context else ()))
