"""The one way into Redis, for fresh outputs and for those read back from the topics.

Each shard records how far each output partition is written with no gap. Whatever it misses, for
whatever reason, `refill.py` can therefore see and fill.
"""

import asyncio
import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import orjson
import redis
from aiokafka import TopicPartition

from scorers import Kind
from scorers.events.inputs import Scored
from scorers.events.timestamps import epoch_seconds
from scorers.reviews.doubt import most_doubtful
from streams.kafka.output_records import Outputs
from streams.redis_view import keys
from streams.redis_view.cache import RedisCache
from streams.redis_view.connection import Store
from streams.redis_view.keys import Shard
from streams.settings import Settings

log = logging.getLogger("feedscore")

ENTRY, MARKER, CHANGE = range(3)
LEASE_SECONDS = 5
GRACE_SECONDS = 60
"""A post of a backlog waits this long for the rest of its votes before it is learnt."""


@dataclass
class ShardWrites:
    """Outputs in the form that `write.lua` takes."""

    ids: list[str] = field(default_factory=list)
    about: list[tuple[Any, ...]] = field(default_factory=list)
    lines: list[bytes] = field(default_factory=list)
    communities: set[str] = field(default_factory=set)


class Part(NamedTuple):
    where: TopicPartition
    offsets: range
    """Empty if other records lie between these, so that they cannot count as progress."""
    writes: list[ShardWrites]


