"""The moderators' decisions. A compacted topic keeps them, and every worker holds them all."""

import logging
from collections import deque

import orjson
import uvloop
from pydantic import TypeAdapter, ValidationError

from scorers.events.corrections import Corrections, Decision
from streams.kafka.producer import Messages, Producer
from streams.kafka.records import Record
from streams.kafka.shared_log import SharedLog
from streams.settings import Settings

log = logging.getLogger("feedscore")

parse = TypeAdapter(Decision).validate_json


class DecisionLog(SharedLog):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, settings.decisions_topic)
        self.reviews: dict[str, Corrections] = {}
        self.changed: deque[str] = deque()
        self._times: dict[tuple[str, str | None], float] = {}

    def apply(self, records: list[Record]) -> None:
        for record in records:
            try:
                decision = parse(record.value or b"")
            except ValidationError:
                log.warning("%s has no decision at offset %d", self.topic, record.offset)
                continue
            id_ = decision["id"]
            self.reviews[id_] = self.reviews.get(id_, Corrections(id_)).after(
                decision, record.offset
            )
            self._times[id_, decision["sentence"]] = decision["at"]
            self.changed.append(id_)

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
        await self.publish(producer, messages)


def read_all(settings: Settings) -> dict[str, Corrections]:
    async def read() -> dict[str, Corrections]:
        await (decisions := DecisionLog(settings)).load()
        return decisions.reviews

    return uvloop.run(read())
