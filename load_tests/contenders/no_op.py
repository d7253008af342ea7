"""feedscore's worker with a scorer that only parses, and no Redis: its transport alone."""

import asyncio
from types import SimpleNamespace

import orjson

from scorers import Kind
from scorers.posts.scorer import PostScorer
from scorers.scorer import ScorerOptions
from streams.http.server import serving
from streams.process import prepare_process
from streams.settings import Settings
from streams.worker import app as worker
from streams.worker.pipeline import Pipeline


class NoOpScorer(PostScorer):
    score_field = "created_at"

    def score_events(self, decoded: list[dict]) -> list[dict]:
        return decoded


async def nothing(*_: object) -> None:
    pass


def load(settings: Settings, kind: Kind, _: object) -> Pipeline:
    no_redis = SimpleNamespace(cache=None, available=True, prepare=lambda _: None, close=nothing)
    pipeline = Pipeline(
        kind, NoOpScorer(settings.scorer(kind).model, ScorerOptions()), no_redis, settings
    )
    pipeline.codec.decode = lambda records: [orjson.loads(each.value) for each in records]
    pipeline.refiller.run = lambda *_: asyncio.Event().wait()
    pipeline.behind.add = nothing
    return pipeline


if __name__ == "__main__":
    prepare_process()
    worker.run(Settings(), serving, load)
