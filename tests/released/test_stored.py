"""`stored.json` holds the scored topics and the Redis of a 0.1.0 worker, commit 48d3aaf."""

import time
import uuid
from contextlib import closing
from pathlib import Path

import orjson
import pytest
import redis

from load_tests.client import Client
from load_tests.drills.rig import get
from load_tests.launch import WORKER, launch
from streams.local.services import local_services
from streams.settings import Settings

STORED = orjson.loads((Path(__file__).parent / "stored.json").read_bytes())
FOR_EVER = {"ttl_seconds": 10**9, "feed_max_age_seconds": 10**9}


@pytest.fixture
def own_services():
    with local_services(Settings().topics) as services:
        yield services


def test_its_entries_are_served_and_ordered_and_its_events_refill_redis(own_services):
    store = redis.Redis.from_url(own_services.redis)

    def entry(key):
        return orjson.loads(store.get(f"feedscore:{key}") or "null")

    def feed():
        return [post["id"] for post in orjson.loads(get(worker, "/v1/feed?community=a"))["posts"]]

    store.mset(STORED["strings"])
    for key, members in STORED["sorted_sets"].items():
        store.zadd(key, members)
    for key, fields in STORED["hashes"].items():
        store.hset(key, mapping=fields)
    with closing(Client(own_services.kafka)) as client:
        producer = client.producer()
        for each in STORED["records"]:
            producer.produce(**each | {"headers": list(map(tuple, each["headers"]))})
        producer.flush()
        with launch(own_services, WORKER, uuid.uuid4().hex, **FOR_EVER) as worker:
            before = {key: entry(key) for key in ("post:kept", "post:edited", "review:r")}
            assert before["review:r"]["masked_text"] == "Lovely. [spoiler hidden]"
            assert sorted(feed()) == ["edited", "kept"]
            store.flushall()
            worker.wait_until(lambda: before == {key: entry(key) for key in before})
            assert (sorted(feed()), entry("post:deleted")) == (["edited", "kept"], None)

            post = {"community": "a", "title": "Later", "created_at": time.time()}
            late = [("kept", 1), ("deleted", 1), ("edited", 3)]
            events = [post | {"id": id_, "revision": revision} for id_, revision in late]
            client.send_raw("posts", [("one partition", orjson.dumps(each)) for each in events])
            worker.wait_until(lambda: entry("post:edited")["title"] == "Later")
            assert (entry("post:kept"), entry("post:deleted")) == (before["post:kept"], None)
