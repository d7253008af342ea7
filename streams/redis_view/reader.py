"""Read from Redis: entries by id, and pages of a feed. JSON passes through unparsed."""

import base64
import math
from collections.abc import Iterable
from typing import Any

from scorers import Kind
from streams.redis_view import keys
from streams.redis_view.connection import connect_async
from streams.settings import Settings

CONNECTIONS = 64


class RedisReader:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client = connect_async(settings, CONNECTIONS)
        self._page = self._client.register_script(keys.script("page"))

    async def entries(self, kind: Kind, ids: Iterable[str | int]) -> list[bytes | None]:
        prefix = f"{self._settings.redis_prefix}{keys.noun(kind)}:"
        names = [f"{prefix}{id_}" for id_ in ids]
        return await self._client.mget(names) if names else []  # type: ignore[return-value]

    async def page(
        self, community: str | None, limit: int, cursor: str | None
    ) -> tuple[list[bytes], str | None]:
        """Entries from the best down, and the next page's cursor. `None` is all communities."""
        rank, id_ = _read_cursor(cursor) if cursor else (None, None)
        config = keys.script_config(
            self._settings, community=community, limit=limit, after_rank=rank, after_id=id_
        )
        entries, last = await self._page(args=[config])
        next_cursor = base64.urlsafe_b64encode(last).decode().rstrip("=") if last else None
        return [entry for entry in entries if entry], next_cursor

    async def queue(self, limit: int) -> list[bytes]:
        """Return the reviews that the model is least sure of, and forget the expired ones."""
        key = f"{self._settings.redis_prefix}queue:review"
        while True:
            found: Any = await self._client.zrevrange(key, 0, limit - 1)
            ids = [id_.decode() for id_ in found]
            entries = await self.entries(Kind.REVIEWS, ids)
            if all(entries):
                return entries  # type: ignore[return-value]
            await self._client.zrem(
                key, *(i for i, entry in zip(ids, entries, strict=True) if not entry)
            )

    async def close(self) -> None:
        await self._client.aclose()


class CursorError(ValueError):
    """The cursor is not one that a page gave."""


def _read_cursor(cursor: str) -> tuple[str, str]:
    try:
        rank, id_ = base64.urlsafe_b64decode(cursor + "==").decode().split(" ", 1)
        if math.isfinite(float(rank)):
            return repr(float(rank)), id_
    except ValueError:
        pass
    raise CursorError("cursor: give the `next` of the page before")
