"""Simulated readers: they post the model-written samples over and over, and vote on them."""

import random
import time
from collections import deque
from dataclasses import dataclass
from itertools import count, cycle
from pathlib import Path
from typing import Any

import orjson

SAMPLES = Path(__file__).parent / "samples"
FIRST_POSTS, NEW_POSTS, LIVE_POSTS = 8, 1, 30
"""Fewer are live than there are samples, so no title is in the feed twice."""
FADE = 0.9
"""A post draws this share of the votes that it drew in the round before."""

Event = dict[str, Any]


def samples(kind: str) -> list[Event]:
    return list(map(orjson.loads, (SAMPLES / f"{kind}.jsonl").read_bytes().splitlines()))


@dataclass
class LivePost:
    id: str
    appeal: float
    score: float = 1.0


class Traffic:
    def __init__(self) -> None:
        self._posts, self._reviews = cycle(samples("posts")), cycle(samples("reviews"))
        self._numbers, self._chance, self._live = count(1), random.Random(0), deque[LivePost]()

    def next_round(self) -> dict[str, list[Event]]:
        """Return the events for each of `posts`, `votes` and `reviews`."""
        for post in self._live:
            post.score += post.appeal * self._chance.uniform(0, 2)
            post.appeal *= FADE
        votes = [{"id": post.id, "score": int(post.score)} for post in self._live]
        posts = [self._new_post() for _ in range(NEW_POSTS if self._live else FIRST_POSTS)]
        while len(self._live) > LIVE_POSTS:
            posts.append({"id": self._live.popleft().id, "deleted": True})
        review = next(self._reviews) | {"id": f"review-{next(self._numbers)}"}
        return {"posts": posts, "votes": votes, "reviews": [review]}

    def _new_post(self) -> Event:
        post = LivePost(f"post-{next(self._numbers)}", self._chance.lognormvariate(1.5, 1))
        self._live.append(post)
        return next(self._posts) | {"id": post.id, "created_at": time.time()}
