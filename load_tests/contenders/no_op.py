"""feedscore's worker with a scorer that only parses, and no Redis: its transport alone."""

import asyncio

import orjson

from scorers import Kind
from scorers.posts.scorer import PostScorer
from scorers.scorer import ScorerOptions
from streams.http.server import serving
from streams.process import prepare_process
from streams.redis_view.writer import RedisWriter
from streams.settings import Settings
from streams.worker import app as worker
from streams.worker.pipeline import Pipeline


class NoOpScorer(PostScorer):
    score_field = "created_at"

    def score_events(self, decoded: list[dict]) -> list[dict]:
        return decoded


def load(settings: Settings, kind: Kind, _: object) -> Pipeline:
    writer = RedisWriter(kind, settings)
    writer.prepare = lambda _: []
    pipeline = Pipeline(
        kind, NoOpScorer(settings.scorer(kind).model, ScorerOptions()), writer, settings
    )
    pipeline.codec.decode = lambda records: [orjson.loads(each.value) for each in records]
    pipeline.refiller.run = lambda *_: asyncio.Event().wait()
    pipeline.behind.add = lambda *_: None
    return pipeline


if __name__ == "__main__":
    prepare_process()
    worker.run(Settings(), serving, load)
