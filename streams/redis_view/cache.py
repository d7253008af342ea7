"""The models' verdicts, by a hash of their inputs. Without Redis, every lookup is a miss."""

import time
from collections import deque
from collections.abc import Mapping, Sequence

from scorers import Kind
from streams import metrics
from streams.redis_view import keys
from streams.redis_view.connection import FAILURES, connect
from streams.settings import Settings

MAX_UNWRITTEN = 4096
PAUSE_SECONDS = 30
"""After a failure, so that a hung Redis does not hold up every batch."""


class RedisCache:
    """Read from the scoring thread. New entries wait for the next batch's one write."""

    def __init__(self, kind: Kind, settings: Settings) -> None:
        client, self._kind = connect(settings), kind
        self._get_all = getattr(client, "mget_nonatomic", client.mget)
        self._prefix = f"{settings.redis_prefix}cache:{keys.noun(kind)}:"
        self._unwritten: deque[tuple[str, bytes]] = deque(maxlen=MAX_UNWRITTEN)
        self._paused_until = 0.0

    def get(self, keys: Sequence[str]) -> Sequence[bytes | None]:
        found: list[bytes | None] = [None] * len(keys)
        if time.monotonic() >= self._paused_until:
            try:
                found = self._get_all([self._prefix + key for key in keys])
            except FAILURES:
                self._paused_until = time.monotonic() + PAUSE_SECONDS
        metrics.CACHE.labels(self._kind, "miss").inc(misses := found.count(None))
        metrics.CACHE.labels(self._kind, "hit").inc(len(found) - misses)
        return found

    def put(self, entries: Mapping[str, bytes]) -> None:
        self._unwritten += [(self._prefix + key, value) for key, value in entries.items()]

    def take_unwritten(self) -> list[tuple[str, bytes]]:
        return [self._unwritten.popleft() for _ in range(len(self._unwritten))]
