"""Read sentences with their spoiler labels: from a column, from UCSD's layout or from marks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from scorers.errors import DataError
from scorers.evaluation import datasets
from scorers.evaluation.datasets import Names, RawRow, ReadOptions, converted, number
from scorers.events.files import DataSource
from scorers.events.timestamps import epoch_seconds
from scorers.reviews.read_markup import READERS, Marked, read_marks
from scorers.text.sentences import split_sentences
from scorers.text.spans import Span

LABEL = "spoiler"
NAMES: Names = {
    "id": ("review_id",),
    "text": ("review_text", "body", "review_sentences"),
    "item_id": ("book_id", "thread"),
    "item_title": (),
    "user_id": (),
    "created_at": ("created_utc", "timestamp"),
    "markup": (),
    "spoiler": ("label",),
}
METADATA_FIELDS = ["item_id", "item_title", "user_id"]
CHARACTERS_IN_A_SENTENCE = 90


def read(source: DataSource, read_options: ReadOptions) -> pd.DataFrame:
    """`cluster` numbers the rows that are not independent: a review's, or else an item's."""
    found = datasets.records(source, NAMES, ["text"], read_options.fields)
    rows = datasets.latest_sample(source, found, _size, read_options.most_rows)
    reviews = pd.DataFrame(rows, columns=["row", "size", "split", *NAMES], dtype=object)
    written = reviews.text.map(lambda text: isinstance(text, str | list))
    datasets.leave_out(source, reviews.row[~written].tolist(), "no text")
    reviews = reviews[written].reset_index(drop=True)
    reviews["item_id"] = reviews.item_id.fillna(reviews.item_title)
    reviews[METADATA_FIELDS] = reviews[METADATA_FIELDS].fillna("").astype(str)
    reviews["spoiler"] = converted(source, reviews, "spoiler", number)
    if read_options.split_by == "time":
        reviews["created_at"] = converted(source, reviews, "created_at", epoch_seconds)
    items = reviews.item_id.where(reviews.item_id != "", reviews.text.map(str))
    groups = items.map(lambda _: "") if read_options.split_by == "time" else items
    reviews["presplit"] = reviews.split.notna().any()
    reviews["split"] = datasets.splits(source, reviews, read_options.split_by or "item", groups)

    columns = reviews[["row", "text", "markup", "spoiler"]].to_dict("records")
    labelled = [
        (*each, n) for n, review in enumerate(columns) for each in _labelled(source, review)
    ]
    if not labelled:
        raise DataError(f"{source.name} has no row with text")
    sentences = pd.DataFrame(labelled, columns=["text", "label", "document"])
    sentences = sentences.join(
        reviews[["split", "presplit", *METADATA_FIELDS]], on="document"
    ).assign(source=source.name)
    alone = not sentences.document.duplicated().any()
    cluster = pd.factorize(items)[0][sentences.document] if alone else sentences.document
    return sentences.assign(cluster=cluster)


def _size(review: RawRow) -> int:
    text = review.get("text")
    return len(text) if isinstance(text, list) else 1 + len(str(text)) // CHARACTERS_IN_A_SENTENCE


def _labelled(source: DataSource, review: RawRow) -> Iterator[tuple[str, float]]:
    text = review["text"]
    if isinstance(text, list):
        for pair in text:
            match pair:
                case [0 | 1 as label, str(sentence)]:
                    yield sentence, float(label)
                case _:
                    raise DataError(f"{source.name}, row {review['row']}: expected [0 or 1, text]")
    elif np.isnan(review["spoiler"]):
        yield from marked_sentences(text, review["markup"])
    else:
        yield text, float(review["spoiler"] > 0)


def marked_sentences(text: str, markup: object) -> Iterator[tuple[str, float]]:
    """Each sentence without its marks, and whether its author hid any of it."""
    marked = read_marks(text, markup if markup in list(READERS) else None)
    spans = split_sentences(marked.plain.text)
    labels = marked_labels(marked, [marked.plain.in_original(*span) for span in spans])
    return zip((marked.plain.text[start:end] for start, end in spans), labels, strict=True)


def marked_labels(marked: Marked, spans: list[Span]) -> list[float]:
    hidden = np.zeros(len(marked.text), bool)
    for start, end in marked.hidden:
        hidden[start:end] = True
    return [float(hidden[start:end].any()) for start, end in spans]
