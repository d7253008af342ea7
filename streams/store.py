"""Redis: the latest scored event for each id, and the cache of costly model outputs."""

import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from streams.errors import ServiceError
from streams.settings import Settings

log = logging.getLogger("feedscore")

PREFIX = "feedscore"
WRITE = Path(__file__).with_suffix(".lua").read_text()
RETRY_SECONDS = 1.0


def connect(settings: Settings) -> redis.Redis:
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


class Store:
    """One kind's keys. Its calls block, so they are made from the scoring thread."""

    def __init__(self, client: redis.Redis, kind: str, ttl_seconds: int) -> None:
        self._client = client
        self._ttl = ttl_seconds
        noun = kind.removesuffix("s")
        self._entries = f"{PREFIX}:{noun}:"
        self._markers = f"{PREFIX}:deleted:{noun}:"
        self._cache = f"{PREFIX}:cache:{noun}:"
        self._to_cache: dict[str, bytes] = {}

    def get(self, keys: Sequence[str]) -> Sequence[bytes | None]:
        try:
            return self._client.mget([self._cache + key for key in keys])  # type: ignore[return-value]
        except redis.RedisError:
            return [None] * len(keys)

    def put(self, entries: Mapping[str, bytes]) -> None:
        """Held for the batch's one write."""
        self._to_cache |= entries

    def write(self, ids_and_values: Sequence[str | int | bytes]) -> None:
        """One round trip, repeated until Redis takes it. Writing twice changes nothing."""
        while True:
            commands = self._client.pipeline(transaction=False)
            commands.eval(WRITE, 0, self._ttl, self._entries, self._markers, *ids_and_values)
            for key, value in self._to_cache.items():
                commands.set(self._cache + key, value, ex=self._ttl)
            try:
                commands.execute()
            except redis.RedisError as error:
                # A pipeline's message quotes its command, and with it users' text.
                reason = str(error).rpartition("caused error: ")[2]
                log.warning("scoring waits for Redis: %s", reason)
                time.sleep(RETRY_SECONDS)
            else:
                self._to_cache.clear()
                return
