"""Read from Redis: entries by id, the best ids of feeds, and the sets that span every shard."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import orjson

from scorers import Kind
from scorers.events.inputs import Scored
from scorers.events.timestamps import epoch_seconds
from scorers.posts.ranking import Tally
from streams.redis_view import keys
from streams.redis_view.connection import Store
from streams.redis_view.keys import Shard
from streams.redis_view.writer import birth
from streams.settings import Settings

Sort = Literal["hot", "new", "top"]
Scores = list[tuple[float, str]]
"""Ids with their scores, best first."""


class StoredPost(NamedTuple):
    event: Scored
    state: dict[str, Any]
    """See `ranks.lua`."""

    @property
    def born(self) -> float:
        return self.state.get("born") or birth(self.event, time.time())

    @property
    def tally(self) -> Tally | None:
        if found := self.state.get("tally"):
            return Tally(
                found["at"], found["score"], found.get("comments"), found["votes"], found["label"]
            )
        return None

    @property
    def prior(self) -> dict[str, Any]:
        """Return the `popularity` that ranks it, and the `model` that gave that."""
        newer = self.state.get("prior")
        if newer and newer["ranked_at"] > epoch_seconds(self.event["scored_at"]):
            return newer
        return self.event


class RedisReader:
    def __init__(self, settings: Settings) -> None:
        self._settings, self.store = settings, Store(settings)
        self._page = self.store.client.register_script(keys.script("feeds", "page"))

    async def entries(self, kind: Kind, ids: Iterable[str | int]) -> list[bytes | None]:
        """Return the JSON unparsed."""
        return await self.store.get_all(
            [self.store.shard(id_).entries(kind) + id_ for id_ in map(str, ids)]
        )

    async def posts(self, ids: Sequence[str]) -> dict[str, StoredPost]:
        prefixes = {shard: shard.by_id(Kind.POSTS)[::2] for shard in self.store.shards}
        found = await self.store.get_all(
            [each + id_ for id_ in ids for each in prefixes[self.store.shard(id_)]]
        )
        return {
            id_: StoredPost(orjson.loads(entry), orjson.loads(state) if state else {})
            for id_, entry, state in zip(ids, found[::2], found[1::2], strict=True)
            if entry
        }

    async def best(
        self, communities: Sequence[str | None], sort: Sort, depth: int, pins: bool = False
    ) -> list[tuple[Scores, Scores]]:
        """Return each feed's best ids and its pinned ones. `None` is all communities."""
        config = {"now": time.time(), "max_age": self._settings.max_post_age, "sort": sort}
        arguments = [orjson.dumps(config | {"depth": depth, "pins": pins})]
        calls = [
            self._page([key for name in communities for key in shard.feeds(name)], arguments)
            for shard in self.store.shards
        ]
        answers = await asyncio.gather(*calls) if len(calls) > 1 else [await calls[0]]
        return [
            (_merged(best for best, _ in shards)[:depth], _merged(pinned for _, pinned in shards))
            for shards in zip(*map(orjson.loads, answers), strict=True)
        ]

    async def across_shards(
        self,
        key: Callable[[Shard], str],
        low: float,
        high: float,
        limit: int,
        descending: bool = False,
    ) -> Scores:
        """Return the members of a sorted set between two scores, each one once."""
        edges = (high, low) if descending else (low, high)
        found: dict[str, float] = {}
        for shard in self.store.shards:
            rows = await self.store.client.zrange(
                key(shard), *edges, descending, True, byscore=True, offset=0, num=limit
            )
            for member, score in rows:
                found[member.decode()] = max(score, found.get(member.decode(), score))
        return sorted(((score, name) for name, score in found.items()), reverse=descending)[:limit]

    async def remove(self, key: Callable[[Shard], str], ids: Iterable[str]) -> None:
        commands = self.store.client.pipeline(transaction=False)
        for id_ in ids:
            commands.zrem(key(self.store.shard(id_)), id_)
        await commands.execute()

    async def communities(self, limit: int) -> list[str]:
        """Return those with the latest activity first."""
        found = await self.across_shards(
            attrgetter("communities"), -math.inf, math.inf, limit, True
        )
        return [name for _, name in found]

    async def queue(self, limit: int) -> list[bytes]:
        """Return the reviews that the model is least sure of, and forget the expired ones."""
        key = attrgetter("queue")
        while True:
            ids = [
                id_ for _, id_ in await self.across_shards(key, -math.inf, math.inf, limit, True)
            ]
            entries = await self.entries(Kind.REVIEWS, ids)
            if all(entries):
                return entries  # type: ignore[return-value]
            await self.remove(key, (i for i, entry in zip(ids, entries, strict=True) if not entry))

    async def close(self) -> None:
        await self.store.close()


def _merged(replies: Iterable[list[str]]) -> Scores:
    """Each reply alternates ids and scores. cjson gives an empty one as an object."""
    pairs = (zip(map(float, each[1::2]), each[::2], strict=True) for each in replies if each)
    return sorted(chain.from_iterable(pairs), reverse=True)
