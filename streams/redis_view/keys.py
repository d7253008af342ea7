"""The layout of Redis, and the scripts that keep it."""

import time
from pathlib import Path

import orjson

from scorers import Kind
from streams.settings import Settings


def noun(kind: Kind) -> str:
    return kind.removesuffix("s")


def progress(prefix: str, kind: Kind) -> str:
    return f"{prefix}written:{noun(kind)}"


def script(name: str) -> str:
    folder = Path(__file__).parent / "lua"
    return (folder / "feeds.lua").read_text() + (folder / f"{name}.lua").read_text()


def script_config(settings: Settings, **more: object) -> bytes:
    # A feed must not outlive the entries that it lists.
    max_age = min(settings.feed_max_age_seconds, settings.ttl_seconds)
    shared = {"prefix": settings.redis_prefix, "max_age": max_age, "now": time.time()}
    return orjson.dumps(shared | {name: value for name, value in more.items() if value is not None})
