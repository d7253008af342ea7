"""The moderators' decisions. A compacted topic keeps them, and every worker holds them all."""

import asyncio
import logging
from collections.abc import Callable

import orjson
import uvloop
from aiokafka import TopicPartition
from pydantic import TypeAdapter, ValidationError

from scorers.events.corrections import Corrections, Decision
from streams.errors import ServiceError
from streams.kafka import topics
from streams.kafka.connection import open_admin, open_consumer
from streams.kafka.producer import Messages, Producer
from streams.kafka.range_reader import read_runs
from streams.kafka.records import Record
from streams.settings import Settings

log = logging.getLogger("feedscore")

parse = TypeAdapter(Decision).validate_json


async def create_topics(settings: Settings, replication: int | None = None) -> list[str]:
    """One partition each gives all corrections one order."""
    compacted = {"cleanup.policy": "compact"}
    created = await topics.create(settings, [settings.decisions_topic], 1, replication, compacted)
    return created + await topics.create(settings, [settings.corrections_topic], 1, replication)


async def check_topic(settings: Settings) -> None:
    [(name, config)] = (await topics.configs(settings, [settings.decisions_topic])).items()
    if "delete" in config.get("cleanup.policy", "") and config.get("retention.ms") != "-1":
        raise ServiceError(f"{name} would forget corrections: set its cleanup.policy to compact")


class DecisionLog:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._where = settings, TopicPartition(settings.decisions_topic, 0)
        self.reviews: dict[str, Corrections] = {}
        self._times: dict[tuple[str, str | None], float] = {}
        self._position = 0
        self._advanced = asyncio.Condition()

    async def load(self) -> None:
        """Read all that is there now. With no such topic, there are no decisions."""
        async with open_admin(self._settings) as admin:
            if self._where.topic not in await admin.list_topics():
                return
        async with open_consumer(self._settings) as consumer:
            [end] = (await consumer.end_offsets([self._where])).values()
            async for run in read_runs(consumer, {self._where: range(end)}):
                for record in run.records:
                    self._apply(record)
            self._position = end

    async def follow(self, on_decision: Callable[[str], object]) -> None:
        async with open_consumer(self._settings, fetch_max_wait_ms=500) as consumer:
            consumer.assign([self._where])
            consumer.seek(self._where, self._position)
            while True:
                for record in (await consumer.getmany(timeout_ms=1000)).get(self._where, []):
                    if id_ := self._apply(record):
                        on_decision(id_)
                async with self._advanced:
                    self._advanced.notify_all()

    def _apply(self, record: Record) -> str | None:
        self._position = record.offset + 1
        try:
            decision = parse(record.value or b"")
        except ValidationError:
            log.warning("%s has no decision at offset %d", self._where.topic, record.offset)
            return None
        id_ = decision["id"]
        self.reviews[id_] = self.reviews.get(id_, Corrections(id_)).after(decision, record.offset)
        self._times[id_, decision["sentence"]] = decision["at"]
        return id_

    def is_outdated(self, decision: Decision) -> bool:
        """A correction that is read a second time must not undo a later one."""
        earlier = self._times.get((decision["id"], decision["sentence"]), 0)
        return decision["at"] <= earlier or decision["at"] < self._times.get(
            (decision["id"], None), 0
        )

    async def append(self, producer: Producer, decisions: list[Decision]) -> None:
        """Return once they are in `reviews`."""
        messages = Messages()
        for each in decisions:
            messages.add(orjson.dumps([each["id"], each["sentence"]]), orjson.dumps(each), [])
        for offsets in (await producer.publish(producer.pack({self._where: messages}))).values():
            async with self._advanced:
                while self._position < offsets.stop:
                    await self._advanced.wait()


def read_all(settings: Settings) -> dict[str, Corrections]:
    async def read() -> dict[str, Corrections]:
        await (decisions := DecisionLog(settings)).load()
        return decisions.reviews

    return uvloop.run(read())
