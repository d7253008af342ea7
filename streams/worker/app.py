"""The service: a Faust agent for each kind and an HTTP server, until a signal or a fault."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any, NoReturn

import uvloop

from model_store.errors import FeedscoreError
from scorers import Kind
from streams import metrics
from streams.kafka import topics
from streams.kafka.consumer import ChunkApp
from streams.kafka.producer import Producer, open_producer
from streams.redis_view.writer import RedisWriter
from streams.settings import Settings
from streams.worker.health import Health
from streams.worker.model_reload import follow_promotions
from streams.worker.pipeline import Pipeline

log = logging.getLogger("feedscore")

SWITCH_SECONDS = 0.0002
"""How long a thread that scores reviews may keep a post waiting for the interpreter."""

Server = Callable[[Health], AbstractAsyncContextManager[None]]
Loader = Callable[[Settings, Kind], Pipeline]


def load_pipeline(settings: Settings, kind: Kind) -> Pipeline:
    writer = RedisWriter(kind, settings)
    return Pipeline(kind, settings.scorer(kind, cache=writer.cache, lazily=True), writer, settings)


def run(settings: Settings, serving: Server, load: Loader = load_pipeline) -> None:
    sys.setswitchinterval(SWITCH_SECONDS)
    uvloop.run(_serve(settings, serving, load))


async def _serve(settings: Settings, serving: Server, load: Loader) -> None:
    stop = asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    vital = [_or_abort(_enforce_deadline(stop, settings.drain_seconds))]

    health = Health(settings)
    async with serving(health):
        for kind in settings.served:
            health.pipelines[kind] = pipeline = await asyncio.to_thread(load, settings, kind)
            vital += map(_or_abort, [pipeline.batcher.run(), pipeline.behind.run()])
            following = follow_promotions(kind, settings, pipeline.batcher, pipeline.writer.cache)
            vital.append(_or_abort(following))
            _expose(health, pipeline)
        pipelines = list(health.pipelines.values())
        await topics.require(settings, settings.topics)
        gc.freeze()

        async with open_producer(settings, settings.outputs) as producer:
            app = _faust_app(settings, pipelines, producer)
            vital.append(_or_abort(app.raise_on_crash()))
            await app.start()
            health.consumer = app.consumer
            aside = [each.shadow.run() for each in pipelines if each.shadow] + [
                each.refiller.run(producer, partial(app.consumer.partitions, each.topic))
                for each in pipelines
            ]
            running = list(map(_or_abort, aside))
            log.info("ready")
            await stop.wait()
            for task in running:
                task.cancel()
            await app.stop()
            await asyncio.wait(running)
    for pipeline in pipelines:
        await pipeline.behind.flush()
        await pipeline.writer.close()
    log.info("stopped; all that was scored is committed")


def _expose(health: Health, pipeline: Pipeline) -> None:
    metrics.LAG.labels(pipeline.kind).set_function(partial(health.lag, pipeline.kind))
    metrics.REDIS_UP.labels(pipeline.kind).set_function(lambda: pipeline.writer.available)
    metrics.REDIS_MISSING.labels(pipeline.kind).set_function(lambda: pipeline.refiller.missing)


def _faust_app(settings: Settings, pipelines: list[Pipeline], producer: Producer) -> ChunkApp:
    app = ChunkApp(settings, {each.topic: each.batcher.scorer.batch_bytes for each in pipelines})

    async def agent(pipeline: Pipeline, stream: Any) -> None:
        # Batches take the chunks in order and empty them, up to this one.
        async for event in stream.noack().events():
            try:
                while event.message.records:
                    await pipeline.deliver(app.consumer, producer)
            except Exception as error:
                # Faust would restart the agent, and go on past the failed batch.
                _abort(error)

    for pipeline in pipelines:
        app.agent(app.topic(pipeline.topic), name=pipeline.kind.value)(partial(agent, pipeline))
    app.finalize()
    return app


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
