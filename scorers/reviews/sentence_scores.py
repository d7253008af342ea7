"""Score each sentence of some reviews, from the cache where it has them."""

from functools import partial
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

import numpy as np

from scorers.errors import UnscorableError
from scorers.reviews.visible_text import VisibleText
from scorers.runtime.cache import Cache, cached
from scorers.runtime.model import Model
from scorers.text.language import OutOfScope, out_of_scope
from scorers.text.sentences import iter_sentences
from scorers.text.spans import Span

MAX_SENTENCES = 20_000
MAX_TOKENS = 300_000
"""A million characters of English come to about 230,000."""

Word = tuple[int, int, float]
Results = list[tuple[int, int, float, float | None, OutOfScope | None, list[Word]]]
"""Offsets count in the visible text, and a word's from the start of its sentence."""
ModelInput = tuple[str, tuple[str, ...]]
"""A visible text, and the fields of its review that the model reads beside it."""


class Sentence(NamedTuple):
    """Its offsets count in the text as received."""

    start: int
    end: int
    text: str
    """What a reader sees of it."""
    spoiler: float
    outcome: float | None
    out_of_scope: OutOfScope | None
    words: list[Word]


def sentence_spans(visible: str) -> list[Span]:
    spans = list(islice(iter_sentences(visible), MAX_SENTENCES + 1))
    if len(spans) > MAX_SENTENCES:
        raise UnscorableError("too_large", f"text: has over {MAX_SENTENCES} sentences, the limit")
    return spans


def score_sentences(
    model: Model, cache: Cache | None, reviews: list[tuple[VisibleText, tuple[str, ...]]]
) -> list[list[Sentence]]:
    distinct = dict.fromkeys((visible.text, metadata) for visible, metadata in reviews)
    results = cached(partial(_run_model, model), list(distinct), model, cache)
    return [
        [
            Sentence(
                *visible.sentence_in_original(start, end),
                visible.text[start:end],
                spoiler,
                outcome,
                scope,
                [(*visible.in_original(start + a, start + b), weight) for a, b, weight in words],
            )
            for start, end, spoiler, outcome, scope, words in results[visible.text, metadata]
        ]
        for visible, metadata in reviews
    ]


def _run_model(model: Model, reviews: list[ModelInput]) -> dict[ModelInput, Results]:
    spans = [sentence_spans(text) for text, _ in reviews]
    rows = [
        (text[start:end], *metadata)
        for (text, metadata), its_spans in zip(reviews, spans, strict=True)
        for start, end in its_spans
    ]
    if not rows:
        return {review: [] for review in reviews}
    texts, *columns = zip(*rows, strict=True)
    pieces, documents = model.tokenize(list(texts)), [0, *accumulate(map(len, spans))]
    if (most := np.diff(pieces.tokens.bounds[documents]).max()) > MAX_TOKENS:
        raise UnscorableError("too_large", f"text: has {most} tokens; the limit is {MAX_TOKENS}")

    metadata = model.metadata.encode(dict(zip(model.metadata.fields, columns, strict=True)))
    readings = model.read(pieces, metadata, documents)
    top = readings.words
    words = list(zip(top.starts, top.ends, top.weights, strict=True))
    results = zip(
        model.scores(readings.features, documents),
        model.outcomes(readings.features),
        map(out_of_scope, texts),
        (words[first:last] for first, last in pairwise(top.bounds)),
        strict=True,
    )
    return {
        review: [(*span, *next(results)) for span in its_spans]
        for review, its_spans in zip(reviews, spans, strict=True)
    }
