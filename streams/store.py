"""Write to Redis: the latest scored event for each id, the feeds, and the models' cache."""

import asyncio
import logging
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import orjson
import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.retry import Retry

from scorers import Kind
from streams import keys, metrics
from streams.errors import ServiceError
from streams.settings import Settings

log = logging.getLogger("feedscore")

WRITE = keys.script("write")
RETRY_SECONDS = 1.0
MOST_UNWRITTEN_CACHE_ENTRIES = 4096

About = tuple[str] | tuple[str, str, float, float | None, int | None]
"""An id and, for a post: community, popularity, `created_at` and the record's timestamp."""


class Writes(NamedTuple):
    """As write.lua takes them."""

    about: bytes
    lines: bytes

    @classmethod
    def of(cls, about: list[About], values: list[bytes]) -> "Writes":
        """A value is an entry, or the marker that removes one."""
        return cls(orjson.dumps(about), b"\n".join([*values, b""]))


def _connect(settings: Settings) -> redis.Redis:
    try:
        client = redis.Redis.from_url(
            settings.redis.get_secret_value(), socket_timeout=10, retry=Retry(NoBackoff(), 1)
        )
        client.ping()
    except (redis.RedisError, ValueError) as error:
        raise ServiceError(
            f"cannot use Redis ({error}): set FEEDSCORE_REDIS, or run `feedscore services`"
        ) from None
    return client


class RedisCache:
    """Read from the scoring thread. New entries wait for the next batch's one write."""

    def __init__(self, client: redis.Redis, kind: Kind) -> None:
        self._client, self._kind = client, kind
        self._prefix = f"{keys.PREFIX}cache:{keys.noun(kind)}:"
        self._unwritten: deque[tuple[str, bytes]] = deque(maxlen=MOST_UNWRITTEN_CACHE_ENTRIES)

    def get(self, keys: Sequence[str]) -> Sequence[bytes | None]:
        try:
            found: list[bytes | None] = self._client.mget([self._prefix + key for key in keys])  # type: ignore[assignment]
        except redis.RedisError:
            found = [None] * len(keys)
        metrics.CACHE.labels(self._kind, "miss").inc(misses := found.count(None))
        metrics.CACHE.labels(self._kind, "hit").inc(len(found) - misses)
        return found

    def put(self, entries: Mapping[str, bytes]) -> None:
        self._unwritten += [(self._prefix + key, value) for key, value in entries.items()]

    def take_unwritten(self) -> list[tuple[str, bytes]]:
        return [self._unwritten.popleft() for _ in range(len(self._unwritten))]


class Store:
    def __init__(self, kind: Kind, settings: Settings) -> None:
        self._kind, self._settings = kind, settings
        self.cache = RedisCache(_connect(settings), kind)
        self._client = redis.asyncio.from_url(settings.redis.get_secret_value(), socket_timeout=10)

    async def write(self, writes: Writes) -> None:
        """One round trip, repeated until Redis takes it. Writing twice changes nothing."""
        settings, to_cache = self._settings, self.cache.take_unwritten()
        while True:
            config = keys.script_config(
                settings,
                noun=keys.noun(self._kind),
                ttl=settings.ttl_seconds,
                size=settings.feed_size,
                half_life=settings.feed_half_life_seconds,
            )
            commands = self._client.pipeline(transaction=False)
            commands.eval(WRITE, 0, config, *writes)
            for key, value in to_cache:
                commands.set(key, value, ex=settings.ttl_seconds)
            try:
                await commands.execute()
                return
            except redis.RedisError as error:
                # A pipeline's message quotes its command, and with it users' text.
                reason = str(error).rpartition("caused error: ")[2]
                log.warning("scoring waits for Redis: %s", reason)
                await asyncio.sleep(RETRY_SECONDS)

    async def close(self) -> None:
        await self._client.aclose()
