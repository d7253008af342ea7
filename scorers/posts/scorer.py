"""Popularity: a title's expected percentile in its community."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from scorers.events.inputs import Outcome, Post, Scored
from scorers.events.timestamps import epoch_seconds
from scorers.posts.features import features
from scorers.posts.learning import Learnt
from scorers.runtime.model import Model, Readings
from scorers.runtime.tokenizers.tokens import Ints
from scorers.scorer import Scorer, ScorerOptions

BUNDLED_ATTENTION = 0.01
"""Beside the learnt effects, the bundle's attention decides only among words that are new."""


class PostScorer(Scorer[Post]):
    schema = Post
    score_field = "popularity"
    group_field = "community"
    cpu_batch_bytes = 1_000_000

    def __init__(self, model: Model, options: ScorerOptions) -> None:
        super().__init__(model, options)
        self._learnt: Callable[[], Learnt | None] = options.live.learnt

    def read(self, posts: Sequence[Mapping[str, Any]]) -> tuple[Readings, list[float], Ints]:
        """Run the bundle alone. Returns its popularities, and its number for each community."""
        metadata = self.model.metadata.encode({"community": [post["community"] for post in posts]})
        readings = self.model.read(self.model.tokenize([post["title"] for post in posts]), metadata)
        return readings, self.model.scores(readings.features), metadata["community"]

    def _score(self, events: list[Post], stamp: Scored) -> list[Outcome]:
        titles, learnt = [post["title"] for post in events], self._learnt()
        readings, scores, known = self.read(events)
        adjusted: list[int] = []
        if learnt and learnt.communities:
            adjusted = [
                at for at, p in enumerate(events) if p["community"].casefold() in learnt.communities
            ]
        if learnt and adjusted:
            readings, scores = _with_learnt(learnt, events, readings, scores, adjusted)
        top = readings.words
        words = [
            {"text": titles[text][start:end], "start": start, "end": end, "weight": weight}
            for text, start, end, weight in zip(
                top.texts, top.starts, top.ends, top.weights, strict=True
            )
        ]
        scored: list[Any] = [
            {
                **post,
                "popularity": popularity,
                "known_community": community != 0,
                "attention": words[first:last],
                **stamp,
            }
            for post, popularity, community, (first, last) in zip(
                events, scores, known.tolist(), pairwise(top.bounds), strict=True
            )
        ]
        for at in adjusted:
            scored[at]["learnt"] = learnt and learnt.labels
        return scored


def _with_learnt(
    learnt: Learnt, posts: list[Post], readings: Readings, scores: list[float], chosen: list[int]
) -> tuple[Readings, list[float]]:
    """Give the chosen posts the learnt score, and attention on the words that moved it."""
    now, tokens = time.time(), readings.tokens
    born = [min(epoch_seconds(post.get("created_at") or now), now) for post in posts]
    found = features(posts, tokens, born, scores)
    popularity, names = np.array(scores), [posts[at]["community"].casefold() for at in chosen]
    popularity[chosen], effects = learnt.score(found, chosen, names)

    moved = np.abs(np.bincount(found.token + 1, effects, len(tokens.ids) + 1)[1:])
    is_chosen = np.repeat(np.isin(np.arange(len(posts)), chosen), np.diff(tokens.bounds))
    attention = np.where(
        is_chosen, moved + BUNDLED_ATTENTION * readings.attention, readings.attention
    )
    return replace(readings, attention=attention), popularity.tolist()
