"""Run a model, as it is served, over a table."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from scorers.evaluation.bootstrap import Numbers
from scorers.evaluation.datasets import document_bounds
from scorers.progress import tracked
from scorers.runtime.model import Model, Readings
from scorers.runtime.tokenizers.tokens import Floats
from scorers.sizes import cut_by_size

BATCH_CHARACTERS = 100_000


def readings(model: Model, table: pd.DataFrame, context: bool = False) -> Iterator[Readings]:
    """Read the rows in order: each alone or, with `context`, within its document."""
    texts = table.text.tolist()
    metadata = model.metadata.encode({name: table[name].tolist() for name in model.metadata.fields})
    bounds = document_bounds(table) if context else range(len(texts) + 1)
    sizes = (sum(map(len, texts[first:last])) for first, last in pairwise(bounds))
    for part in tracked(list(cut_by_size(sizes, BATCH_CHARACTERS)), "scoring"):
        rows = slice(bounds[part.start], bounds[part.stop])
        yield model.read(
            model.tokenize(texts[rows]),
            {name: values[rows] for name, values in metadata.items()},
            [bound - rows.start for bound in bounds[part.start : part.stop + 1]],
        )


def features(model: Model, table: pd.DataFrame, context: bool = True) -> Floats:
    return np.concatenate([each.features for each in readings(model, table, context)])


def predict(model: Model, table: pd.DataFrame, context: bool = True) -> Numbers:
    bounds = document_bounds(table) if context else ()
    return np.array(model.scores(features(model, table, context), bounds))
