"""What each sort of input costs the worker and Redis, and how soon a vote shows.

python -m load_tests.inputs [--data DIR] [--against CHECKOUT]
"""

import gc
import io
import random
import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Annotated

import fastavro
import numpy as np
import orjson
import psutil
import redis
import typer

import scorers
from load_tests import corpus, latency
from load_tests.client import Client
from load_tests.cpu_costs import cpu_seconds, frozen
from load_tests.field import FEEDSCORE, Runner, running
from scorers.posts.features import features
from scorers.posts.learning import Learner
from scorers.posts.scorer import PostScorer
from scorers.scorer import LiveState, ScorerOptions
from streams.local.services import PARTITIONS, Services, local_services
from streams.process import prepare_process
from streams.settings import Settings

TURN, ROUNDS = 20_000, 7
VOTES_A_SECOND, PROBES = 2000, 500
FIELDS = {"id": "string", "community": "string", "title": "string", "created_at": "long"}
SCHEMA = {
    "type": "record",
    "name": "Post",
    "fields": [{"name": name, "type": type_} for name, type_ in FIELDS.items()],
}


@contextmanager
def one_schema_registry() -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(orjson.dumps({"schema": orjson.dumps(SCHEMA).decode()}))

        def log_message(self, *_: object) -> None:
            """The figures are the only output."""

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"


def as_avro(post: corpus.Event) -> bytes:
    (buffer := io.BytesIO()).write((1).to_bytes(5))
    fastavro.schemaless_writer(buffer, SCHEMA, post)
    return buffer.getvalue()


def as_vote(post: corpus.Event) -> bytes:
    return orjson.dumps({"id": post["id"], "score": random.randrange(2, 500)})


def redis_seconds(servers: list[redis.Redis]) -> np.ndarray:
    used = (server.info("cpu") for server in servers)
    return np.array([each["used_cpu_sys"] + each["used_cpu_user"] for each in used])


def turn(
    runner: Runner, topics: tuple[str, str], records: list, servers: list[redis.Redis]
) -> tuple[float, np.ndarray]:
    """Return the µs of CPU for each record, in the worker and in each Redis server."""
    family, client = [psutil.Process(runner.worker.process.pid)], runner.client
    total = client.count(topics[1]) + len(records)
    with frozen(family):
        client.send_raw(topics[0], records)
        before = cpu_seconds(family), redis_seconds(servers)
    client.wait_for(total, [topics[1]], runner.worker.check)
    time.sleep(0.3)  # Redis is written behind the topic.
    scale = 1e6 / len(records)
    return (cpu_seconds(family) - before[0]) * scale, (redis_seconds(servers) - before[1]) * scale


def post_topics(runner: Runner) -> tuple[str, str]:
    return runner.topic("posts"), runner.scored("posts")


def vote_delays(runner: Runner, store: redis.Redis, posts: list[corpus.Event]) -> list[float]:
    """Return the ms until a vote is in Redis, which is polled, amid a steady flow of others."""
    producer, done = runner.client.producer(**{"linger.ms": 2}), threading.Event()
    producer.list_topics("votes")

    def flow() -> None:
        started, sent = time.monotonic(), 0
        while not done.wait(0.002):
            while sent < (time.monotonic() - started) * VOTES_A_SECOND:
                post, sent = random.choice(posts[PROBES:]), sent + 1
                producer.produce("votes", as_vote(post), post["id"])

    (sender := threading.Thread(target=flow)).start()
    delays = []
    for post in posts[:PROBES]:
        time.sleep(random.uniform(0, 0.02))
        started, key = time.perf_counter(), f"{runner.group}:rank:post:{post['id']}"
        producer.produce("votes", orjson.dumps({"id": post["id"], "score": 777}), post["id"])
        while b'"score":777' not in (store.get(key) or b""):
            time.sleep(0.001)
            runner.worker.check()
        delays.append((time.perf_counter() - started) * 1000)
    done.set()
    sender.join()
    return delays


