"""A book's opening as the numbers that a success model's head reads."""

from collections import Counter
from itertools import pairwise

import numpy as np

from scorers.books.opening import opening
from scorers.books.readability import count_words, readability
from scorers.errors import UnscorableError
from scorers.runtime.batching import Pieces
from scorers.runtime.model import Model
from scorers.runtime.tokenizers.tokens import Floats
from scorers.text.language import out_of_scope
from scorers.text.spans import Span

CHUNKS = 50
MIN_WORDS = 300


class BookFeatures:
    @staticmethod
    def check(text: str) -> tuple[list[Span], list[str], Counter[str]]:
        """Return the opening's sentences and words, if a model can judge it."""
        spans = opening(text)
        sentences = [text[start:end] for start, end in spans]
        words = count_words(sentences)
        sampled = [" ".join(sentences[at : at + 3])[:500] for at in range(0, len(spans), 20)]
        if 2 * sum(out_of_scope(each) is not None for each in sampled) > len(sampled):
            raise UnscorableError("invalid", "text: is not English, which is all the model knows")
        if words.total() < MIN_WORDS:
            cause = f"text: is too short: it has {words.total()} words, and needs {MIN_WORDS}"
            raise UnscorableError("invalid", cause)
        return spans, sentences, words

    def __init__(self, model: Model, text: str) -> None:
        self._model, (spans, sentences, words) = model, self.check(text)
        self.sentences = len(spans)
        self.readability = np.array(readability(words, len(spans)), np.float32)
        self._pieces = Pieces(model.tokenizer, sentences, model.manifest.window)
        # With fewer sentences than chunks, a sentence fills several.
        bounds = (np.arange(CHUNKS + 1) * len(spans) // CHUNKS).tolist()
        self._chunks = [(first, max(last, first + 1)) for first, last in pairwise(bounds)]
        self.passages = [(spans[first][0], spans[last - 1][1]) for first, last in self._chunks]

    def embeddings(self) -> Floats:
        """Return the mean over each chunk.

        No other book shares a batch, so none can move the score.
        """
        pieces = self._model.read_pieces(self._pieces, {})[0]
        bounds = np.append(self._pieces.first_of_text, len(pieces))
        return np.stack([pieces[bounds[a] : bounds[b]].mean(0) for a, b in self._chunks])

    def counts(self, vocabulary: int, chunk: int | None = None) -> Floats:
        """Count each token, in the whole opening or in one chunk."""
        tokens = self._pieces.tokens
        first, last = (0, -1) if chunk is None else self._chunks[chunk]
        ids = tokens.ids[tokens.bounds[first] : tokens.bounds[last]]
        return np.bincount(ids, minlength=vocabulary).astype(np.float32)
