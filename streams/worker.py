"""The service: a Faust agent for each kind and an HTTP server, until a signal or a fault."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, NoReturn

import uvloop

from model_store.errors import FeedscoreError
from scorers import Kind
from streams import metrics, topics
from streams.chunks import ChunkApp
from streams.health import Health
from streams.http.server import serving
from streams.pipeline import Pipeline
from streams.publisher import Publisher, open_publisher
from streams.settings import Settings
from streams.store import Store

log = logging.getLogger("feedscore")

DRAIN_SECONDS = 25
"""Kubernetes kills 30 s after SIGTERM."""

Loader = Callable[[Settings, Kind], Pipeline]


def load_pipeline(settings: Settings, kind: Kind) -> Pipeline:
    store = Store(kind, settings)
    scorer = settings.scorer(kind, cache=store.cache)
    log.info("%s: model %s@%s on %s", kind, *scorer.identity.values(), scorer.device)
    metrics.MODEL.labels(kind, *scorer.identity.values(), scorer.device).set(1)
    return Pipeline(kind, scorer, store, settings)


def run(settings: Settings, load: Loader = load_pipeline) -> None:
    uvloop.run(_serve(settings, load))


async def _serve(settings: Settings, load: Loader) -> None:
    stop = asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    vital = [_or_abort(_enforce_deadline(stop))]

    health = Health(settings)
    async with serving(health):
        for kind in Kind:
            health.pipelines[kind] = await asyncio.to_thread(load, settings, kind)
            vital.append(_or_abort(health.pipelines[kind].batcher.run()))
            metrics.LAG.labels(kind).set_function(partial(health.lag, kind))
        await topics.require(settings.kafka, settings.topics)
        gc.freeze()

        async with open_publisher(settings) as publisher:
            app = _faust_app(settings, list(health.pipelines.values()), publisher)
            vital.append(_or_abort(app.raise_on_crash()))
            await app.start()
            health.consumer = app.consumer
            log.info("ready")
            await stop.wait()
            await app.stop()
    for pipeline in health.pipelines.values():
        await pipeline.store.close()
    log.info("stopped; all that was scored is committed")


def _faust_app(settings: Settings, pipelines: list[Pipeline], publisher: Publisher) -> ChunkApp:
    batch_bytes = {each.topic: each.batcher.scorer.batch_bytes for each in pipelines}
    app = ChunkApp(settings.group, settings.kafka, batch_bytes)

    async def agent(pipeline: Pipeline, stream: Any) -> None:
        # A batch takes the chunks that wait behind this one too, and empties them.
        async for event in stream.noack().events():
            try:
                while event.message.records:
                    await pipeline.deliver(app.consumer, publisher)
            except Exception as error:
                # Faust would restart the agent, and go on past the failed batch.
                _abort(error)

    for pipeline in pipelines:
        app.agent(app.topic(pipeline.topic), name=pipeline.kind.value)(partial(agent, pipeline))
    app.finalize()
    return app


async def _enforce_deadline(stop: asyncio.Event) -> None:
    await stop.wait()
    await asyncio.sleep(DRAIN_SECONDS)
    raise FeedscoreError(f"could not finish within {DRAIN_SECONDS} s; is Kafka or Redis down?")


def _or_abort(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    task = asyncio.create_task(work)
    task.add_done_callback(lambda done: done.cancelled() or _abort(done.exception()))
    return task


def _abort(error: BaseException | None) -> NoReturn:
    """Exit at once. What is not committed will be scored again, by this group's next worker."""
    unexpected = not isinstance(error, FeedscoreError)
    log.error("stopping without committing: %s", error, exc_info=error if unexpected else None)
    os._exit(1)
