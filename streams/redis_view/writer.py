"""The one way into Redis, for fresh outputs and for those read back from the topics.

Redis records how far each output partition is written, and takes only what comes next. Whatever it
misses, for whatever reason, is therefore a gap that `refill.py` can see and fill, in order.
"""

import asyncio
import logging
import math
from typing import NamedTuple

import orjson
import redis
from aiokafka import TopicPartition

from scorers import Kind
from scorers.events.inputs import Scored
from scorers.events.timestamps import epoch_seconds
from streams.kafka.output_records import Outputs
from streams.redis_view import keys
from streams.redis_view.cache import RedisCache
from streams.redis_view.connection import connect_async
from streams.settings import Settings

log = logging.getLogger("feedscore")

WRITE = keys.script("write")


class Writes(NamedTuple):
    """One partition's outputs, as write.lua takes them."""

    records: int
    about: bytes
    lines: bytes

    def then(self, later: "Writes") -> "Writes":
        about = b",".join(filter(None, [self.about[1:-1], later.about[1:-1]]))
        return Writes(self.records + later.records, b"[%b]" % about, self.lines + later.lines)


Part = tuple[TopicPartition, range, Writes]


class RedisWriter:
    def __init__(self, kind: Kind, settings: Settings) -> None:
        self._kind, self._settings = kind, settings
        self.cache = RedisCache(kind, settings)
        self._client = connect_async(settings)
        self._progress = keys.progress(settings.redis_prefix, kind)
        self.available = True
        self.gap = asyncio.Event()
        """Set when Redis has missed an output."""

    @staticmethod
    def prepare(outputs: Outputs) -> Writes:
        about, lines = [], []
        for event, value, sent in zip(
            outputs.events, outputs.values, outputs.timestamps, strict=True
        ):
            if event is None:
                continue
            if "popularity" in event:
                about.append(_place(event, sent))
                lines.append(value)
            elif "sentences" in event:
                about.append((str(event["id"]), doubt(event)))
                lines.append(value)
            else:
                about.append((str(event["id"]),))
                lines.append(orjson.dumps(event) if "deleted" in event else value)
        return Writes(len(outputs.events), orjson.dumps(about), b"\n".join([*lines, b""]))  # type: ignore[list-item]

    async def write(self, parts: list[Part], age: float = 0) -> bool:
        """Whether Redis now holds all of them."""
        settings, commands = self._settings, self._client.pipeline(transaction=False)
        for where, offsets, writes in parts:
            config = keys.script_config(
                settings,
                noun=keys.noun(self._kind),
                ttl=max(settings.ttl_seconds - int(max(age, 0)), 1),
                size=settings.feed_size,
                half_life=settings.feed_half_life_seconds,
                progress=self._progress,
                progress_ttl=settings.ttl_seconds,
                partition=_field(where),
                start=offsets.start,
                stop=offsets.stop,
            )
            commands.eval(WRITE, 0, config, writes.about, writes.lines)
        for key, value in self.cache.take_unwritten():
            commands.set(key, value, ex=settings.ttl_seconds)
        reached = await commands.execute()
        return all(at >= offsets.stop for at, (_, offsets, _) in zip(reached, parts, strict=False))

    async def positions(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        """The offset in each that Redis takes next."""
        found = await self._client.hgetall(self._progress)
        return {where: int(found.get(_field(where).encode(), 0)) for where in partitions}

    async def forget(self, where: TopicPartition) -> None:
        await self._client.hdel(self._progress, _field(where))

    def lost(self, error: redis.RedisError) -> None:
        if self.available:
            # A pipeline's message quotes its command, and with it users' text.
            reason = str(error).rpartition("caused error: ")[2]
            log.warning("%s: Redis is unavailable, and will be refilled: %s", self._kind, reason)
        self.available = False

    def regained(self) -> None:
        if not self.available:
            log.info("%s: Redis is back", self._kind)
        self.available = True

    async def close(self) -> None:
        await self._client.aclose()


def doubt(review: Scored) -> float | bool:
    """Return how near a sentence comes to the threshold, in log-odds, where the model decided."""
    if "correction" in review:
        return False
    bar = _log_odds(review["threshold"])
    own = (part for part in review["sentences"] if part.get("masked_by", "model") == "model")
    return max((-abs(_log_odds(part["spoiler"]) - bar) for part in own), default=False)


def _log_odds(chance: float) -> float:
    return math.log((chance + 1e-4) / (1 - chance + 1e-4))


def _field(where: TopicPartition) -> str:
    return f"{where.topic}:{where.partition}"


def _place(post: Scored, sent: int) -> tuple[object, ...]:
    created_at = post.get("created_at")
    created = None if created_at is None else epoch_seconds(created_at)
    return str(post["id"]), post["community"], post["popularity"], created, sent
