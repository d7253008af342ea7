"""Measure how well scores tell the successful books."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import orjson
import pandas as pd
from sklearn.metrics import f1_score

from scorers.books.dataset import successes
from scorers.books.features import BookFeatures
from scorers.books.scorer import run_head
from scorers.evaluation.bootstrap import Measure, Numbers, Scores, Statistic, on_rows
from scorers.evaluation.classification import roc_auc
from scorers.progress import tracked
from scorers.runtime.model import Model
from scorers.runtime.tokenizers.tokens import Floats


def measures(books: pd.DataFrame) -> Iterator[Measure]:
    slices = {"all": books}
    if "new_author" in books and 0 < books.new_author.sum() < len(books):
        slices["authors not in train or dev"] = books[books.new_author]
    for name, rows in slices.items():
        if rows.label.nunique() == 2:
            for measure, statistic in ("weighted F1", weighted_f1), ("ROC-AUC", roc_auc):
                of = partial(on_rows, statistic, rows.label)
                yield Measure(measure, name, np.arange(len(rows)), of)


def late_measures(outcomes: pd.DataFrame) -> Iterator[Measure]:
    return measures(outcomes.assign(label=successes(outcomes.value)))


def weighted_f1(scores: Scores, labels: Numbers) -> Statistic:
    """Return the F1 of each class, weighted by its share."""
    cells = 2 * labels.astype(int) + (scores.values >= (scores.threshold or 0.5))
    return lambda drawn: _f1(*np.bincount(cells, drawn, minlength=4).tolist())


@lru_cache(maxsize=100_000)
def _f1(*confusion: float) -> float:
    """Resamples often share a confusion matrix, and each call to scikit-learn takes 2 ms."""
    return f1_score(
        [0, 0, 1, 1], [0, 1, 0, 1], average="weighted", sample_weight=confusion, zero_division=0
    )


def head_inputs(model: Model, books: pd.DataFrame, kept: Path | None = None) -> list[Floats]:
    """The chunks, token counts and readability of every book. `kept` saves the costly first."""
    rows = []
    for text in tracked(books.text.tolist(), "reading books"):
        features = BookFeatures(model, text)
        chunks = _kept_embeddings(features, text, kept) if kept else features.embeddings()
        rows.append((chunks, features.counts(model.tokenizer.size), features.readability))
    return [np.stack(column) for column in zip(*rows, strict=True)]


def _kept_embeddings(features: BookFeatures, text: str, folder: Path) -> Floats:
    path = folder / f"{hashlib.sha256(orjson.dumps([text, features.passages])).hexdigest()}.npy"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.save(unfinished := path.with_suffix(".new.npy"), features.embeddings())
        unfinished.replace(path)
    return np.load(path)


def predict(model: Model, books: pd.DataFrame, _: bool = True) -> Numbers:
    return run_head(model, *head_inputs(model, books))[0].round(4)
