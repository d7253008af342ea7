"""Score each sentence of some reviews, from the cache where it has them."""

from functools import partial
from itertools import accumulate, chain, islice, pairwise, repeat
from typing import NamedTuple

import numpy as np

from scorers.errors import UnscorableError
from scorers.reviews.visible_text import VisibleText
from scorers.runtime.attention import top_words
from scorers.runtime.cache import Cache, cached
from scorers.runtime.model import Model
from scorers.text.language import OutOfScope, is_all_in_scope, out_of_scope
from scorers.text.sentences import iter_sentences
from scorers.text.spans import Span

MAX_SENTENCES = 20_000
MAX_TOKENS = 300_000
"""A million characters of English come to about 230,000."""

Word = tuple[int, int, float]
Result = tuple[int, int, float, float | None, OutOfScope | None, list[Word]]
"""The first fields of a `Sentence`, with offsets into the visible text."""
ModelInput = tuple[str, tuple[str, ...]]
"""A visible text, and the fields of its review that the model reads beside it."""


class Sentence(NamedTuple):
    """Its offsets count in the text as received."""

    start: int
    end: int
    spoiler: float
    outcome: float | None
    out_of_scope: OutOfScope | None
    words: list[Word]
    text: str
    """What a reader sees of it."""


def sentence_spans(visible: str) -> list[Span]:
    spans = list(islice(iter_sentences(visible), MAX_SENTENCES + 1))
    if len(spans) > MAX_SENTENCES:
        raise UnscorableError("too_large", f"text: has over {MAX_SENTENCES} sentences, the limit")
    return spans


def score_sentences(
    model: Model, cache: Cache | None, reviews: list[ModelInput]
) -> list[list[Result]]:
    results = cached(partial(_run_model, model), list(dict.fromkeys(reviews)), model, cache)
    return [results[review] for review in reviews]


def as_received(visible: VisibleText, results: list[Result]) -> list[Sentence]:
    return [
        Sentence(
            *visible.sentence_in_original(start, end),
            spoiler,
            outcome,
            scope,
            [(*visible.in_original(first, last), weight) for first, last, weight in words],
            visible.text[start:end],
        )
        for start, end, spoiler, outcome, scope, words in results
    ]


def _run_model(model: Model, reviews: list[ModelInput]) -> dict[ModelInput, list[Result]]:
    spans = [sentence_spans(text) for text, _ in reviews]
    counts = list(map(len, spans))
    texts = [text[a:b] for (text, _), its in zip(reviews, spans, strict=True) for a, b in its]
    if not texts:
        return {review: [] for review in reviews}
    pieces, documents = model.tokenize(texts), [0, *accumulate(counts)]
    if (most := np.diff(pieces.tokens.bounds[documents]).max()) > MAX_TOKENS:
        raise UnscorableError("too_large", f"text: has {most} tokens; the limit is {MAX_TOKENS}")

    columns = {
        field: list(chain.from_iterable(map(repeat, (its[at] for _, its in reviews), counts)))
        for at, field in enumerate(model.metadata.fields)
    }
    readings = model.read(pieces, model.metadata.encode(columns), documents)
    scopes: list[OutOfScope | None] = [None] * len(texts)
    for (text, _), (first, last) in zip(reviews, pairwise(documents), strict=True):
        if not is_all_in_scope(text):
            scopes[first:last] = map(out_of_scope, texts[first:last])
    starts, ends = zip(*chain.from_iterable(spans), strict=True)
    top = top_words(readings.tokens, readings.attention, origins=starts)
    words = list(zip(top.starts, top.ends, top.weights, strict=True))
    results = zip(
        starts,
        ends,
        model.scores(readings.features, documents),
        model.outcomes(readings.features),
        scopes,
        [words[first:last] for first, last in pairwise(top.bounds)],
        strict=True,
    )
    return {
        review: list(islice(results, count)) for review, count in zip(reviews, counts, strict=True)
    }
