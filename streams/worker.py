"""The service: a Faust agent for each kind, until a signal or a fault stops it."""

import asyncio
import logging
import os
import signal
from collections.abc import Sequence
from typing import Any, NoReturn

import uvloop

from model_store.errors import FeedscoreError
from scorers import Kind
from streams import store, topics
from streams.chunks import ChunkApp
from streams.pipeline import Pipeline
from streams.publisher import Publisher, open_publisher
from streams.settings import Settings

log = logging.getLogger("feedscore")

DRAIN_SECONDS = 25
"""Kubernetes kills 30 s after SIGTERM."""


def load_pipelines(settings: Settings) -> list[Pipeline]:
    client = store.connect(settings)
    pipelines = []
    for kind in Kind:
        its_store = store.Store(client, kind, settings.ttl_seconds)
        scorer = settings.scorer(kind, cache=its_store)
        log.info("%s: model %s@%s on %s", kind, *scorer.identity.values(), scorer.device)
        pipelines.append(Pipeline(kind.value, scorer, its_store))
    return pipelines


def run(settings: Settings, pipelines: Sequence[Pipeline]) -> None:
    uvloop.run(_serve(settings, pipelines))


async def _serve(settings: Settings, pipelines: Sequence[Pipeline]) -> None:
    await topics.require(settings.kafka, topics.ALL)
    stop = asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    watchers = [asyncio.create_task(_enforce_deadline(stop))]

    async with open_publisher(settings) as publisher:
        batch_bytes = {pipeline.kind: pipeline.scorer.batch_bytes for pipeline in pipelines}
        app = ChunkApp(settings.group, settings.kafka, batch_bytes)
        for pipeline in pipelines:
            _add_agent(app, pipeline, publisher)
        app.finalize()
        watchers.append(asyncio.create_task(_watch_for_crash(app)))
        await app.start()
        log.info("ready")
        await stop.wait()
        await app.stop()
    log.info("stopped; all that was scored is committed")


def _add_agent(app: ChunkApp, pipeline: Pipeline, publisher: Publisher) -> None:
    async def agent(stream: Any) -> None:
        # A batch takes the chunks that wait behind this one too, and empties them.
        async for event in stream.noack().events():
            try:
                while event.message.records:
                    await pipeline.deliver(app.consumer, publisher)
            except Exception as error:
                # Faust would restart the agent, and go on past the failed batch.
                _abort(error)

    app.agent(app.topic(pipeline.kind), name=pipeline.kind)(agent)


async def _enforce_deadline(stop: asyncio.Event) -> None:
    await stop.wait()
    await asyncio.sleep(DRAIN_SECONDS)
    _abort(FeedscoreError(f"could not finish within {DRAIN_SECONDS} s; is Kafka or Redis down?"))


async def _watch_for_crash(app: ChunkApp) -> None:
    _abort(await app.wait_for_crash())


def _abort(error: BaseException | None) -> NoReturn:
    """Exit at once. What is not committed will be scored again, by this group's next worker."""
    unexpected = not isinstance(error, FeedscoreError)
    log.error("stopping without committing: %s", error, exc_info=error if unexpected else None)
    os._exit(1)
