"""What every peer does with a batch: validate, score and store it, and give what to publish."""

import asyncio
import gc
import math
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from typing import NotRequired

import orjson
import redis
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from scorers import Kind
from streams.settings import Settings

settings = Settings()
KIND, PREFIX = Kind(settings.kinds), settings.redis_prefix
INPUT, OUTPUT = settings.topic(KIND), settings.scored_topic(KIND)
BATCH = 4000 if KIND == Kind.POSTS else 64
HASTY = "PEER_HASTY" in os.environ
"""A peer that batches by a timer gets a short one for latency, and a long one for throughput."""
WAIT_SECONDS = 0.001 if HASTY else 0.2
LIBRDKAFKA = {"fetch.queue.backoff.ms": 10}

Outputs = list[tuple[bytes, bytes]]


class Post(TypedDict):
    id: str
    community: str
    title: str
    created_at: NotRequired[int]
    author: NotRequired[str]
    url: NotRequired[str]
    tags: NotRequired[list[str]]


class Review(TypedDict):
    id: str | int
    text: str
    item_id: NotRequired[str | int | None]


class PlainWork:
    def __init__(self) -> None:
        from load_tests.peers.plain_scoring import PlainScorer

        bundle = settings.model_store.find(KIND, "default")
        self.score = getattr(PlainScorer(bundle), KIND)
        self.validate = TypeAdapter(Post if KIND == Kind.POSTS else Review).validate_json
        self.model = {"name": bundle.manifest.name, "version": bundle.manifest.version}
        self.redis = redis.from_url(settings.redis.get_secret_value())

    def __call__(self, values: list[bytes]) -> Outputs:
        return self.on_valid(list(map(self.validate, values)))

    def on_valid(self, events: list[dict]) -> Outputs:
        scored, stamp = self.score(events), {"model": self.model, "scored_at": time.time()}
        outputs = [(str(each["id"]).encode(), orjson.dumps(each | stamp)) for each in scored]
        pipeline, prefix = self.redis.pipeline(transaction=False), f"{PREFIX}{KIND[:-1]}:".encode()
        for key, value in outputs:
            pipeline.set(prefix + key, value, ex=settings.ttl_seconds)
        feeds = defaultdict(dict)
        for post in scored if KIND == Kind.POSTS else ():
            head_start = settings.feed_half_life_seconds * math.log2(post["popularity"])
            for scope in "", f":{post['community']}":
                feeds["feed", scope][post["id"]] = post["created_at"] + head_start
                feeds["feed-new", scope][post["id"]] = post["created_at"]
        for (sort, scope), ranks in feeds.items():
            feed = f"{PREFIX}{sort}{scope}"
            pipeline.zadd(feed, ranks).zremrangebyrank(feed, 0, -settings.feed_size - 1)
        pipeline.execute()
        return outputs


def feedscore_work() -> Callable[[list[bytes]], Outputs]:
    """The control: our scorer and Redis writer, so that only the framework differs."""
    from aiokafka import TopicPartition

    from scorers.events.json_lines import dump_each
    from streams.kafka import output_records
    from streams.redis_view.writer import Part, RedisWriter

    scorer = settings.scorer(KIND)
    writer = RedisWriter(KIND, settings)
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    written = 0

    def work(values: list[bytes]) -> Outputs:
        nonlocal written
        offsets = range(written, written := written + len(values))
        events = scorer.score_json(values)
        sent = int(time.time() * 1000)
        for offset, event in zip(offsets, events, strict=True):
            event["source"] = {"topic": INPUT, "partition": 0, "offset": offset, "timestamp": sent}
        keys, lines = [str(event["id"]).encode() for event in events], dump_each(events)
        writes = writer.prepare(output_records.Outputs(keys, lines, [], events))
        writing = writer.write([Part(TopicPartition("control", 0), offsets, writes)])
        asyncio.run_coroutine_threadsafe(writing, loop).result()
        return list(zip(keys, lines, strict=True))

    return work


def prepare() -> Callable[[list[bytes]], Outputs]:
    """With feedscore's own garbage collector settings."""
    work = feedscore_work() if "PEER_CONTROL" in os.environ else PlainWork()
    gc.set_threshold(100_000, 5, 5)
    gc.freeze()
    return work


def announce() -> None:
    os.write(1, b"INFO ready\n")
