"""What the worker is doing, for the probes and the dashboard."""

import time
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING

from scorers import Kind
from streams.settings import Settings

if TYPE_CHECKING:
    from streams.kafka.consumer import Consumer
    from streams.kafka.learning_log import LearningLog
    from streams.worker.moderation import Moderation
    from streams.worker.pipeline import Pipeline
    from streams.worker.votes import Votes

TIMEOUT_SECONDS = 5
"""A worker that waits longer for Kafka or its group, or refills Redis for longer, is not ready."""


class State(StrEnum):
    WARMING = "warming"
    JOINING = "joining"
    IDLE = "idle"
    SCORING = "scoring"
    REDIS_UNAVAILABLE = "redis_unavailable"
    REFILLING_REDIS = "refilling_redis"
    WAITING_FOR_KAFKA = "waiting_for_kafka"
    WAITING_FOR_REGISTRY = "waiting_for_registry"
    WAITING_FOR_ENCODER = "waiting_for_encoder"
    WEDGED = "wedged"


READY = {State.IDLE, State.SCORING, State.WAITING_FOR_ENCODER}
"""A missing encoder must not take the other kinds out of service."""


@dataclass
class Health:
    settings: Settings
    pipelines: "dict[Kind, Pipeline]" = field(default_factory=dict)
    """Filled as each model becomes warm."""
    consumer: "Consumer | None" = None
    """Set once the worker has joined its group."""
    moderation: "Moderation | None" = None
    votes: "Votes | None" = None
    learning: "LearningLog | None" = None

    def state(self, kind: Kind) -> State:
        if not (pipeline := self.pipelines.get(kind)):
            return State.WARMING
        now, scoring_since = time.monotonic(), pipeline.batcher.scoring_since
        moved = scoring_since and max(scoring_since, pipeline.batcher.scorer.model.progressed_at)
        if moved and now - moved > self.settings.wedged_seconds:
            return State.WEDGED
        if not (consumer := self.consumer):
            return State.JOINING
        if not consumer.joined.is_set():
            if now - consumer.left_at > TIMEOUT_SECONDS:
                return State.JOINING
        elif consumer.silent_seconds() > TIMEOUT_SECONDS:
            return State.WAITING_FOR_KAFKA
        stages = dict(pipeline.stages.values())
        if now - stages.get("publish", now) > TIMEOUT_SECONDS:
            return State.WAITING_FOR_KAFKA
        votes_wait = kind == Kind.POSTS and self.votes and self.votes.schemas.is_waiting
        if pipeline.schemas.is_waiting or votes_wait:
            return State.WAITING_FOR_REGISTRY
        if "open" in stages:
            return State.WAITING_FOR_ENCODER
        if not pipeline.writer.available:
            return State.REDIS_UNAVAILABLE
        if now - (pipeline.refiller.behind_since or now) > TIMEOUT_SECONDS:
            return State.REFILLING_REDIS
        return State.SCORING if stages or scoring_since else State.IDLE

    def lag(self, kind: Kind) -> int:
        return self.consumer.lag(self.settings.topic(kind)) if self.consumer else 0
