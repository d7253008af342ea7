"""Read sentences with their labels: grades, a column, authors' marks or corrections."""

from collections.abc import Iterator, Mapping
from math import nan
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy.special import expit

from scorers.errors import DataError, UnscorableError
from scorers.evaluation import datasets
from scorers.evaluation.datasets import RawRow, ReadOptions, converted, number
from scorers.evaluation.overlap import fingerprint
from scorers.events.corrections import Corrections
from scorers.events.fields import FILE_NAMES, Names
from scorers.events.files import DataSource
from scorers.events.timestamps import epoch_seconds
from scorers.options import Markup
from scorers.reviews.read_markup import Marked, read_marks
from scorers.reviews.sentence_scores import sentence_spans
from scorers.text.spans import overlaps

LABEL = "spoiler"
NAMES: Names = {
    **FILE_NAMES["reviews"],
    "text": (*FILE_NAMES["reviews"]["text"], "review_sentences", "sentences"),
    "item_title": (),
    "user_id": (),
    "markup": (),
    "spoiler": ("label",),
    "grades": (),
    "marks": (),
    "logits": (),
    "sampled": (),
}
LIST_FIELDS = ["grades", "marks", "logits"]
LABEL_FIELDS = ["markup", "spoiler", *LIST_FIELDS]
DIALECTS = get_args(Markup)
METADATA_FIELDS = ["item_id", "item_title", "user_id"]
CHARACTERS_IN_A_SENTENCE = 90


class Labelled(NamedTuple):
    text: str
    label: float
    outcome: float = nan
    teacher: float = nan
    teacher_outcome: float = nan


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

    columns = reviews[["row", "id", "text", *LABEL_FIELDS]].to_dict("records")
    labelled = [
        (*each, number)
        for number, review in enumerate(columns)
        for each in _labelled(source, review, read_options.corrections)
    ]
    if not labelled:
        corrected = "" if read_options.corrections is None else " that a moderator has corrected"
        raise DataError(f"{source.name} has no row with text{corrected}")
    sentences = pd.DataFrame(labelled, columns=[*Labelled._fields, "document"])
    sampled = reviews.sampled.fillna("random").astype(str).str.strip().str.lower()
    reviews["natural"] = sampled == "random"
    reviews["source"] = (f"{source.name} (" + sampled + ")").mask(reviews.natural, source.name)
    reviews["fingerprint"] = reviews.text.map(fingerprint)
    shared = ["fingerprint", "split", "presplit", "natural", "source", *METADATA_FIELDS]
    sentences = sentences.join(reviews[shared], on="document")
    alone = not sentences.document.duplicated().any()
    cluster = pd.factorize(items)[0][sentences.document] if alone else sentences.document
    return sentences.assign(cluster=cluster)


def _size(review: RawRow) -> int:
    text = review.get("text")
    return len(text) if isinstance(text, list) else 1 + len(str(text)) // CHARACTERS_IN_A_SENTENCE


def _labelled(
    source: DataSource, review: RawRow, corrections: Mapping[str, Corrections] | None
) -> list[Labelled]:
    corrected = None if corrections is None else corrections.get(str(review["id"]))
    if corrections is not None and not corrected:
        return []
    try:
        if isinstance(review["text"], list):
            return list(_listed(review))
        if not np.isnan(review["spoiler"]):
            return [Labelled(_as_seen(review["text"]), float(review["spoiler"] > 0))]
        marked = read_marks(
            review["text"], review["markup"] if review["markup"] in DIALECTS else None
        )
        visible = marked.visible
        sentences = [
            (*visible.in_original(start, end), visible.text[start:end])
            for start, end in sentence_spans(visible.text)
        ]
    except UnscorableError as error:
        datasets.leave_out(source, [review["row"]], str(error))
        return []
    except (ValueError, TypeError) as error:
        raise DataError(f"{source.name}, row {review['row']}: {error}") from error
    labels = sentence_labels(marked, sentences, corrected)
    return [Labelled(text, label) for (*_, text), label in zip(sentences, labels, strict=True)]


def sentence_labels(
    marked: Marked, sentences: list[tuple[int, int, str]], corrections: Corrections | None = None
) -> list[float]:
    """Label sentences by a moderator's corrections if given, and else by their author's marks."""
    if corrections:
        return [corrections.label(text) for *_, text in sentences]
    return [float(overlaps(marked.hidden, start, end)) for start, end, _ in sentences]


def _listed(review: RawRow) -> Iterator[Labelled]:
    """Read UCSD's `[label, sentence]` pairs, or sentences beside their grades, marks or logits."""
    sentences = review["text"]
    lists = {name: review[name] for name in LIST_FIELDS if isinstance(review[name], list)}
    for name, values in lists.items():
        if len(values) != len(sentences):
            raise ValueError(f"{name} has {len(values)} values for {len(sentences)} sentences")
    for at, sentence in enumerate(sentences):
        given = {name: values[at] for name, values in lists.items()}
        match sentence, given:
            case [0 | 1 as label, str(text)], _:
                labels = [label, nan]
            case str(text), {"grades": grade}:
                if grade not in (0, 1, 2):
                    raise ValueError(f"a grade is {grade!r}; write 0, 1 or 2")
                labels = [grade >= 1, grade == 2]
            case str(text), _:
                labels = [given.get("marks", nan), nan]
            case _:
                raise ValueError("expected a sentence, or [0 or 1, sentence]")
        spoiler, outcome = expit(np.array(given.get("logits", [nan, nan]), float))
        yield Labelled(_as_seen(text), *map(float, labels), spoiler, outcome)  # type: ignore[call-arg]


def _as_seen(sentence: str) -> str:
    return read_marks(sentence).visible.text
