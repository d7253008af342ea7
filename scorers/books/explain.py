"""What moves a success model, after Khalifa and Islam 2020."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scorers.books.metrics import head_inputs
from scorers.books.readability import INDEX_NAMES, INDICES
from scorers.books.scorer import run_head
from scorers.errors import DataError
from scorers.evaluation.explain import rows_used
from scorers.evaluation.report import Row, Section, bars
from scorers.runtime.model import Model
from scorers.runtime.tokenizers.tokens import Floats

MAX_BOOKS, MIN_BOOKS = 300, 4
STEP = 0.05


def explain(model: Model, table: pd.DataFrame | None, title: str | None) -> list[Section]:
    if title or table is None:
        raise DataError("--title is for posts")
    if len(table) < MIN_BOOKS:
        raise DataError(f"{len(table)} books are too few: give {MIN_BOOKS} or more")
    books = table.sample(min(len(table), MAX_BOOKS), random_state=0).reset_index(drop=True)
    inputs = head_inputs(model, books)
    success, genres = run_head(model, *inputs)
    shown = books.genre.where(books.genre != "", pd.Series(genres).fillna("unknown"))
    gradients = list(_gradients(model, *inputs))
    moves = {INDEX_NAMES[row["index"]]: row["for_one_deviation"] for row in gradients}
    most = max(moves, key=lambda name: abs(moves[name]))
    return [
        Section(
            "gradients",
            "Readability",
            gradients,
            "The mean change in success for one unit of an index, and for one standard deviation "
            "among these books. The indices are closely related, so one alone says little.",
            (partial(bars, moves, "C0", "", "change in success for one deviation"),),
            finding=f"{most} moves success most: by {moves[most]:+z.3f} for one deviation.",
            names=INDEX_NAMES,
        ),
        _map(books.assign(genre=shown, success=success), inputs[0].mean(1)),
        rows_used(table, len(books)),
    ]


def _gradients(model: Model, chunks: Floats, counts: Floats, indices: Floats) -> Iterator[Row]:
    """By central differences, on the graph as it is served."""
    for at, step in enumerate(STEP * np.eye(len(INDICES), dtype=np.float32)):
        above, below = (run_head(model, chunks, counts, indices + s)[0] for s in (step, -step))
        gradient = float((above - below).mean() / (2 * STEP))
        yield {
            "index": INDICES[at],
            "mean_gradient": gradient,
            "for_one_deviation": gradient * float(indices[:, at].std()),
        }


def _map(books: pd.DataFrame, embeddings: Floats) -> Section:
    from sklearn.manifold import TSNE

    places = TSNE(perplexity=min(30, len(books) / 3), random_state=0).fit_transform(embeddings)
    books = books.assign(x=places[:, 0], y=places[:, 1], id=books.id.fillna(books.row))
    books = books.sort_values("genre")[["genre", "id", "title", "success", "x", "y"]]
    rows = books.assign(title=books.title.fillna("")).to_dict("records")
    note = "t-SNE of each book's mean sentence embedding. Only nearness means anything."
    return Section("map", "Books by genre", rows, note, (partial(_draw, books),), "genre", False)


def _draw(books: pd.DataFrame, axes: Any) -> None:
    from matplotlib import colormaps

    for number, (genre, some) in enumerate(books.groupby("genre")):
        axes.scatter(some.x, some.y, 8, color=colormaps["tab10"](number % 10), label=genre[:20])
    axes.set(xticks=[], yticks=[])
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=7)
