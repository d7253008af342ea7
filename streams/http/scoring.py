"""Hand a request's work to the worker."""

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import Any, TypeVar

import orjson

from model_store.errors import FeedscoreError
from scorers import Kind
from scorers.events.inputs import MAX_EVENT_BYTES, Scored, as_result
from scorers.events.json_lines import dump_each
from streams.errors import ServiceError
from streams.http.bodies import MAX_EVENTS, RefusalError
from streams.worker.health import Health
from streams.worker.pipeline import Pipeline

T = TypeVar("T")

CONFIRMATION_SECONDS = 30
BATCHES_WAITING = 8
"""Beyond this, more requests would only starve the topic and time out."""
LARGE_BYTES_WAITING = MAX_EVENT_BYTES // 4


async def ready_pipeline(health: Health, kind: Kind) -> Pipeline:
    if kind not in health.settings.served:
        raise RefusalError(404, f"this worker does not score {kind}")
    if not (pipeline := health.pipelines.get(kind)):
        raise RefusalError(503, "the model is still warming", {"Retry-After": "1"})
    try:
        await pipeline.batcher.open()
    except FeedscoreError as error:
        raise RefusalError(503, str(error), {"Retry-After": "30"}) from error
    return pipeline


def read_list(body: bytes) -> list[Any]:
    try:
        events = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise RefusalError(400, f"Invalid JSON: {error}") from error
    if not isinstance(events, list):
        raise RefusalError(400, "send a list of events")
    if len(events) > MAX_EVENTS:
        raise RefusalError(413, f"{len(events)} events; the limit is {MAX_EVENTS}")
    return events


def dump_events(events: list[Any]) -> list[bytes]:
    try:
        return dump_each(events)
    except orjson.JSONEncodeError as error:
        raise RefusalError(400, f"Invalid JSON: {error}") from error


async def score_values(
    pipeline: Pipeline, values: list[bytes], may_refuse: bool = True
) -> list[Scored]:
    """Score one batch of JSON documents."""
    batcher, scorer = pipeline.batcher, pipeline.batcher.scorer
    large = max(map(len, values)) > scorer.large_bytes
    limit = LARGE_BYTES_WAITING if large else BATCHES_WAITING * scorer.batch_bytes
    if may_refuse and batcher.waiting_bytes(large) > limit:
        raise RefusalError(429, "too much is waiting to be scored", {"Retry-After": "1"})
    results = await batcher.score(
        partial(scorer.parser.parse_all, values),
        sum(map(len, values)),
        lambda outcomes: list(map(as_result, outcomes)),
        large,
    )
    pipeline.behind.wake()
    return results


async def confirmed(work: Awaitable[T]) -> T:
    """Wait for a change that goes to Kafka. A client that leaves must not stop it halfway."""
    try:
        return await asyncio.wait_for(asyncio.shield(work), CONFIRMATION_SECONDS)
    except (TimeoutError, ServiceError) as error:
        raise RefusalError(503, "Kafka has not confirmed the change; send it again") from error
