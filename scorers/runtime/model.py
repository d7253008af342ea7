"""A loaded bundle: texts in, calibrated scores and top words out."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from model_store.bundle import Bundle
from model_store.errors import BundleError
from model_store.manifest import TOKENIZER, Calibration
from scorers.options import Device
from scorers.runtime.attention import TopWords, top_words
from scorers.runtime.batching import Pieces, Windows, plan_batches
from scorers.runtime.cancellation import stop_if_abandoned
from scorers.runtime.devices import open_session, wants_gpu
from scorers.runtime.gate import GateSession
from scorers.runtime.metadata_inputs import Metadata, MetadataEncoder
from scorers.runtime.session import Feed, Outputs, SmallSession, is_small
from scorers.runtime.tokenizers.loading import open_tokenizer
from scorers.runtime.tokenizers.tokens import Floats, Tokens
from scorers.text.sentences import with_full_stop


@dataclass(frozen=True)
class Readings:
    features: Floats
    """A row for each text. Its first feature is the logit."""
    tokens: Tokens
    attention: Floats

    @cached_property
    def words(self) -> TopWords:
        return top_words(self.tokens, self.attention)


def calibrated(logits: Floats, calibration: Calibration) -> NDArray[np.float64]:
    shifted = calibration.slope * logits.astype(np.float64) + calibration.intercept
    return 0.5 + 0.5 * np.tanh(shifted / 2)


class Model:
    def __init__(
        self, bundle: Bundle, device: Device = Device.AUTO, threads: int | None = None
    ) -> None:
        self.manifest = manifest = bundle.manifest
        self.small = is_small(bundle)
        self.on_gpu = wants_gpu(bundle, device)
        self.is_open = False
        self._open_session = partial(open_session, bundle, device, threads)
        self.progressed_at = 0.0
        """When a call to the session last returned, which tells long work from a hang."""
        self.tokenizer = open_tokenizer(bundle.folder / TOKENIZER, manifest.wordpiece)
        self.context = manifest.context and SmallSession(bundle.folder / manifest.context)
        self.gate = manifest.gate and GateSession(bundle.folder, manifest.gate)
        for reference in manifest.references:
            pieces = Pieces(self.tokenizer, [reference.text], manifest.window)
            if pieces.rows(pieces.first_of_text)[0][0].tolist() != reference.tokens:
                raise BundleError(f"{bundle.folder}: the tokenizer gives other ids than at export")

    def open(self) -> Self:
        """Start the session, which may have to fetch an encoder. Nothing is read before this."""
        if not self.is_open:
            self.session = self._open_session()
            self.metadata = MetadataEncoder(
                self.session.metadata_fields, self.manifest.known, self.tokenizer
            )
            self.on_gpu, self.is_open = self.session.device != Device.CPU, True
        return self

    def read_pieces(self, pieces: Pieces, metadata: Metadata) -> Outputs:
        """Return the features of each piece, and the attention on each token."""
        features = np.empty((len(pieces.text), self.session.features), np.float32)
        # The spare last cell takes the attention on [CLS], [SEP] and padding.
        attention = np.empty(len(pieces.tokens.ids) + 1, np.float32)
        for batch in plan_batches(pieces.lengths, self.session.budget):
            rows, places = pieces.rows(batch)
            feed = {field: values[pieces.text[batch]] for field, values in metadata.items()}
            features[batch], attention[places] = self._run(feed | {"tokens": rows})
        return _checked(features, attention[:-1])

    def read_windows(self, windows: Windows) -> Outputs:
        """Return the same for a model that reads several sentences in one input.

        A window that the gate finds harmless keeps the gate's features and attention.
        """
        features = np.empty((len(windows.tokens.ids) + 1, self.session.features), np.float32)
        attention = np.empty(len(features), np.float32)
        wanted = np.arange(len(windows.lengths))
        if self.gate:
            wanted = self.gate.screen(windows, features, attention)
        for batch in plan_batches(windows.lengths[wanted], self.session.budget):
            feed, places = windows.feed(wanted[batch])
            features[places], attention[places] = self._run(feed)
        return _checked(windows.by_piece(features), attention[:-1])

    def _run(self, feed: Feed) -> Outputs:
        stop_if_abandoned()
        outputs = self.session.run(feed)
        self.progressed_at = time.monotonic()
        return outputs

    def tokenize(self, texts: list[str]) -> Pieces:
        if most := self.manifest.sentence_tokens:
            return Pieces(self.tokenizer, list(map(with_full_stop, texts)), most)
        return Pieces(self.tokenizer, texts, self.manifest.window)

    def read(self, pieces: Pieces, metadata: Metadata, documents: Sequence[int] = ()) -> Readings:
        """Read each text. One that was cut into pieces gets the features of its highest.

        `documents` holds the bounds of the texts that belong together. By default none do.
        """
        if self.manifest.sentence_tokens:
            documents = documents or range(len(pieces.first_of_text) + 1)
            features, attention = self.read_windows(
                Windows(pieces, documents, self.manifest.window)
            )
        else:
            features, attention = self.read_pieces(pieces, metadata)
        if len(features) > len(pieces.first_of_text):
            # Across pieces, words count as much as their piece scored.
            shares = calibrated(features[:, 0], self.manifest.calibration).astype(np.float32)
            whole = np.bincount(pieces.text)[pieces.text] == 1
            attention = attention * np.repeat(np.where(whole, 1, shares), pieces.lengths - 2)
        return Readings(pieces.highest(features), pieces.tokens, attention)

    def scores(self, features: Floats, documents: Sequence[int] = ()) -> list[float]:
        """Each run of rows between two of the bounds in `documents` is read together."""
        logits = features[:, 0].copy()
        if self.context:
            for first, last in pairwise(documents):
                if first < last:
                    logits[first:last] = self.context.run(features=features[first:last])[0]
        return calibrated(logits, self.manifest.calibration).round(4).tolist()

    def outcomes(self, features: Floats) -> Sequence[float | None]:
        """Return the chance that each sentence gives away an outcome, if the model knows it."""
        if not (calibration := self.manifest.outcome_calibration):
            return [None] * len(features)
        # Every outcome is a spoiler.
        spoiler = calibrated(features[:, 0], self.manifest.calibration)
        return np.minimum(calibrated(features[:, 1], calibration), spoiler).round(4).tolist()


def _checked(features: Floats, attention: Floats) -> Outputs:
    if not (np.isfinite(features).all() and np.isfinite(attention).all()):
        raise FloatingPointError("the model's output is not a number")
    return features, attention
