"""Learn each community's taste from its own votes, on top of the bundled model.

The first stage is a Bayesian linear regression with one variance for each feature, so a rare one
moves quickly and a common one slowly. It estimates a post's percentile among its recent peers, and
how far from the middle that will lie.

The second stage corrects the percentile by a quadratic in those two and in their uncertainty. That
lets a title count for little in a post that nobody will see, which no sum of weights can express.
"""

import io
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import orjson
from numpy.typing import NDArray

from scorers.posts.features import BITS, Features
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
"""The columns of a community's trials."""
MARGIN, SPREAD, VARIANCE = range(3)
"""The columns of the weights, and of a post's estimates. The margin is the percentile less 0.5."""
FACTORS = np.triu_indices(4)
TERMS = len(FACTORS[0])
RIDGE = 0.25
MIN_CORRECTION_LABELS = 500
"""A correction that is fitted to fewer adds more noise than it removes."""


def _terms(estimates: Numbers) -> Numbers:
    """Return every product of two of the estimates and a constant."""
    factors = np.full((*estimates.shape[:-1], 4), 0.25)
    # Unbounded, a square could turn an outstanding post into a poor one.
    factors[..., :3] = np.minimum(np.maximum(estimates, -0.5), (0.5, 0.5, 1.5))
    return factors[..., FACTORS[0]] * factors[..., FACTORS[1]]


def _estimates(weights: Floats, value: Numbers) -> Numbers:
    """`weights` has the rows of one post's features."""
    estimates = value @ weights
    estimates[VARIANCE] = value**2 @ weights[:, VARIANCE]
    return estimates


def _popularity(estimates: Numbers, correction: Numbers) -> Numbers:
    margins = estimates[..., MARGIN] + (_terms(estimates) * correction).sum(-1)
    return (0.5 + 0.5 * np.tanh(2 * margins)).round(4)


@dataclass(frozen=True)
class Learnt:
    """What scoring needs. It never changes, so a scoring thread needs no lock."""

    labels: int
    weights: Floats
    communities: dict[str, Numbers]
    """The correction of each one in which the learner has proved better than the bundle."""

    def score(
        self, found: Features, chosen: list[int], communities: list[str]
    ) -> tuple[Numbers, Numbers]:
        """Return the popularity of the chosen posts, and every feature's part in a margin."""
        parts = self.weights.take(found.index, 0).T * found.value
        parts[VARIANCE] *= found.value
        estimates = np.column_stack([np.bincount(found.post, part) for part in parts])
        corrections = np.array([self.communities[name] for name in communities])
        return _popularity(estimates[chosen].astype(float), corrections), parts[MARGIN]


@dataclass
class Community:
    recent: Floats = field(default_factory=lambda: np.zeros((RECENT, 4), np.float32))
    """A ring of labels, each with both predictions from before it was learnt."""
    sums: Numbers = field(default_factory=lambda: np.zeros((TERMS, TERMS + 1)))
    """The normal equations of the correction, with their right side as the last column."""
    correction: Numbers = field(default_factory=lambda: np.zeros(TERMS))
    labels: int = 0
    in_use: bool = False

    @property
    def trials(self) -> Floats:
        return self.recent[: self.labels]

    def agreements(self) -> tuple[Numbers, Numbers]:
        """Return each trial's part in two correlations with the outcome: bundled, and learnt."""
        centred = self.trials.astype(np.float64) - self.trials.mean(0, dtype=np.float64)
        standard = centred / (centred.std(0) + 1e-6)
        outcome = standard[:, PERCENTILE]
        return outcome * standard[:, BUNDLED], outcome * standard[:, LEARNT]

    def progress(self) -> dict[str, object]:
        """Describe how well recent posts were predicted, each before it was learnt."""
        bundled, learnt = (round(float(parts.mean()), 3) + 0.0 for parts in self.agreements())
        return {"labels": self.labels, "in_use": self.in_use, "bundled": bundled, "learnt": learnt}

    def margin_of(self, score: float) -> float:
        peers = self.trials[:, SCORE]
        lower = np.count_nonzero(peers < score) + np.count_nonzero(peers <= score)
        return float(lower + 1) / (2 * len(peers) + 2) - 0.5

    def add(self, score: float, margin: float, bundled: float, estimates: Numbers) -> None:
        terms = _terms(estimates)
        learnt = estimates[MARGIN] + terms @ self.correction
        self.recent[self.labels % RECENT] = score, margin, bundled, learnt
        self.sums += terms[:, None] * np.append(terms, margin - estimates[MARGIN])
        self.labels += 1
        if self.labels >= MIN_TRIALS and self.labels % TRIALS_APART == 0:
            self._judge()
            if self.labels >= MIN_CORRECTION_LABELS:
                left, right = self.sums[:, :-1], self.sums[:, -1]
                self.correction = np.linalg.solve(left + RIDGE * np.eye(TERMS), right).astype(float)

    def _judge(self) -> None:
        bundled, learnt = self.agreements()
        lead = learnt - bundled
        bar = 0 if self.in_use else SIGNIFICANT * lead.std() / np.sqrt(len(lead))
        self.in_use = bool(lead.mean() > bar and learnt.mean() > 0)


