"""Learn each community's taste from its own votes, on top of the bundled model.

The learner is a Bayesian linear regression with one variance for each weight, so a rare feature
moves quickly and a common one slowly. It predicts a post's percentile among its recent peers.
"""

import io
from dataclasses import dataclass
from typing import Self

import numpy as np
import orjson
from numpy.typing import NDArray

from scorers.posts.features import BITS
from scorers.runtime.tokenizers.tokens import Floats, Ints

Numbers = NDArray[np.float64]

MAX_COMMUNITIES = 2000
RECENT = 300
"""This many labels of a community set its percentiles, and judge its learner."""
MIN_TRIALS, TRIALS_APART = 60, 20
SIGNIFICANT = 2.0
"""Standard errors by which the learner must lead before it is used."""
MIN_VARIANCE = 0.003
"""It keeps a common feature able to follow a change in taste."""
SCORE, PERCENTILE, BUNDLED, LEARNT = range(4)


def popularity_of(margins: Numbers) -> Numbers:
    return 0.5 + 0.5 * np.tanh(2 * margins)


@dataclass(frozen=True)
class Learnt:
    """What scoring needs. It never changes, so a scoring thread needs no lock."""

    labels: int
    weights: Floats
    communities: frozenset[str]
    """Those in which the learner has proved better than the bundle."""


@dataclass
class Community:
    recent: Floats
    """A ring of labels, each with both predictions from before it was learnt."""
    labels: int = 0
    in_use: bool = False

    @property
    def trials(self) -> Floats:
        return self.recent[: self.labels]

    def agreements(self) -> tuple[Numbers, Numbers]:
        """Return each trial's part in two correlations with the outcome: bundled, and learnt."""
        centred = self.trials.astype(np.float64) - self.trials.mean(0, dtype=np.float64)
        standard = centred / (centred.std(0) + 1e-6)
        return standard[:, PERCENTILE] * standard[:, BUNDLED], standard[:, PERCENTILE] * standard[
            :, LEARNT
        ]

    def progress(self) -> dict[str, object]:
        """Describe how well recent posts were predicted, each before it was learnt."""
        bundled, learnt = (round(float(parts.mean()), 3) + 0.0 for parts in self.agreements())
        return {"labels": self.labels, "in_use": self.in_use, "bundled": bundled, "learnt": learnt}

    def judge(self) -> None:
        bundled, learnt = self.agreements()
        lead = learnt - bundled
        bar = 0 if self.in_use else SIGNIFICANT * lead.std() / np.sqrt(len(lead))
        self.in_use = bool(lead.mean() > bar and learnt.mean() > 0)


class Learner:
    def __init__(self) -> None:
        self.labels = 0
        self.last_due = 0.0
        """No post that matured before this is learnt any more."""
        self.weights = np.zeros(2**BITS, np.float32)
        self._variances = np.ones(2**BITS, np.float32)
        self.communities: dict[str, Community] = {}
        """In the order of their latest labels, so that the quietest is dropped first."""

    def learn(
        self, community: str, index: Ints, value: Numbers, bundled: float, score: float
    ) -> None:
        community = community.casefold()
        own = self.communities.pop(community, None) or Community(np.zeros((RECENT, 4), np.float32))
        self.communities[community] = own
        if len(self.communities) > MAX_COMMUNITIES:
            del self.communities[next(iter(self.communities))]
        peers = own.trials[:, SCORE]
        lower = np.count_nonzero(peers < score) + np.count_nonzero(peers <= score)
        target = (lower + 1) / (2 * len(peers) + 2) - 0.5

        margin, steps = self.weights[index] @ value, self._variances[index] * value
        spread = 1 + steps @ value
        self.weights[index] += steps * ((target - margin) / spread)
        self._variances[index] = np.maximum(
            self._variances[index] - steps**2 / spread, MIN_VARIANCE
        )

        own.recent[own.labels % RECENT] = score, target, bundled, margin
        own.labels += 1
        self.labels += 1
        if own.labels >= MIN_TRIALS and own.labels % TRIALS_APART == 0:
            own.judge()

    def uses(self, community: str) -> bool:
        own = self.communities.get(community.casefold())
        return bool(own and own.in_use)

    def frozen(self) -> Learnt:
        in_use = frozenset(name for name, own in self.communities.items() if own.in_use)
        return Learnt(self.labels, self.weights.copy(), in_use)

    def dump(self) -> bytes:
        about = [(name, own.labels, own.in_use) for name, own in self.communities.items()]
        np.savez_compressed(
            file := io.BytesIO(),
            about=np.frombuffer(orjson.dumps([self.labels, self.last_due, about]), np.uint8),
            weights=self.weights,
            variances=self._variances,
            recent=np.array([own.recent for own in self.communities.values()]),
        )
        return file.getvalue()

    @classmethod
    def load(cls, dumped: bytes) -> Self:
        learner, arrays = cls(), np.load(io.BytesIO(dumped))
        learner.labels, learner.last_due, about = orjson.loads(arrays["about"].tobytes())
        learner.weights, learner._variances = arrays["weights"], arrays["variances"]
        for (name, labels, in_use), recent in zip(about, arrays["recent"], strict=True):
            learner.communities[name] = Community(recent, labels, in_use)
        return learner
