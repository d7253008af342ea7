"""Time each HTTP call beside its floor: the bare Redis calls and an empty round trip."""

import http.client
import random
import statistics
import time
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from urllib.parse import urlencode

import orjson
import redis

from load_tests import corpus
from load_tests.client import Client
from load_tests.launch import WORKER, contender, launch, start_afresh
from streams.local.processes import LOOPBACK, claim_port
from streams.local.services import Services

IDS = 500
PAGE = 25
SUBSCRIPTIONS = 20
REPEATS = 500


def call(connection: http.client.HTTPConnection, path: str, body: bytes | None = None) -> bytes:
    connection.request("GET" if body is None else "POST", path, body)
    response = connection.getresponse()
    if response.status != 200:
        raise RuntimeError(f"{path}: {response.status} {response.read()!r}")
    return response.read()


def medians(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    """In microseconds. The calls take turns, in a changing order."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    chance = random.Random(0)
    for _ in range(REPEATS):
        for name in chance.sample(list(calls), len(calls)):
            started = time.perf_counter()
            calls[name]()
            seconds[name].append(time.perf_counter() - started)
    return {name: round(statistics.median(times) * 1e6) for name, times in seconds.items()}


def measure(services: Services, posts: list[corpus.Event]) -> dict[str, float]:
    posts = posts[:20_000]
    group, port, empty_port = uuid.uuid4().hex, claim_port(), claim_port()
    with closing(Client(services.kafka)) as client, redis.Redis.from_url(services.redis) as store:
        start_afresh(services, client, group)
        before = client.count("posts.scored")
        with (
            launch(services, WORKER, "worker", group=group, http_port=port) as worker,
            launch(services, contender("empty_http"), "empty", http_port=empty_port),
            closing(http.client.HTTPConnection(LOOPBACK, port)) as ours,
            closing(http.client.HTTPConnection(LOOPBACK, empty_port)) as empty,
        ):
            client.send("posts", posts)
            client.wait_for(before + len(posts), ["posts.scored"], worker.check)
            worker.wait_until(
                lambda: store.exists(*(f"feedscore:post:{p['id']}" for p in posts)) == len(posts)
            )
            ids = [post["id"] for post in random.Random(0).sample(posts, IDS)]
            keys, asked = [f"feedscore:post:{id_}" for id_ in ids], orjson.dumps({"ids": ids})
            one_post = orjson.dumps(posts[0])
            largest = Counter(post["community"] for post in posts).most_common(SUBSCRIPTIONS)
            subscribed = urlencode([("community", name) for name, _ in largest])

            def bare_page() -> list[bytes]:
                best = store.zrevrange("feedscore:feed", 0, PAGE - 1)
                return store.mget([b"feedscore:post:" + id_ for id_ in best])

            calls = {
                "empty_round_trip": lambda: call(empty, "/"),
                "redis_lookup": lambda: store.mget(keys),
                "redis_feed_page": bare_page,
                "lookup": lambda: call(ours, "/v1/posts/lookup", asked),
                "feed_page": lambda: call(ours, f"/v1/feed?limit={PAGE}"),
                "subscribed_feed_page": lambda: call(ours, f"/v1/feed?{subscribed}"),
                "score_one_post": lambda: call(ours, "/v1/posts/score", one_post),
            }
            page = orjson.loads(call(ours, f"/v1/feed?limit={PAGE}&fold=false"))["posts"]
            unranked = [{k: v for k, v in post.items() if k != "ranking"} for post in page]
            answers = orjson.loads(calls["lookup"]()), unranked
            bare = [
                [orjson.loads(each) for each in some] for some in (store.mget(keys), bare_page())
            ]
            if list(answers) != bare or len(answers[1]) != PAGE:
                raise RuntimeError("HTTP and Redis give different posts")
            return medians(calls)
