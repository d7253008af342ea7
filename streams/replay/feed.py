"""Run the live ranking and learning in event time. Nothing is used before it happened."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scorers.evaluation.bootstrap import Numbers
from scorers.posts.features import features
from scorers.posts.learning import Learner
from scorers.posts.ranking import SCALE_POSTS, Tally, usual_score
from scorers.posts.scorer import PostScorer
from scorers.progress import progress_bar
from scorers.runtime.tokenizers.tokens import Ints
from streams.replay.feed_history import History, Total
from streams.settings import Settings

HOUR = 3600
POSTS_AT_A_TIME = 4096
POST, TOTAL, DUE = range(3)
"""At one moment, events happen in this order."""


class Feed(NamedTuple):
    at: int
    community: str
    posts: Ints
    """Their numbers in the history, best first."""


class FeedReplay:
    def __init__(self, history: History, scorer: PostScorer, settings: Settings) -> None:
        self.history, self._scorer, self._settings = history, scorer, settings
        self._ranking, count = settings.ranking, len(history.posts)
        self.born, self._removed = np.array(history.born), np.array(history.removed)
        self.bundled, self.popularity = np.zeros(count), np.zeros(count)
        """Each post's score at its birth, without and with what had been learnt by then."""
        self.scores, self.labels = np.full(count, np.nan), np.full(count, np.nan)
        """Each post's total so far, and the one that it was learnt with."""
        self._ranks = np.zeros(count)
        self._tallies: list[Tally | None] = [None] * count
        self._learner = Learner()
        self._features: dict[int, tuple[Ints, Numbers]] = {}
        self._dues: list[tuple[float, int]] = []
        self._members: dict[str, list[int]] = defaultdict(list)
        self._scales: dict[str, float] = {}
        self._voted: set[str] = set()

    def feeds(self) -> Iterator[Feed]:
        """Yield each community's feed at each whole hour."""
        history = self.history
        births = ((born, POST, post) for post, born in enumerate(history.born))
        # A total that comes before its post waits for it.
        totals = sorted(
            (max(t.at, history.born[t.post]), TOTAL, n) for n, t in enumerate(history.totals)
        )
        hour = first = math.ceil(history.born[0] / HOUR) * HOUR
        last = max(history.born[-1], totals[-1][0] if totals else 0)
        with progress_bar("replaying", last - first) as show:
            for time, what, number in heapq.merge(births, totals, [(last, DUE, 0)]):
                while hour < time or (what == DUE and hour == time):
                    yield from self._feeds_at(hour)
                    hour = (
                        hour + HOUR
                        if self._members
                        else max(hour + HOUR, math.ceil(time / HOUR) * HOUR)
                    )
                    show(hour - first)
                while self._dues and self._dues[0][0] < time:
                    self._learn(heapq.heappop(self._dues)[1])
                if what == POST:
                    self._add_post(number)
                elif what == TOTAL:
                    self._add_total(history.totals[number])

    def _add_post(self, post: int) -> None:
        if post % POSTS_AT_A_TIME == 0:
            # The bundle's part depends on a post alone, so it can be worked out ahead.
            some = slice(post, post + POSTS_AT_A_TIME)
            posts = self.history.posts[some]
            readings, bundled, _ = self._scorer.read(posts)
            self.bundled[some] = bundled
            found = features(posts, readings.tokens, self.history.born[some], bundled)
            self._features |= dict(enumerate(found.by_post(len(posts)), post))
        community, row = self.history.posts[post]["community"], self._features[post]
        self.popularity[post] = self._learner.popularity(community, *row, self.bundled[post])
        self._members[community].append(post)
        self._rank(post, community)
        if community in self._scales:
            self._await_label(post, voted=False)

    def _add_total(self, total: Total) -> None:
        post, last = total.post, self._tallies[total.post]
        community = self.history.posts[post]["community"]
        if tally := self._ranking.tally(
            last, self.history.born[post], total.at, total.score, total.comments
        ):
            self._tallies[post], self.scores[post] = tally, tally.score
            if community not in self._scales:
                self._scales[community] = usual_score([tally.score])
            self._voted.add(community)
            self._rank(post, community)
            if not last:
                self._await_label(post, voted=True)

    def _rank(self, post: int, community: str) -> None:
        scale, born = self._scales.get(community, 1.0), self.history.born[post]
        self._ranks[post] = self._ranking.rank(
            born, float(self.popularity[post]), self._tallies[post], scale
        )

    def _await_label(self, post: int, voted: bool) -> None:
        heapq.heappush(self._dues, (self._ranking.label_due(self.history.born[post], voted), post))

    def _learn(self, post: int) -> None:
        if found := self._features.pop(post, None):
            self.labels[post] = tally.label if (tally := self._tallies[post]) else 0
            if self._settings.learning:
                community = self.history.posts[post]["community"]
                self._learner.learn(community, *found, self.bundled[post], self.labels[post])

    def _feeds_at(self, hour: int) -> Iterator[Feed]:
        for community, members in list(self._members.items()):
            posts = np.array(members)
            posts = posts[
                (self.born[posts] > hour - self._settings.max_post_age)
                & (self._removed[posts] > hour)
            ]
            if not len(posts):
                del self._members[community]
                continue
            members[:] = posts.tolist()
            if community in self._voted:
                self._update_scale(community, posts)
            best = np.lexsort((-posts, -self._ranks[posts]))[: self._settings.feed_size]
            yield Feed(hour, community, posts[best])
        self._voted.clear()

    def _update_scale(self, community: str, posts: Ints) -> None:
        latest, standing = self.scores[posts[-SCALE_POSTS:]], self._scales[community]
        self._scales[community] = usual_score(latest[~np.isnan(latest)].tolist(), standing)
        if self._scales[community] != standing:
            for post in posts.tolist():
                self._rank(post, community)
