"""Each process posts its status in Redis, so that any one's dashboard can show them all."""

import asyncio
import contextlib
import time
import uuid
from typing import Any

import orjson

from scorers import Kind
from streams import metrics
from streams.redis_view.connection import FAILURES, Store
from streams.worker.health import Health

POST_SECONDS = 1.0
ALIVE_SECONDS = 4.0
MAX_ENDED = 8
"""Ended processes stay listed for their latest ids, which would otherwise go at a restart."""

Status = dict[str, Any]


class Roster:
    def __init__(self, health: Health, store: Store) -> None:
        self._health, self._client, self.own_name = health, store.client, uuid.uuid4().hex
        self._key = f"{health.settings.redis_prefix}workers"

    async def post_forever(self) -> None:
        with contextlib.suppress(*FAILURES):
            ended = [name for name, status in (await self.read()).items() if not status["alive"]]
            if forgotten := ended[MAX_ENDED:]:
                await self._client.hdel(self._key, *forgotten)
        while True:
            with contextlib.suppress(*FAILURES):
                await self._client.hset(self._key, self.own_name, orjson.dumps(self._own()))
                await self._client.expire(self._key, self._health.settings.ttl_seconds)
            await asyncio.sleep(POST_SECONDS)

    async def read(self) -> dict[str, Status]:
        """Return every process's status, the most recent first."""
        posted = await self._client.hgetall(self._key)
        found = {name.decode(): orjson.loads(status) for name, status in posted.items()}
        found[self.own_name] = self._own()
        return {
            name: status | {"alive": status["time"] > time.time() - ALIVE_SECONDS}
            for name, status in sorted(found.items(), key=lambda item: -item[1]["time"])
        }

    def _own(self) -> Status:
        kinds = {kind.value: self._status(kind) for kind in self._health.settings.served}
        return {"time": time.time(), "kinds": kinds}

    def _status(self, kind: Kind) -> Status:
        pipeline, ages = self._health.pipelines.get(kind), metrics.AGE.counts.get(kind)
        return {
            "state": self._health.state(kind),
            "lag": self._health.lag(kind),
            "delivered": pipeline.delivered if pipeline else 0,
            "model": pipeline and pipeline.batcher.scorer.identity,
            "device": pipeline and pipeline.batcher.scorer.device,
            "ages": [] if ages is None else ages.tolist(),
            "recent_ids": list(pipeline.recent_ids) if pipeline else [],
        }
