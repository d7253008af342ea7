"""Start a worker, or something to hold it against, on local services."""

import sys
from collections.abc import Sequence
from pathlib import Path

import redis

from load_tests.client import Client
from scorers import Kind
from streams.local.processes import Child
from streams.local.services import Services
from streams.redis_view import keys
from streams.settings import Settings

ROOT = Path(__file__).parent.parent
FEEDSCORE = [sys.executable, "-m", "streams.cli"]
WORKER = [*FEEDSCORE, "worker"]


def module(name: str) -> list[str]:
    return [sys.executable, "-m", f"load_tests.{name}"]


def contender(name: str) -> list[str]:
    return module(f"contenders.{name}")


def launch(services: Services, command: Sequence[str], name: str, **settings: object) -> Child:
    """Returns once it is ready."""
    variables = {f"FEEDSCORE_{name.upper()}": str(value) for name, value in settings.items()}
    defaults = {"FEEDSCORE_HTTP_PORT": "0", "PYTHONPATH": str(ROOT)}
    child = Child(name, command, services.folder, services.environment | defaults | variables)
    child.wait_for_log("INFO ready")
    return child


def start_afresh(services: Services, client: Client, group: str) -> None:
    """So that a worker in this group meets nothing from before."""
    topics = client.admin.list_topics().topics.keys() & {*Kind, "reviews.corrections", "votes"}
    client.skip_to_end(group, *map(str, topics))
    empty_redis(services, client)


def empty_redis(services: Services, client: Client) -> None:
    """And tell it that it has every output so far, or a worker would fill it again."""
    outputs = client.admin.list_topics().topics.keys() & {*Settings().outputs, "posts.ranked"}
    ends = {f"{at.topic}:{at.partition}": at.offset for at in client.ends(*outputs)}
    with redis.Redis.from_url(services.redis) as store:
        together = store.pipeline().flushall()
        for kind in Kind:
            together.hset(keys.Shard("feedscore:").progress(kind), mapping=ends)
        together.execute()
