"""What the worker is doing, for the probes and the dashboard."""

import time
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING

from scorers import Kind
from streams.settings import Settings

if TYPE_CHECKING:
    from streams.chunks import ChunkConsumer
    from streams.pipeline import Pipeline

PATIENCE_SECONDS = 5
"""Longer than this in Redis or Kafka is an outage."""


class State(StrEnum):
    WARMING = "warming"
    JOINING = "joining"
    IDLE = "idle"
    SCORING = "scoring"
    WAITING_FOR_REDIS = "waiting_for_redis"
    WAITING_FOR_KAFKA = "waiting_for_kafka"
    WEDGED = "wedged"


READY = {State.IDLE, State.SCORING}
OUTAGES = {"store": State.WAITING_FOR_REDIS, "publish": State.WAITING_FOR_KAFKA}


@dataclass
class Health:
    settings: Settings
    pipelines: "dict[Kind, Pipeline]" = field(default_factory=dict)
    """Filled as each model becomes warm."""
    consumer: "ChunkConsumer | None" = None
    """Set once the worker has joined its group."""

    def state(self, kind: Kind) -> State:
        if not (pipeline := self.pipelines.get(kind)):
            return State.WARMING
        now, scoring_since = time.monotonic(), pipeline.batcher.scoring_since
        if scoring_since and now - scoring_since > self.settings.wedged_seconds:
            return State.WEDGED
        if not self.consumer:
            return State.JOINING
        if not pipeline.stage:
            return State.SCORING if scoring_since else State.IDLE
        stage, since = pipeline.stage
        return (
            OUTAGES.get(stage, State.SCORING) if now - since > PATIENCE_SECONDS else State.SCORING
        )

    def lag(self, kind: Kind) -> int:
        return self.consumer.lag(self.settings.topic(kind)) if self.consumer else 0
