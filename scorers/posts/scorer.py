"""Popularity: a title's expected percentile in its community."""

from itertools import pairwise

from scorers.events.inputs import Outcome, Post, Scored
from scorers.scorer import Scorer


class PostScorer(Scorer[Post]):
    schema = Post
    score_field = "popularity"
    group_field = "community"
    cpu_batch_bytes = 1_000_000

    def _score(self, events: list[Post], stamp: Scored) -> list[Outcome]:
        titles = [post["title"] for post in events]
        metadata = self.model.metadata.encode({"community": [post["community"] for post in events]})
        readings = self.model.read(self.model.tokenize(titles), metadata)
        scores, top = self.model.scores(readings.features), readings.words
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
                events, scores, metadata["community"].tolist(), pairwise(top.bounds), strict=True
            )
        ]
