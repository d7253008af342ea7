"""The service: a Faust agent for each kind and an HTTP server, until a signal or a fault."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any, NoReturn

import uvloop

from model_store.errors import FeedscoreError
from scorers import Kind
from scorers.events.corrections import Corrections
from streams import metrics
from streams.errors import ServiceError
from streams.kafka import decisions, topics
from streams.kafka.consumer import Consumer
from streams.kafka.decisions import DecisionLog
from streams.kafka.producer import Producer, open_producer
from streams.redis_view.writer import RedisWriter
from streams.settings import Settings
from streams.worker.agents import Agents
from streams.worker.health import Health
from streams.worker.model_reload import follow_promotions
from streams.worker.moderation import Moderation
from streams.worker.pipeline import Pipeline

log = logging.getLogger("feedscore")

SWITCH_SECONDS = 0.0002
"""How long a thread that scores reviews may keep a post waiting for the interpreter."""

Server = Callable[[Health], AbstractAsyncContextManager[None]]
Loader = Callable[[Settings, Kind, Mapping[str, Corrections]], Pipeline]


def load_pipeline(
    settings: Settings, kind: Kind, corrections: Mapping[str, Corrections]
) -> Pipeline:
    writer = RedisWriter(kind, settings)
    scorer = settings.scorer(kind, None, writer.cache, corrections, lazily=True)
    return Pipeline(kind, scorer, writer, settings)


def run(settings: Settings, serving: Server, load: Loader = load_pipeline) -> None:
    sys.setswitchinterval(SWITCH_SECONDS)
    uvloop.run(_serve(settings, serving, load))


async def _serve(settings: Settings, serving: Server, load: Loader) -> None:
    stop = asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    vital = [_or_abort(_enforce_deadline(stop, settings.drain_seconds))]

    health, decision_log = Health(settings), DecisionLog(settings)
    async with serving(health):
        pipelines = [
            await asyncio.to_thread(load, settings, kind, decision_log.reviews)
            for kind in settings.served
        ]
        await topics.require(settings, settings.topics)
        moderated = Kind.REVIEWS in settings.served and await _open_decisions(
            settings, decision_log
        )
        for pipeline in pipelines:
            health.pipelines[pipeline.kind] = pipeline
            reloading = follow_promotions(settings, pipeline, decision_log.reviews)
            vital += map(_or_abort, [pipeline.batcher.run(), pipeline.behind.run(), reloading])
            _expose(health, pipeline)
        gc.freeze()
        async with open_producer(settings, settings.outputs) as producer:
            if moderated:
                reviews = health.pipelines[Kind.REVIEWS]
                health.moderation = Moderation(settings, reviews, decision_log, producer)
            await _consume(health, producer, stop)
    for pipeline in pipelines:
        await pipeline.behind.flush()
        await pipeline.writer.close()
    log.info("stopped; all that was scored is committed")


async def _open_decisions(settings: Settings, decision_log: DecisionLog) -> bool:
    """Return whether corrections can be taken. A worker that may not create topics still runs."""
    try:
        await decisions.create_topics(settings)
    except ServiceError as error:
        log.warning("corrections are off until `feedscore topics create` has been run: %s", error)
        await decision_log.load()
        return False
    await decisions.check_topic(settings)
    await decision_log.load()
    return True


async def _consume(health: Health, producer: Producer, stop: asyncio.Event) -> None:
    settings, pipelines, moderation = health.settings, health.pipelines.values(), health.moderation
    backlogs = {each.topic: [each.backlog, each.large.backlog] for each in pipelines}
    if moderation:
        backlogs[settings.corrections_topic] = [moderation.backlog]
    consumer, agents = Consumer(settings, backlogs), Agents(settings.group, _abort)
    for each in pipelines:
        for backlog in backlogs[each.topic]:
            agents.add(backlog, partial(each.deliver, consumer, producer, agents.notify, backlog))
    background = [each.shadow.run() for each in pipelines if each.shadow]
    background += [
        each.refiller.run(producer, partial(consumer.partitions, each.topic)) for each in pipelines
    ]
    if moderation:
        agents.add(moderation.backlog, partial(moderation.deliver, consumer))
        background += moderation.follow(), moderation.reconcile_forever(consumer)

    await agents.start()
    await consumer.start()
    polling = [
        _or_abort(consumer.fetch_forever(agents.notify)),
        _or_abort(consumer.commit_forever()),
    ]
    await consumer.joined.wait()
    health.consumer, running = consumer, list(map(_or_abort, background))
    log.info("ready")
    await stop.wait()
    await _cancel(polling)
    await consumer.stop()
    await _cancel(running)
    await agents.stop()


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


def _expose(health: Health, pipeline: Pipeline) -> None:
    metrics.LAG.labels(pipeline.kind).set_function(partial(health.lag, pipeline.kind))
    metrics.REDIS_UP.labels(pipeline.kind).set_function(lambda: pipeline.writer.available)
    metrics.REDIS_MISSING.labels(pipeline.kind).set_function(lambda: pipeline.refiller.missing)


async def _enforce_deadline(stop: asyncio.Event, seconds: float) -> None:
    await stop.wait()
    await asyncio.sleep(seconds)
    raise FeedscoreError(f"could not finish within {seconds:g} s; is Kafka down?")


def _or_abort(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    task = asyncio.create_task(work)
    task.add_done_callback(lambda done: done.cancelled() or _abort(done.exception()))
    return task


def _abort(error: BaseException | None) -> NoReturn:
    """Exit at once. What is not committed will be scored again, by this group's next worker."""
    unexpected = not isinstance(error, FeedscoreError)
    log.error("stopping without committing: %s", error, exc_info=error if unexpected else None)
    os._exit(1)
