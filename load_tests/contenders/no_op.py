"""feedscore's worker with a scorer that only parses, and no Redis: its transport alone."""

import orjson

from scorers.posts import PostScorer
from streams import worker
from streams.cli import prepare_process
from streams.pipeline import Pipeline
from streams.settings import Settings


class NoOpScorer:
    batch_bytes = PostScorer.batch_bytes
    score_field = "created_at"

    def score_json(self, values: list[bytes]) -> list[dict]:
        return list(map(orjson.loads, values))


class NoStore:
    async def write(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    prepare_process()
    worker.run(Settings(), lambda settings, kind: Pipeline(kind, NoOpScorer(), NoStore(), settings))
