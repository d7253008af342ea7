"""feedscore's worker with a scorer that only parses, and no Redis: its transport alone."""

import logging

import orjson

from scorers.posts import PostScorer
from streams import worker
from streams.cli import collect_less_often
from streams.pipeline import Pipeline
from streams.settings import Settings


class NoOpScorer:
    batch_bytes = PostScorer.batch_bytes

    def score_json(self, values: list[bytes]) -> list[dict]:
        return [orjson.loads(value) for value in values]


class NoStore:
    def write(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    logging.basicConfig()
    logging.getLogger("feedscore").setLevel(logging.INFO)
    collect_less_often()
    worker.run(Settings(), [Pipeline("posts", NoOpScorer(), NoStore())])