class Learner:
    def __init__(self) -> None:
        self.labels = 0
        self.last_due = 0.0
        """No post that matured before this is learnt any more."""
        self.weights = np.zeros((2**BITS, 3), np.float32)
        self.weights[:, VARIANCE] = 1
        self.communities: dict[str, Community] = {}
        """In the order of their latest labels, so that the quietest is dropped first."""

    def learn(
        self, community: str, index: Ints, value: Numbers, bundled: float, score: float
    ) -> None:
        community = community.casefold()
        own = self.communities.pop(community, None) or Community()
        self.communities[community] = own
        if len(self.communities) > MAX_COMMUNITIES:
            del self.communities[next(iter(self.communities))]
        margin, weights = own.margin_of(score), self.weights.take(index, 0)
        estimates, steps = _estimates(weights, value), weights[:, VARIANCE] * value
        gains = steps / (1 + estimates[VARIANCE])
        weights[:, MARGIN] += gains * (margin - estimates[MARGIN])
        weights[:, SPREAD] += gains * (2 * abs(margin) - 0.5 - estimates[SPREAD])
        weights[:, VARIANCE] = np.maximum(weights[:, VARIANCE] - gains * steps, MIN_VARIANCE)
        self.weights[index] = weights
        own.add(score, margin, bundled, estimates)
        self.labels += 1

    def popularity(self, community: str, index: Ints, value: Numbers, bundled: float) -> float:
        """Score one post as a worker would now."""
        own = self.communities.get(community.casefold())
        if not (own and own.in_use):
            return bundled
        return float(_popularity(_estimates(self.weights.take(index, 0), value), own.correction))

    def frozen(self) -> Learnt:
        in_use = {name: own.correction for name, own in self.communities.items() if own.in_use}
        return Learnt(self.labels, self.weights.copy(), in_use)

    def dump(self) -> bytes:
        about = [(name, own.labels, own.in_use) for name, own in self.communities.items()]
        np.savez_compressed(
            file := io.BytesIO(),
            about=np.frombuffer(orjson.dumps([self.labels, self.last_due, about]), np.uint8),
            weights=self.weights,
            recent=np.array([own.recent for own in self.communities.values()]),
            sums=np.array([own.sums for own in self.communities.values()]),
            correction=np.array([own.correction for own in self.communities.values()]),
        )
        return file.getvalue()

    @classmethod
    def load(cls, dumped: bytes) -> Self:
        learner, arrays = cls(), np.load(io.BytesIO(dumped))
        learner.labels, learner.last_due, about = orjson.loads(arrays["about"].tobytes())
        learner.weights = arrays["weights"]
        for (name, labels, in_use), recent, sums, correction in zip(
            about, arrays["recent"], arrays["sums"], arrays["correction"], strict=True
        ):
            learner.communities[name] = Community(recent, sums, correction, labels, in_use)
        return learner
