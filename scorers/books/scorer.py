"""Success: whether readers will rate a book well, from its opening, and what decided that."""

import textwrap

import numpy as np
from numpy.typing import NDArray

from scorers.books.features import CHUNKS, BookFeatures
from scorers.books.readability import INDICES
from scorers.events.inputs import MAX_BOOK_CHARACTERS, Book, Outcome, Scored
from scorers.runtime.cache import cached
from scorers.runtime.model import Model, calibrated
from scorers.runtime.tokenizers.tokens import Floats
from scorers.scorer import Scorer

TOP_PASSAGES = 3
EXCERPT_CHARACTERS = 160


class BookScorer(Scorer[Book]):
    schema = Book
    score_field = "success"
    group_field = "genre"
    cpu_batch_bytes = 20_000

    def _score(self, events: list[Book], stamp: Scored) -> list[Outcome]:
        texts = [book["text"][:MAX_BOOK_CHARACTERS] for book in events]
        results = cached(self._score_texts, texts, self.model, self.cache)
        return [
            {name: value for name, value in book.items() if name != "text"}
            | results[text]
            | {"passages": [_with_excerpt(each, text) for each in results[text]["passages"]]}
            | stamp
            for book, text in zip(events, texts, strict=True)
        ]

    def _score_texts(self, texts: list[str]) -> dict[str, Scored]:
        # All are digested first, so that one that is refused wastes no time in the encoder.
        features_by_text = {text: BookFeatures(self.model, text) for text in texts}
        return {text: self._result(features) for text, features in features_by_text.items()}

    def _result(self, features: BookFeatures) -> Scored:
        """An effect is how much lower the score would be without that passage or index."""
        model, chunks = self.model, features.embeddings()
        counts = features.counts(model.tokenizer.size)
        passages = list(dict.fromkeys(features.passages))
        rows = 1 + len(INDICES) + len(passages)
        all_chunks, all_counts, indices = (
            np.repeat(each[None], rows, 0) for each in (chunks, counts, features.readability)
        )
        # The head takes NaN for an average book's value.
        np.fill_diagonal(indices[1:], np.nan)
        for row, passage in enumerate(passages, 1 + len(INDICES)):
            its = [n for n in range(CHUNKS) if features.passages[n] == passage]
            all_chunks[row, its] = chunks.mean(0)
            all_counts[row] -= features.counts(model.tokenizer.size, its[0])
        success, genres = run_head(model, all_chunks, all_counts, indices)
        effects = ((success[0] - success[1:]).round(4) + 0.0).tolist()  # No -0.0.
        by_passage = zip(passages, effects[len(INDICES) :], strict=True)
        weightiest = sorted(by_passage, key=lambda each: -abs(each[1]))[:TOP_PASSAGES]
        return {
            "success": round(float(success[0]), 4),
            "threshold": self.threshold,
            "genre": genres[0],
            "readability": {
                name: {"value": round(value, 2), "effect": effect}
                for name, value, effect in zip(
                    INDICES, features.readability.tolist(), effects, strict=False
                )
            },
            "sentences_read": features.sentences,
            "passages": [
                {"start": start, "end": end, "effect": effect}
                for (start, end), effect in weightiest
            ],
        }


def run_head(
    model: Model, chunks: Floats, counts: Floats, readability: Floats
) -> tuple[NDArray[np.float64], list[str | None]]:
    """Return each row's probability of success, and its genre if the model has learnt any."""
    assert model.context
    logits, genres = model.context.run(chunks=chunks, counts=counts, readability=readability)
    if not np.isfinite(logits).all():
        raise FloatingPointError("the model's output is not a number")
    names: list[str | None] = [*model.manifest.known["genre"]] or [None]
    return calibrated(logits, model.manifest.calibration), [names[n] for n in genres.argmax(1)]


def _with_excerpt(passage: Scored, text: str) -> Scored:
    start = text[passage["start"] : passage["end"]][: 10 * EXCERPT_CHARACTERS]
    return passage | {"excerpt": textwrap.shorten(start, EXCERPT_CHARACTERS, placeholder="…")}
