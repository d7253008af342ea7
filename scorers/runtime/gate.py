"""Let a tiny model decide which windows are worth the encoder's reading."""

from pathlib import Path

import numpy as np

from model_store.manifest import Gate
from scorers.runtime.batching import Windows, plan_batches
from scorers.runtime.cancellation import stop_if_abandoned
from scorers.runtime.session import SMALL_MODEL_BUDGET, SmallSession
from scorers.runtime.tokenizers.tokens import Floats, Ints


class GateSession(SmallSession):
    def __init__(self, folder: Path, gate: Gate) -> None:
        super().__init__(folder / gate.file)
        self._cutoff = gate.cutoff

    def screen(self, windows: Windows, features: Floats, attention: Floats) -> Ints:
        """Fill in the gate's outputs by token, and return the windows for the encoder to read."""
        pieces = windows.pieces
        by_piece = np.empty((len(pieces.text), features.shape[1]), np.float32)
        for batch in plan_batches(pieces.lengths, SMALL_MODEL_BUDGET):
            stop_if_abandoned()
            rows, places = pieces.rows(batch)
            by_piece[batch], attention[places] = self.run(tokens=rows)
        features[pieces.starts] = by_piece
        return np.flatnonzero(windows.priorities(by_piece[:, 0]) >= self._cutoff)
