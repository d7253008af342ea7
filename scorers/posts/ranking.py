"""Rank a post by its prior and its votes. The live worker and `replay feed` both run this.

A post's weight is a sum of votes, each of which halves as it ages. Its popularity adds a prior, as
if those votes had come at its birth. All weights decay alike, so a rank need not change as time
passes: it is the moment at which the weight was, or will be, the community's usual score.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

MIN_POPULARITY = 1e-4
MIN_SHARE_OF_PRIOR = 0.01
"""Downvotes sink a post no further than this."""
SCALE_POSTS = 200
SCALE_TOLERANCE = 1.25
"""A scale stands until it is off by this factor, because a new one ranks all its posts again."""


class Tally(NamedTuple):
    """A post's totals at one moment."""

    at: float
    score: int
    comments: int | None
    votes: float
    """The decayed sum."""
    label: int
    """The total at the age from which it is learnt, or the nearest that is known."""


@dataclass(frozen=True)
class Ranking:
    half_life: float
    """An unvoted post ranks with one that is this much younger and half as popular."""
    vote_half_life: float
    label_age: float

    def tally(
        self, last: Tally | None, born: float, at: float, score: int, comments: int | None
    ) -> Tally | None:
        """Add a new total. Returns `None` for one that is late or a repeat."""
        if last and (at < last.at or (at, score, comments) == last[:3]):
            return None
        # The first vote is usually the author's own.
        since, gained = (last.at, score - last.score) if last else (born, score - (score > 0))
        decay = max(at - since, 1e-3) / self.vote_half_life * math.log(2)
        # The gain is spread evenly over the time since the last total.
        votes = gained * -math.expm1(-decay) / decay + (
            last.votes * math.exp(-decay) if last else 0
        )
        label = last.label if last and at > born + self.label_age else score
        return Tally(at, score, comments, votes, label)

    def rank(self, born: float, popularity: float, tally: Tally | None, scale: float) -> float:
        """`feeds.lua` has the same formula, to combine a post and its votes in either order."""
        prior = born + self.half_life * math.log2(max(popularity, MIN_POPULARITY))
        if not tally or not tally.votes:
            return prior
        lead = (tally.at - prior) / self.vote_half_life + math.log2(abs(tally.votes) / scale)
        if tally.votes < 0:
            growth = math.log2(max(1 - 2 ** min(lead, 0), MIN_SHARE_OF_PRIOR))
        else:
            growth = max(lead, 0) + math.log2(1 + 2 ** -abs(lead))
        return prior + self.vote_half_life * growth

    def prior_votes(self, born: float, popularity: float, scale: float, now: float) -> float:
        return scale * 2 ** min(
            (self.rank(born, popularity, None, scale) - now) / self.vote_half_life, 0
        )

    def votes_now(self, tally: Tally, now: float) -> float:
        return tally.votes * 2 ** min((tally.at - now) / self.vote_half_life, 0)

    def label_due(self, born: float, voted: bool) -> float:
        """A post with no total yet gets more time, since some sites report only after a while."""
        return born + self.label_age * (1 if voted else 3)


def usual_score(scores: Sequence[int], standing: float | None = None) -> float:
    """Return a community's scale, from the totals of its latest voted posts."""
    mean = max(sum(max(score, 0) for score in scores) / max(len(scores), 1), 1)
    stands = standing and (not scores or 1 / SCALE_TOLERANCE < mean / standing < SCALE_TOLERANCE)
    return standing if stands and standing else round(mean, 2)
