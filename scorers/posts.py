"""Popularity: a title's expected percentile in its community."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from scorers.events import Outcome, Post, Scored
from scorers.model import Model
from scorers.scorer import Scorer


class PostScorer(Scorer[Post]):
    schema = Post
    score_field = "popularity"
    batch_bytes = 500_000

    def __init__(self, model: Model, fields: Mapping[str, str]) -> None:
        super().__init__(model, fields)
        self._communities = {name: n for n, name in enumerate(model.manifest.communities, 1)}

    def _score(self, events: list[Post], stamp: Scored) -> list[Outcome]:
        titles = [post["title"] for post in events]
        communities = [self._communities.get(post["community"].casefold(), 0) for post in events]
        predictions = self.model.predict(titles, np.array(communities))
        top = predictions.words
        words = [
            {"text": titles[text][start:end], "start": start, "end": end, "weight": weight}
            for text, start, end, weight in zip(
                top.texts, top.starts, top.ends, top.weights, strict=True
            )
        ]
        return [
            {
                **post,
                "popularity": popularity,
                "known_community": community != 0,
                "attention": words[first:last],
                **stamp,
            }
            for post, popularity, community, (first, last) in zip(
                events, predictions.scores, communities, pairwise(top.bounds), strict=True
            )
        ]
