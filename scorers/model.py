"""A loaded bundle: texts in, calibrated scores and top words out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from model_store.bundle import TOKENIZER, Bundle
from model_store.errors import BundleError
from model_store.manifest import Calibration
from scorers.attention import TopWords, top_words
from scorers.batching import Pieces, plan_batches
from scorers.sessions import Session
from scorers.tokens import Floats, Ints, WordTokenizer


@dataclass(frozen=True)
class Predictions:
    scores: list[float]
    words: TopWords


def calibrated(logits: Floats, calibration: Calibration) -> NDArray[np.float64]:
    shifted = calibration.slope * logits.astype(np.float64) + calibration.intercept
    return 0.5 + 0.5 * np.tanh(shifted / 2)


class Model:
    def __init__(self, bundle: Bundle, session: Session) -> None:
        self.manifest = bundle.manifest
        self.session = session
        self.tokenizer = WordTokenizer(bundle.folder / TOKENIZER)
        for reference in self.manifest.references:
            if self.tokenizer.encode([reference.text]).ids.tolist() != reference.tokens[1:-1]:
                raise BundleError(f"{bundle.folder}: the tokenizer gives other ids than at export")

    def predict(self, texts: list[str], communities: Ints | None = None) -> Predictions:
        """A text longer than the window gets the score of its highest piece."""
        pieces = Pieces(self.tokenizer, texts, self.manifest.window)
        community = np.zeros_like(pieces.text) if communities is None else communities[pieces.text]
        logits = np.empty(len(pieces.text), np.float32)
        # The spare last cell takes the attention on [CLS], [SEP] and padding.
        attention = np.empty(len(pieces.tokens.ids) + 1, np.float32)
        for batch in plan_batches(pieces.lengths, self.session.budget):
            rows, places = pieces.rows(batch)
            logits[batch], attention[places] = self.session.run(rows, community[batch])
        if not (np.isfinite(logits).all() and np.isfinite(attention[:-1]).all()):
            raise FloatingPointError("the model's output is not a number")

        scores = calibrated(logits, self.manifest.calibration)
        # Across pieces, words count as much as their piece scored.
        weighted = attention[:-1] * np.repeat(scores.astype(np.float32), pieces.lengths - 2)
        return Predictions(
            scores=np.maximum.reduceat(scores, pieces.first_of_text).round(4).tolist(),
            words=top_words(pieces.tokens, weighted),
        )