def on_one_server(services: Services, posts: list[corpus.Event], against: Path | None) -> dict:
    store, found = redis.Redis.from_url(services.redis), defaultdict(list)
    with ExitStack() as stack:
        stack.enter_context(closing(Client(services.kafka))).create("votes", PARTITIONS)

        def start(who=FEEDSCORE, votes_topic="absent", **settings):
            return stack.enter_context(
                running(services, who, "posts", threads=1, votes_topic=votes_topic, **settings)
            )

        plain, voted = start(), start(votes_topic="votes")
        avro = start(schema_registry=stack.enter_context(one_schema_registry()))
        plan = {
            "a JSON post": (plain, post_topics(plain), orjson.dumps),
            "an Avro post": (avro, post_topics(avro), as_avro),
            "a delete": (avro, post_topics(avro), lambda _: None),
            "a post that will be voted on": (voted, post_topics(voted), orjson.dumps),
            "a vote": (voted, ("votes", f"{voted.topic('posts')}.ranked"), as_vote),
        }
        if against:
            other = start(FEEDSCORE.given(f"PYTHONPATH={against.resolve()}"))
            plan["a JSON post, other checkout"] = other, post_topics(other), orjson.dumps
        for number in range(ROUNDS + 1):
            some = posts[number * TURN : (number + 1) * TURN]
            for name, (runner, topics, encode) in plan.items():
                records = [(post["id"], encode(post)) for post in some]
                worker, [server] = turn(runner, topics, records, [store])
                found[name] += [(worker, server)] if number else []
        delays = vote_delays(voted, store, some)
    costs = {
        name: dict(zip(("worker µs", "Redis µs"), np.median(its, 0).round(1).tolist(), strict=True))
        for name, its in found.items()
    }
    waits = {"p50 ms": statistics.median(delays), "p99 ms": float(np.percentile(delays, 99))}
    return costs | {"a vote shows in": {name: round(ms, 1) for name, ms in waits.items()}}


def learning_costs(posts: list[corpus.Event]) -> dict[str, dict[str, float]]:
    """Time learning from labels, and the scorer alone with and without what was learnt."""
    bundled, learner = scorers.load("posts", device="cpu"), Learner()
    started = time.process_time()
    readings, popularities, _ = bundled.read(taught := posts[:TURN])
    born = [post["created_at"] for post in taught]
    rows = features(taught, readings.tokens, born, popularities).by_post(len(taught))
    for post, row, popularity in zip(taught, rows, popularities, strict=True):
        learner.learn(post["community"], *row, popularity, len(post["title"]))
    found = {"a label": [time.process_time() - started]}
    learnt = learner.frozen()
    both = {
        "the scorer alone": bundled,
        "the scorer alone, having learnt": PostScorer(
            bundled.model, ScorerOptions(live=LiveState(learnt=lambda: learnt))
        ),
    }
    for number in range(1, ROUNDS + 1):
        for name, scorer in both.items():
            started = time.process_time()
            for first in range(number * TURN, (number + 1) * TURN, 2000):
                scorer.score_events(posts[first : first + 2000])
            found.setdefault(name, []).append(time.process_time() - started)
    return {
        name: {"worker µs": round(statistics.median(seconds) / TURN * 1e6, 1)}
        for name, seconds in found.items()
    }


def masters_shares(services: Services, posts: list[corpus.Event]) -> list[float]:
    servers = [redis.Redis(port=port) for port in services.redis_servers.by_port]
    masters = [server for server in servers if server.role()[0] == b"master"]
    with running(services, FEEDSCORE, "posts") as runner:
        records = [(post["id"], orjson.dumps(post)) for post in posts]
        _, used = turn(runner, post_topics(runner), records, masters)
    return (used / used.sum()).round(2).tolist()


def main(
    data: Annotated[Path | None, typer.Option(exists=True, help="See docs/performance.md.")] = None,
    against: Annotated[Path | None, typer.Option(exists=True, help="Another version.")] = None,
) -> None:
    posts = [p for p in corpus.posts(data, (ROUNDS + 2) * TURN) if p["title"].strip()]
    topics = Settings().topics
    with local_services(topics, java_options=latency.ROOMY_BROKER) as services:
        found = on_one_server(services, posts, against)
    with local_services(topics, redis_mode="cluster") as services:
        found["each master's share of CPU"] = masters_shares(services, posts[: 2 * TURN])
    prepare_process()
    gc.freeze()
    found |= learning_costs(posts)
    print(orjson.dumps(found, option=orjson.OPT_INDENT_2).decode())


if __name__ == "__main__":
    typer.run(main)
