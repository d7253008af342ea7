"""The model's verdict on each sentence of some texts, from the cache where it has them."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from scorers.errors import UnscorableError
from scorers.reviews.visible_text import Plain
from scorers.runtime.cache import Cache, cached
from scorers.runtime.model import Model
from scorers.runtime.tokenizers.tokens import Floats
from scorers.text.language import OutOfScope, out_of_scope
from scorers.text.sentences import split_sentences

MAX_SENTENCES = 20_000

Word = tuple[int, int, float]
"""Its offsets count from the start of its sentence."""
Verdicts = list[tuple[int, int, float, OutOfScope | None, list[Word]]]
Passage = tuple[str, tuple[str, ...]]
"""A text, and the fields of its review that the model reads beside it."""


class Sentence(NamedTuple):
    """With offsets into the text as received."""

    start: int
    end: int
    spoiler: float
    out_of_scope: OutOfScope | None
    words: list[Word]


class Judge:
    """Lives for one batch, in which no sentence goes through the model twice."""

    def __init__(self, model: Model, cache: Cache | None) -> None:
        self._model, self._cache = model, cache
        self._read: dict[Passage, tuple[Floats, OutOfScope | None, list[Word]]] = {}

    def __call__(self, reviews: list[tuple[Plain, tuple[str, ...]]]) -> list[list[Sentence]]:
        distinct = dict.fromkeys((plain.text, metadata) for plain, metadata in reviews)
        judged = cached(self._judge, list(distinct), self._model, self._cache)
        return [
            [
                Sentence(
                    *plain.in_original(start, end),
                    spoiler,
                    scope,
                    [(*plain.in_original(start + a, start + b), weight) for a, b, weight in words],
                )
                for start, end, spoiler, scope, words in judged[plain.text, metadata]
            ]
            for plain, metadata in reviews
        ]

    def _judge(self, reviews: list[Passage]) -> dict[Passage, Verdicts]:
        spans = [split_sentences(text) for text, _ in reviews]
        if (most := max(map(len, spans), default=0)) > MAX_SENTENCES:
            cause = f"text: has {most} sentences; the limit is {MAX_SENTENCES}"
            raise UnscorableError("too_large", cause)
        sentences = [
            (text[start:end], metadata)
            for (text, metadata), its_spans in zip(reviews, spans, strict=True)
            for start, end in its_spans
        ]
        if not sentences:
            return {review: [] for review in reviews}
        if new := [each for each in dict.fromkeys(sentences) if each not in self._read]:
            self._read_alone(new)
        features, scopes, words = zip(*map(self._read.__getitem__, sentences), strict=True)
        scores = self._model.scores(np.array(features), [0, *accumulate(map(len, spans))])
        verdicts = zip(scores, scopes, words, strict=True)
        return {
            review: [(*span, *next(verdicts)) for span in its_spans]
            for review, its_spans in zip(reviews, spans, strict=True)
        }

    def _read_alone(self, sentences: list[Passage]) -> None:
        texts, metadata = zip(*sentences, strict=True)
        columns = dict(zip(self._model.metadata.fields, zip(*metadata, strict=True), strict=True))
        readings = self._model.read(list(texts), self._model.metadata.encode(columns))
        top = readings.words
        words = list(zip(top.starts, top.ends, top.weights, strict=True))
        for sentence, features, (first, last) in zip(
            sentences, readings.features, pairwise(top.bounds), strict=True
        ):
            self._read[sentence] = features, out_of_scope(sentence[0]), words[first:last]
