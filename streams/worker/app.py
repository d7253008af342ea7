"""The service: a Faust agent for each kind and an HTTP server, until a signal or a fault."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import uvloop

from model_store.errors import FeedscoreError
from scorers import Kind
from scorers.events.outputs import Ranked
from scorers.kinds import KINDS
from scorers.scorer import LiveState
from streams import metrics
from streams.errors import ServiceError
from streams.kafka import provisioning, topics
from streams.kafka.consumer import Consumer
from streams.kafka.decisions import DecisionLog
from streams.kafka.learning_log import LearningLog
from streams.kafka.producer import Producer, open_producer
from streams.process import cancel_all
from streams.redis_view.connection import FAILURES
from streams.redis_view.writer import RedisWriter
from streams.settings import Settings
from streams.worker.agents import Agents
from streams.worker.health import Health
from streams.worker.model_reload import follow_promotions
from streams.worker.moderation import Moderation
from streams.worker.pipeline import Pipeline
from streams.worker.upkeep import Upkeep
from streams.worker.votes import Votes

log = logging.getLogger("feedscore")

SWITCH_SECONDS = 0.0002
"""How long a thread that scores reviews may keep a post waiting for the interpreter."""

Server = Callable[[Health], AbstractAsyncContextManager[None]]
Loader = Callable[[Settings, Kind, LiveState], Pipeline]


def load_pipeline(settings: Settings, kind: Kind, live: LiveState) -> Pipeline:
    writer = RedisWriter(kind, settings)
    live = replace(live, cache=None if kind == Kind.POSTS else writer.cache)
    return Pipeline(kind, settings.scorer(kind, None, live, lazily=True), writer, settings)


def run(settings: Settings, serving: Server, load: Loader = load_pipeline) -> None:
    sys.setswitchinterval(SWITCH_SECONDS)
    uvloop.run(_serve(settings, serving, load))


async def _serve(settings: Settings, serving: Server, load: Loader) -> None:
    stop = asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    vital = [_or_abort(_enforce_deadline(stop, settings.drain_seconds))]

    health, decisions, learning = Health(settings), DecisionLog(settings), LearningLog(settings)
    live = LiveState(corrections=decisions.reviews, learnt=lambda: learning.learnt)
    async with serving(health):
        pipelines = [
            await asyncio.to_thread(load, settings, kind, live) for kind in settings.served
        ]
        await topics.require(settings, settings.topics)
        moderated = voted = False
        if Kind.REVIEWS in settings.served:
            moderated = await _provided("corrections", provisioning.for_corrections(settings))
            await decisions.load()
        if Kind.POSTS in settings.served and (
            voted := await _provided("votes", provisioning.for_votes(settings))
        ):
            pipelines[0].refiller.topics.append(settings.ranked_topic)
            if settings.learning:
                await learning.load()
                health.learning = learning
        for pipeline in pipelines:
            await pipeline.refiller.check_topics()
            with suppress(*FAILURES):
                await pipeline.refiller.claim(wait=True)
            health.pipelines[pipeline.kind] = pipeline
            forever = (
                pipeline.batcher.run(),
                pipeline.behind.run(),
                follow_promotions(settings, pipeline),
            )
            vital += map(_or_abort, forever)
            _expose(health, pipeline)
        gc.freeze()
        events = {settings.scored_topic(kind): KINDS[kind].scored for kind in settings.served}
        events |= {settings.ranked_topic: Ranked} if voted else {}
        async with open_producer(settings, settings.outputs, events) as producer:
            if moderated:
                health.moderation = Moderation(
                    settings, health.pipelines[Kind.REVIEWS], decisions, producer
                )
            if voted:
                health.votes = Votes(settings, pipelines[0], producer)
                pipelines[0].on_totals = health.votes.take_from_posts
            await _consume(health, producer, stop)
    for pipeline in pipelines:
        await pipeline.behind.flush()
        await pipeline.writer.close()
    log.info("stopped; all that was scored is committed")


async def _provided(feature: str, creating: Awaitable[object]) -> bool:
    """A worker that may not create topics runs without the features that need them."""
    try:
        await creating
    except ServiceError as error:
        log.warning("%s are off: run `feedscore topics create`, and restart (%s)", feature, error)
        return False
    return True


async def _consume(health: Health, producer: Producer, stop: asyncio.Event) -> None:
    settings, pipelines, moderation = health.settings, health.pipelines.values(), health.moderation
    backlogs = {each.topic: [each.backlog, each.large.backlog] for each in pipelines}
    if moderation:
        backlogs[settings.corrections_topic] = [moderation.backlog]
    if votes := health.votes:
        backlogs[settings.votes_topic] = [votes.backlog]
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
        background += moderation.log.follow(), moderation.reconcile_forever(consumer)
    if votes:
        agents.add(votes.backlog, partial(votes.deliver, consumer))
        upkeep = Upkeep(settings, health.pipelines[Kind.POSTS], votes, health.learning, producer)
        background += [
            upkeep.run(consumer),
            *([health.learning.follow()] if health.learning else []),
        ]
    background += [each.refiller.hold_claim() for each in pipelines]

    await agents.start()
    await consumer.start()
    polling = [
        _or_abort(consumer.fetch_forever(agents.notify)),
        _or_abort(consumer.commit_forever()),
        _or_abort(consumer.watch_topics()),
    ]
    await consumer.joined.wait()
    health.consumer, running = consumer, list(map(_or_abort, background))
    log.info("ready")
    await stop.wait()
    await cancel_all(polling)
    await consumer.stop()
    await cancel_all(running)
    await agents.stop()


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
