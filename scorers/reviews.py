"""Spoilers: a probability for each sentence of a review, and the text with its spoilers hidden."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Protocol

import orjson
from pydantic import TypeAdapter

from scorers.events import Outcome, Review, Scored
from scorers.markup import Marked, read_marks
from scorers.masking import Judged, mask
from scorers.model import Model
from scorers.scorer import OverLimitError, Scorer
from scorers.sentences import split_sentences

MAX_SENTENCES = 20_000
CACHE_FORMAT = 1
"""Part of each cache key. Raise it when splitting or `Judged` changes."""


class Cache(Protocol):
    def get(self, keys: Sequence[str]) -> Sequence[bytes | None]: ...
    def put(self, entries: Mapping[str, bytes]) -> None: ...


class ReviewScorer(Scorer[Review]):
    schema = TypeAdapter(Review)
    batch_bytes = 32_000

    def __init__(self, model: Model, cache: Cache | None = None) -> None:
        super().__init__(model)
        assert model.manifest.threshold is not None
        self.threshold = model.manifest.threshold
        self._cache = cache

    def _score(self, events: list[Review], stamp: Scored) -> list[Outcome]:
        marked = [read_marks(review["text"], review.get("markup")) for review in events]
        judged = self._recall_or_judge(list(dict.fromkeys(each.plain for each in marked)))
        return [
            self._scored(review, marks, judged[marks.plain]) | stamp
            for review, marks in zip(events, marked, strict=True)
        ]

    def _scored(self, review: Review, marked: Marked, sentences: list[Judged]) -> Scored:
        masked_text, parts = mask(review["text"], marked.hidden, sentences, self.threshold)
        return {name: value for name, value in review.items() if name not in ("text", "markup")} | {
            "spoiler": max((probability for _, _, probability, _ in sentences), default=0.0),
            "threshold": self.threshold,
            "masked_text": masked_text,
            "sentences": parts,
        }

    def _recall_or_judge(self, texts: list[str]) -> dict[str, list[Judged]]:
        if self._cache is None:
            return self._judge(texts)
        keys = {text: self._cache_key(text) for text in texts}
        found = zip(texts, self._cache.get(list(keys.values())), strict=True)
        recalled = {text: orjson.loads(entry) for text, entry in found if entry is not None}
        judged = self._judge([text for text in texts if text not in recalled])
        self._cache.put({keys[text]: orjson.dumps(each) for text, each in judged.items()})
        return recalled | judged

    def _cache_key(self, text: str) -> str:
        inputs = f"{CACHE_FORMAT} {self.identity['version']} {self.device} {text}"
        return hashlib.blake2b(inputs.encode(), digest_size=16).hexdigest()

    def _judge(self, texts: list[str]) -> dict[str, list[Judged]]:
        spans = {text: split_sentences(text) for text in texts}
        if (most := max(map(len, spans.values()), default=0)) > MAX_SENTENCES:
            raise OverLimitError(f"text: has {most} sentences; the limit is {MAX_SENTENCES}")
        distinct = list(dict.fromkeys(text[a:b] for text in texts for a, b in spans[text]))
        if not distinct:
            return {text: [] for text in texts}
        predictions = self.model.predict(distinct)
        top = predictions.words
        words = list(zip(top.starts, top.ends, top.weights, strict=True))
        verdicts = {
            sentence: (probability, words[first:last])
            for sentence, probability, (first, last) in zip(
                distinct, predictions.scores, pairwise(top.bounds), strict=True
            )
        }
        return {text: [(a, b, *verdicts[text[a:b]]) for a, b in spans[text]] for text in texts}
