"""Find the sentence of a review that the model is least sure of."""

import math
from operator import itemgetter

from scorers.events.inputs import Scored


def most_doubtful(review: Scored) -> tuple[float, Scored | None]:
    """Return minus its distance from the threshold in log-odds, and the sentence if there is one.

    Only sentences that the model decided count.
    """
    bar = _log_odds(review["threshold"])
    own = (part for part in review["sentences"] if part.get("masked_by", "model") == "model")
    doubts = ((-abs(_log_odds(part["spoiler"]) - bar), part) for part in own)
    return max(doubts, key=itemgetter(0), default=(0.0, None))


def _log_odds(chance: float) -> float:
    return math.log((chance + 1e-4) / (1 - chance + 1e-4))
