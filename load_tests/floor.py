"""Each stage of the worker beside the bare library call that it cannot do without."""

import asyncio
import gc
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import orjson
import redis
from aiokafka import TopicPartition

from load_tests import corpus
from scorers import Kind
from scorers.events.json_lines import dump_each
from scorers.sizes import cut_by_size
from streams.kafka.output_records import Outputs
from streams.redis_view.writer import Part, RedisWriter
from streams.settings import Settings

Stages = dict[str, dict[str, float]]
WHO = "floor", "ours"


def measure(
    redis_url: str, kind: Kind, events: list[corpus.Event], kafka: dict[str, float]
) -> Stages:
    """CPU microseconds for an event. All but `kafka` are timed here, on the worker's batches."""
    settings = Settings.read(redis=redis_url, device="cpu", threads=1, redis_prefix="floor:")
    scorer, writer = settings.scorer(kind), RedisWriter(kind, settings)
    model, store, seconds = scorer.model, redis.Redis.from_url(redis_url), Counter()

    @contextmanager
    def timed(*name: str) -> Iterator[None]:
        started = time.process_time()
        yield
        seconds[name] += time.process_time() - started

    def time_calls(owner: object, method: str, *name: str) -> None:
        setattr(owner, method, timed(*name)(getattr(owner, method)))

    time_calls(model.tokenizer, "_ids", "tokenise", "floor")
    time_calls(model, "tokenize", "tokenise", "ours")
    for session in filter(None, [model.session, model.gate]):
        time_calls(session, "run", "model", "floor")
    time_calls(model, "read", "model", "ours")
    values = list(map(orjson.dumps, events))
    gc.freeze()
    with store, asyncio.Runner() as runner:
        for part in cut_by_size(map(len, values), scorer.batch_bytes):
            with timed("scorer"):
                scored = scorer.score_json(values[part])
                for offset, event in enumerate(scored):
                    event["source"] = {"partition": 0, "offset": offset, "timestamp": 0}
                outputs = Outputs([], dump_each(scored), [], scored)
            with timed("Redis", "floor"):
                store.set("floor:batch", b"\n".join(outputs.values))
            with timed("Redis", "ours"):
                where, offsets = TopicPartition("floor", 0), range(part.start, part.stop)
                runner.run(writer.write([Part(where, offsets, writer.prepare(outputs))]))
        runner.run(writer.close())
    cost = {name: each / len(events) * 1e6 for name, each in seconds.items()}
    stages = {"Kafka": kafka} | {
        stage: {who: cost[stage, who] for who in WHO} for stage in ("tokenise", "model", "Redis")
    }
    # Validating, finding the top words, masking, building and serialising the events.
    rest = cost[("scorer",)] - cost["tokenise", "ours"] - cost["model", "ours"]
    stages["the rest"] = {"floor": 0, "ours": rest}
    stages["all"] = {who: sum(each[who] for each in stages.values()) for who in WHO}
    return {
        name: {who: round(each[who], 1) for who in WHO}
        | {"share": round(each["floor"] / each["ours"], 2)}
        for name, each in stages.items()
    }
