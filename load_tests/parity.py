"""Check at full size that Kafka and Redis give what `feedscore score` gives.

python -m load_tests.parity [--data DIR]
"""

import subprocess
from contextlib import closing
from pathlib import Path
from typing import Any

import orjson
import redis
import typer

from load_tests import corpus
from load_tests.client import Client
from load_tests.launch import FEEDSCORE, WORKER, launch
from streams.local.processes import Child
from streams.local.services import Services, local_services
from streams.settings import Settings

TOLERANCE = 0.001
REJECTED_TOPIC = "feedscore.rejected"


def distance(one: Any, other: Any) -> float:
    """The largest difference between two results' numbers; infinite if anything else differs."""
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        return max(distance(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return max(map(distance, one, other), default=0.0)
    if isinstance(one, float) and isinstance(other, float):
        return abs(one - other)
    return 0.0 if one == other else float("inf")


def comparable(result: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in result.items() if name not in ("scored_at", "source")}


def compare(services: Services, worker: Child, kind: str, events: list[corpus.Event]) -> dict:
    outputs = [f"{kind}.scored", REJECTED_TOPIC]
    with closing(Client(services.kafka)) as client:
        starts, before = client.ends(*outputs), client.count(*outputs)
        client.send(kind, events)
        client.wait_for(before + len(events), outputs, worker.check)
        messages = {message.key().decode(): message for message in client.read(starts)}

    lines = b"\n".join(map(orjson.dumps, events))
    scored = subprocess.run([*FEEDSCORE, "score", kind], input=lines, capture_output=True).stdout
    with redis.Redis.from_url(services.redis) as store:
        entries = store.mget([f"feedscore:{kind[:-1]}:{event['id']}" for event in events])

    distances, rejected, not_stored = [], 0, 0
    for event, line, entry in zip(events, scored.splitlines(), entries, strict=True):
        message = messages[str(event["id"])]
        live = orjson.loads(message.value())
        if message.topic() == REJECTED_TOPIC:
            rejected += 1
            live = {"id": event["id"], "error": live["cause"]}
        else:
            not_stored += entry != message.value()
        distances.append(distance(comparable(live), comparable(orjson.loads(line))))
    return {
        "sent": len(events),
        "rejected": rejected,
        "missing_from_redis": not_stored,
        "beyond_tolerance": sum(each > TOLERANCE for each in distances),
        "largest_difference": round(max(distances), 6),
    }


def main(data: Path | None = None, posts: int = 100_000, reviews: int = 10_000) -> None:
    events = {"posts": corpus.posts(data, posts), "reviews": corpus.reviews(data, reviews)}
    with (
        local_services(Settings().topics) as services,
        launch(services, WORKER, "worker") as worker,
    ):
        found = {kind: compare(services, worker, kind, some) for kind, some in events.items()}
    print(orjson.dumps(found, option=orjson.OPT_INDENT_2).decode())
    if any(each["beyond_tolerance"] or each["missing_from_redis"] for each in found.values()):
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
