"""From producing a post to consuming its scored event.

The loop is open: each post counts from when it was due, however late it was sent.
"""

import gc
import statistics
import threading
import time
from contextlib import closing
from itertools import islice

import numpy as np
import orjson
from confluent_kafka import Consumer

from load_tests import corpus
from load_tests.client import TIMEOUT_SECONDS
from load_tests.field import Contender, Runner, running
from streams.local.services import Services

Loads = dict[str, tuple[float, float]]
"""By name: posts a second, and seconds."""
Delays = dict[str, list[float]]

ROOMY_BROKER = ["-Xms2g", "-Xmx2g", "-Xmn1700m", "-XX:+AlwaysPreTouch"]
"""With its usual heap, it pauses for 15 ms so often that every contender has that as its p99."""
WARM_UP = 400, 0.7
BUSY_RATE = 500
"""From here the sender lingers, or a request for each post would swamp the broker."""
SHORTEST_SLEEP = 0.0003
FLOOD_SECONDS = 1.0
PERCENTILES = 50, 99, 99.9


def measure(
    services: Services,
    who: Contender,
    posts: list[corpus.Event],
    loads: Loads,
    behind: tuple[str, list[corpus.Event]] | None = None,
) -> Delays:
    """In milliseconds. `behind` is a backlog of another kind, which has to outlast the posts."""
    fresh, found = iter(posts), {}
    with (
        running(services, who, "posts", *(behind or ())[:1]) as runner,
        closing(runner.client.follow(runner.client.ends(runner.scored("posts")))) as consumer,
    ):
        client = runner.client
        if behind:
            client.send(runner.topic(behind[0]), behind[1])
            client.wait_for(1, [runner.scored(behind[0])], runner.worker.check)
        # A collection in this process would count as the contender's delay.
        gc.freeze()
        for name, (rate, seconds) in [(None, WARM_UP), *loads.items()]:
            found[name] = _delays(runner, consumer, list(islice(fresh, int(rate * seconds))), rate)
        if behind and client.count(runner.scored(behind[0])) >= len(behind[1]):
            raise RuntimeError(f"the backlog of {behind[0]} ran out too soon")
    return {name: delays for name, delays in found.items() if name}


def capacity(services: Services, who: Contender, posts: list[corpus.Event], most: float) -> float:
    """Return the rate that it keeps up with, while the sender and the reader share its cores.

    `most` is its rate on a backlog.
    """
    [delays] = measure(services, who, posts, {"flood": (most, FLOOD_SECONDS)}).values()
    return len(delays) / (FLOOD_SECONDS + delays[-1] / 1000)


def _delays(runner: Runner, consumer: Consumer, posts: list[corpus.Event], rate: float) -> list:
    records = [(post["id"].encode(), orjson.dumps(post)) for post in posts]
    # An idempotent one would make its first post wait for a producer id.
    options = {"linger.ms": 0 if rate < BUSY_RATE else 2, "enable.idempotence": False}
    producer = runner.client.producer(**options)
    producer.list_topics(topic := runner.topic("posts"))
    # Poisson arrivals, so that no contender's timer falls into step with them.
    gaps = np.random.default_rng(0).exponential(1 / rate, len(records))
    due, arrived = (time.perf_counter() + 0.02 + gaps.cumsum()).tolist(), {}

    def send() -> None:
        for (key, value), moment in zip(records, due, strict=True):
            if (wait := moment - time.perf_counter()) > 0:
                time.sleep(max(wait, SHORTEST_SLEEP))
            producer.produce(topic, value, key)
        producer.flush()

    (sender := threading.Thread(target=send)).start()
    while len(arrived) < len(records):
        if message := consumer.poll(0.5):
            arrived.setdefault(message.key(), time.perf_counter())
        elif runner.worker.check() or time.perf_counter() > due[-1] + TIMEOUT_SECONDS:
            raise TimeoutError(f"{len(arrived)} of {len(records)} posts came back")
    sender.join()
    return [(arrived[key] - moment) * 1000 for (key, _), moment in zip(records, due, strict=True)]


def medians(runs: list[Delays]) -> dict[str, object]:
    """Of each percentile, over the runs."""

    def median(load: str, percentile: float) -> float:
        return statistics.median(float(np.percentile(run[load], percentile)) for run in runs)

    return {load: {f"p{p}": round(median(load, p), 1) for p in PERCENTILES} for load in runs[0]}
