"""The model's verdict on each sentence of some texts, from the cache where it has them."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import orjson

from scorers.errors import OverLimitError
from scorers.model import Model
from scorers.plain import Plain
from scorers.scope import OutOfScope, out_of_scope
from scorers.sentences import split_sentences

MAX_SENTENCES = 20_000
CACHE_FORMAT = 1
"""Part of each cache key. Raise it when splitting or `Verdict` changes."""

Word = tuple[int, int, float]
Verdict = tuple[float, OutOfScope | None, list[Word]]
"""Its words' offsets count from the start of the sentence."""
Verdicts = list[tuple[int, int, Verdict]]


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
        self._verdicts: dict[str, Verdict] = {}

    def __call__(self, plains: list[Plain]) -> list[list[Sentence]]:
        judged = self._recall_or_judge(list(dict.fromkeys(plain.text for plain in plains)))
        return [
            [
                Sentence(
                    *plain.in_original(start, end),
                    spoiler,
                    scope,
                    [(*plain.in_original(start + a, start + b), weight) for a, b, weight in words],
                )
                for start, end, (spoiler, scope, words) in judged[plain.text]
            ]
            for plain in plains
        ]

    def _recall_or_judge(self, texts: list[str]) -> dict[str, Verdicts]:
        if self._cache is None:
            return self._judge(texts)
        keys = {text: self._key(text) for text in texts}
        found = zip(texts, self._cache.get(list(keys.values())), strict=True)
        recalled = {text: orjson.loads(entry) for text, entry in found if entry is not None}
        judged = self._judge([text for text in texts if text not in recalled])
        self._cache.put({keys[text]: orjson.dumps(each) for text, each in judged.items()})
        return recalled | judged

    def _key(self, text: str) -> str:
        model = f"{self._model.manifest.version} {self._model.session.device}"
        return hashlib.blake2b(
            f"{CACHE_FORMAT} {model} {text}".encode(), digest_size=16
        ).hexdigest()

    def _judge(self, texts: list[str]) -> dict[str, Verdicts]:
        spans = {text: split_sentences(text) for text in texts}
        if (most := max(map(len, spans.values()), default=0)) > MAX_SENTENCES:
            raise OverLimitError(f"text: has {most} sentences; the limit is {MAX_SENTENCES}")
        distinct = dict.fromkeys(text[a:b] for text in texts for a, b in spans[text])
        if new := [sentence for sentence in distinct if sentence not in self._verdicts]:
            predictions = self._model.predict(new)
            top = predictions.words
            words = list(zip(top.starts, top.ends, top.weights, strict=True))
            for sentence, spoiler, (first, last) in zip(
                new, predictions.scores, pairwise(top.bounds), strict=True
            ):
                self._verdicts[sentence] = spoiler, out_of_scope(sentence), words[first:last]
        return {text: [(a, b, self._verdicts[text[a:b]]) for a, b in spans[text]] for text in texts}