class RedisWriter:
    def __init__(self, kind: Kind, settings: Settings) -> None:
        self._kind, self._settings, self.store = kind, settings, Store(settings)
        self.cache = RedisCache(kind, settings)
        self._script = self.store.client.register_script(
            keys.script("feeds", "order", "ranks", "write")
        )
        self._lease = f"{settings.redis_prefix}input:{keys.noun(kind)}"
        self.available = True
        self.gap = asyncio.Event()
        """Set when Redis has missed an output."""

    def prepare(self, outputs: Outputs) -> list[ShardWrites]:
        """Sort the outputs by shard. This runs in the scoring thread."""
        writes, now = [ShardWrites() for _ in self.store.shards], time.time()
        own = writes[0]
        for event, value in zip(outputs.events, outputs.values, strict=True):
            if event is None:
                continue
            id_ = str(event["id"])
            if len(writes) > 1:
                own = writes[keys.shard_number(id_, len(writes))]
            if "attention" in event:
                own.about.append(
                    (ENTRY, event["community"], event["popularity"], birth(event, now))
                )
            elif "ranked_at" in event:
                own.about.append((CHANGE,))
            elif "deleted" in event:
                own.about.append((MARKER,))
                value = orjson.dumps(event)
            else:
                own.about.append((ENTRY, "sentences" in event and doubt(event)))
            if "community" in event:
                own.communities.add(event["community"])
            own.ids.append(id_)
            own.lines.append(value)  # type: ignore[arg-type]
        return writes

    async def write(self, parts: list[Part], age: float = 0) -> bool:
        """Return whether Redis now holds their partitions with no gap, up to their ends."""
        calls = [self._write(n, parts, age) for n in range(len(self.store.shards)) if parts]
        if cached := self.cache.take_unwritten():
            calls.append(self._write_cache(cached))
        if len(calls) == 1:
            return await calls[0]
        results = await asyncio.gather(*calls, return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return all(results)

    async def _write(self, number: int, parts: list[Part], age: float) -> bool:
        shard, writes = self.store.shards[number], [part.writes[number] for part in parts]
        ids, prefixes = list(chain(*(each.ids for each in writes))), shard.by_id(self._kind)
        own_keys = [prefix + id_ for id_ in ids for prefix in prefixes]
        about = orjson.dumps(list(chain(*(each.about for each in writes))))
        lines = b"\n".join([*chain(*(each.lines for each in writes)), b""])
        communities = list(set[str]().union(*(each.communities for each in writes)))
        while True:
            feeds = chain.from_iterable(map(shard.feeds, [None, *communities]))
            status, found = await self._script(
                [*shard.shared(self._kind), *feeds, *own_keys],
                [self._config(shard, parts, communities, age), about, lines],
            )
            if status == b"written":
                return all(
                    part.offsets and at >= part.offsets.stop
                    for at, part in zip(found, parts, strict=True)
                )
            # A deleted or moved post is in a feed that only its old entry names.
            communities += [name.decode() for name in found]

    def _config(self, shard: Shard, parts: list[Part], communities: list[str], age: float) -> bytes:
        settings, ranking = self._settings, self._settings.ranking
        config = {
            "now": time.time(),
            "age": age,
            "noun": keys.noun(self._kind),
            "entries": shard.entries(self._kind),
            "ttl": max(settings.ttl_seconds - int(max(age, 0)), 1),
            "full_ttl": settings.ttl_seconds,
            "max_age": settings.max_post_age,
            "size": settings.feed_size,
            "half_life": ranking.half_life,
            "vote_half_life": ranking.vote_half_life,
            "communities": communities,
            "parts": [(_field(where), offsets.start, offsets.stop) for where, offsets, _ in parts],
        }
        if settings.learning:
            config["label_age"], config["unvoted_age"] = (
                ranking.label_due(0, v) for v in (True, False)
            )
            config["grace"] = min(GRACE_SECONDS, ranking.label_age)
        return orjson.dumps(config)

    async def _write_cache(self, entries: Iterable[tuple[str, bytes]]) -> bool:
        commands = self.store.client.pipeline(transaction=False)
        for key, value in entries:
            commands.set(key, value, ex=self._settings.ttl_seconds)
        await commands.execute()
        return True

    async def positions(self, partitions: list[TopicPartition]) -> dict[TopicPartition, range]:
        """Return the lowest and the highest offset that a shard has reached in each partition."""
        hashes = [
            await self.store.client.hgetall(each.progress(self._kind)) for each in self.store.shards
        ]
        found = {w: [int(each.get(_field(w).encode(), 0)) for each in hashes] for w in partitions}
        return {where: range(min(offsets), max(offsets)) for where, offsets in found.items()}

    async def forget(self, where: TopicPartition) -> None:
        for shard in self.store.shards:
            await self.store.client.hdel(shard.progress(self._kind), _field(where))

    async def rival_topic(self) -> str | None:
        """Renew this input topic's lease on the prefix, or return the topic that holds it."""
        client, topic = self.store.client, self._settings.topic(self._kind)
        await client.set(self._lease, topic, nx=True, ex=LEASE_SECONDS)
        if (holder := (await client.get(self._lease) or topic.encode()).decode()) != topic:
            return str(holder)
        await client.expire(self._lease, LEASE_SECONDS)
        return None

    async def lost(self, error: Exception) -> None:
        if self.available:
            # A pipeline's message quotes its command, and with it users' text.
            reason = str(error).rpartition("caused error: ")[2]
            log.warning("%s: Redis is unavailable, and will be refilled: %s", self._kind, reason)
        self.available = False
        if isinstance(error, redis.ReadOnlyError):
            await Store.reconnect_all()

    def regained(self) -> None:
        if not self.available:
            log.info("%s: Redis is back", self._kind)
        self.available = True

    async def close(self) -> None:
        await self.store.close()


def birth(post: Scored, now: float) -> float:
    """Return the earliest of its date, its Kafka timestamp and the present."""
    sent, created = post["source"].get("timestamp"), post.get("created_at")
    if sent is None:
        sent = epoch_seconds(post["scored_at"]) * 1000
    born = sent / 1000 if 0 < sent < now * 1000 else now
    return born if created is None or (created := epoch_seconds(created)) > born else created


def doubt(review: Scored) -> float | bool:
    """Return a review's score in the moderators' queue, or `False` to keep it out."""
    score, sentence = most_doubtful(review)
    return sentence is not None and "correction" not in review and score


def _field(where: TopicPartition) -> str:
    return f"{where.topic}:{where.partition}"
