"""The model's verdict on each sentence of some texts, from the cache where it has them."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, Protocol

import numpy as np
import orjson

from scorers.errors import OverLimitError
from scorers.model import Model
from scorers.plain import Plain
from scorers.scope import OutOfScope, out_of_scope
from scorers.sentences import split_sentences
from scorers.tokens import Floats

MAX_SENTENCES = 20_000
CACHE_FORMAT = 1
"""Part of each cache key. Raise it when splitting or `Verdicts` changes."""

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


class Cache(Protocol):
    def get(self, keys: Sequence[str]) -> Sequence[bytes | None]: ...
    def put(self, entries: Mapping[str, bytes]) -> None: ...


class Judge:
    """Lives for one batch, in which no sentence goes through the model twice."""

    def __init__(self, model: Model, cache: Cache | None) -> None:
        self._model, self._cache = model, cache
        self._read: dict[Passage, tuple[Floats, OutOfScope | None, list[Word]]] = {}

    def __call__(self, reviews: list[tuple[Plain, tuple[str, ...]]]) -> list[list[Sentence]]:
        distinct = dict.fromkeys((plain.text, sides) for plain, sides in reviews)
        judged = self._recall_or_judge(list(distinct))
        return [
            [
                Sentence(
                    *plain.in_original(start, end),
                    spoiler,
                    scope,
                    [(*plain.in_original(start + a, start + b), weight) for a, b, weight in words],
                )
                for start, end, spoiler, scope, words in judged[plain.text, sides]
            ]
            for plain, sides in reviews
        ]

    def _recall_or_judge(self, reviews: list[Passage]) -> dict[Passage, Verdicts]:
        if self._cache is None:
            return self._judge(reviews)
        keys = {review: self._key(review) for review in reviews}
        found = zip(reviews, self._cache.get(list(keys.values())), strict=True)
        recalled = {review: orjson.loads(entry) for review, entry in found if entry is not None}
        judged = self._judge([review for review in reviews if review not in recalled])
        self._cache.put({keys[review]: orjson.dumps(each) for review, each in judged.items()})
        return recalled | judged

    def _key(self, review: Passage) -> str:
        inputs = CACHE_FORMAT, self._model.manifest.version, self._model.session.device, review
        return hashlib.blake2b(orjson.dumps(inputs), digest_size=16).hexdigest()

    def _judge(self, reviews: list[Passage]) -> dict[Passage, Verdicts]:
        spans = [split_sentences(text) for text, _ in reviews]
        if (most := max(map(len, spans), default=0)) > MAX_SENTENCES:
            raise OverLimitError(f"text: has {most} sentences; the limit is {MAX_SENTENCES}")
        sentences = [
            (text[start:end], sides)
            for (text, sides), its_spans in zip(reviews, spans, strict=True)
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
        texts, sides = zip(*sentences, strict=True)
        columns = dict(zip(self._model.sides.fields, zip(*sides, strict=True), strict=True))
        readings = self._model.read(list(texts), self._model.sides.encode(columns))
        top = readings.words
        words = list(zip(top.starts, top.ends, top.weights, strict=True))
        for sentence, features, (first, last) in zip(
            sentences, readings.features, pairwise(top.bounds), strict=True
        ):
            self._read[sentence] = features, out_of_scope(sentence[0]), words[first:last]
