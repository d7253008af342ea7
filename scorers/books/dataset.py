"""Read books with their ratings."""

import pandas as pd

from scorers.books.features import BookFeatures
from scorers.errors import DataError, UnscorableError
from scorers.evaluation import datasets
from scorers.evaluation.datasets import ReadOptions, converted, number
from scorers.events.fields import Names
from scorers.events.files import DataSource
from scorers.events.inputs import MAX_BOOK_CHARACTERS

LABEL = "rating"
NAMES: Names = {
    "text": (),
    "title": (),
    "author": (),
    "genre": (),
    "rating": ("average_rating", "success", "label"),
}
GOOD_RATING = 3.5
ROWS_FOR_A_BOOK = 200
"""What one counts as against `--most-rows`."""


def read(source: DataSource, read_options: ReadOptions) -> pd.DataFrame:
    """Without a `split` column, each author's books stay together."""
    found = map(_opening_only, datasets.records(source, NAMES, ["text"], read_options.fields))
    rows = datasets.latest_sample(source, found, lambda _: ROWS_FOR_A_BOOK, read_options.most_rows)
    books = pd.DataFrame(rows, columns=["row", "id", "size", "split", *NAMES], dtype=object)
    refusals = books.text.map(_refusal)
    for cause, refused in books.groupby(refusals):
        datasets.leave_out(source, refused.row.tolist(), str(cause))
    if (books := books[refusals.isna()].reset_index(drop=True)).empty:
        raise DataError(f"{source.name} has no book with enough English text")
    if read_options.labels:
        books["rating"] = datasets.labels_of(books.id, read_options.labels, NAMES, "rating")
    else:
        books["rating"] = converted(source, books, "rating", number)
    books["genre"] = books.genre.fillna("").astype(str).str.casefold().str.replace("_", " ")
    books["author"] = books.author.fillna(books.row).astype(str)
    books["presplit"] = books.split.notna().any()
    books["split"] = datasets.splits(source, books, "item", books.author)
    return books.assign(
        label=successes(books.rating),
        new_author=~books.author.isin(books.author[books.split != "test"]) & books.presplit,
        document=books.index,
        source=source.name,
    )


def _opening_only(book: datasets.RawRow) -> datasets.RawRow:
    text = book.get("text")
    return book | {"text": text[:MAX_BOOK_CHARACTERS] if isinstance(text, str) else ""}


def _refusal(text: str) -> str | None:
    try:
        BookFeatures.check(text)
    except UnscorableError as error:
        return ":".join(str(error).split(":")[:2])
    return None


def successes(ratings: pd.Series) -> pd.Series:
    """A column of only 0 and 1 says so itself."""
    if ratings.dropna().isin([0, 1]).all():
        return ratings
    return (ratings >= GOOD_RATING).astype(float).where(ratings.notna())
