"""feedscore's worker with a scorer that only parses, and no Redis: its transport alone."""

import asyncio
from types import SimpleNamespace

import orjson

from scorers import Kind
from scorers.posts import PostScorer
from streams import worker
from streams.cli import prepare_process
from streams.pipeline import Pipeline
from streams.settings import Settings


class NoOpScorer(PostScorer):
    score_field = "created_at"

    def score_json(self, values: list[bytes]) -> list[dict]:
        return list(map(orjson.loads, values))


async def nothing(*_: object) -> None:
    pass


def load(settings: Settings, kind: Kind) -> Pipeline:
    no_redis = SimpleNamespace(cache=None, available=True, prepare=lambda _: None, close=nothing)
    pipeline = Pipeline(kind, NoOpScorer(settings.scorer(kind).model, {}), no_redis, settings)
    pipeline.refiller.run = lambda *_: asyncio.Event().wait()
    pipeline.behind.add = nothing
    return pipeline


if __name__ == "__main__":
    prepare_process()
    worker.run(Settings(), load)
