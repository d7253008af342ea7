"""Notice that a model is being judged on text that it was trained on.

A bundle keeps only the lowest hashes of its training texts. Any text whose hash is that low can be
checked against them, and those texts are a fair sample.
"""

import zlib
from collections.abc import Iterable

SAMPLE_SIZE = 2000
MIN_HITS, MIN_SHARE = 3, 0.05
"""Below these, matches are just texts that recur, such as "Great book"."""


def fingerprint(text: object) -> int:
    return zlib.crc32(str(text)[:500].encode(errors="replace"))


def training_sample(fingerprints: Iterable[int]) -> list[int]:
    return sorted(set(fingerprints))[:SAMPLE_SIZE]


class Overlap:
    def __init__(self, sample: list[int]) -> None:
        self._sample, self._checked, self._hits = set(sample), 0, 0
        self._highest = sample[-1] if len(sample) == SAMPLE_SIZE else 2**32 if sample else -1

    def add(self, texts: Iterable[object]) -> None:
        if self._sample:
            checked = [each for each in map(fingerprint, texts) if each <= self._highest]
            self._checked += len(checked)
            self._hits += sum(map(self._sample.__contains__, checked))

    @property
    def share(self) -> float | None:
        """Return the share that was trained on, if it is large enough to matter."""
        is_clear = self._hits >= max(MIN_HITS, MIN_SHARE * self._checked)
        return self._hits / self._checked if is_clear else None
