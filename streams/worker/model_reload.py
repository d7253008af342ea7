"""Follow `models promote` and `models rollback` without a restart."""

import asyncio
import logging
import time

from scorers import Kind
from streams import metrics
from streams.settings import Settings
from streams.worker.batcher import Batcher
from streams.worker.pipeline import Pipeline

log = logging.getLogger("feedscore")

CHECK_SECONDS = 1.0
RETRY_SECONDS = 30
"""A bundle that failed may have been only half copied to this machine."""

Labels = tuple[str, ...]


async def follow_promotions(settings: Settings, pipeline: Pipeline) -> None:
    """The new model is verified and warm before the switch, which falls between two batches."""
    kind, batcher = pipeline.kind, pipeline.batcher
    name, store = settings.model(kind), settings.model_store
    failed, retry_at = None, 0.0
    announced = _announce(kind, batcher, None)
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        serving, wanted = batcher.scorer.model.manifest.reference, name
        try:
            # A version or a folder has no history, and so never changes.
            wanted = (await asyncio.to_thread(store.history, kind, name) or [serving])[-1]
            if wanted == failed and time.monotonic() < retry_at:
                continue
            if wanted != serving:
                batcher.scorer = await asyncio.to_thread(
                    settings.scorer, kind, wanted, batcher.scorer.live
                )
            failed = None
        except Exception as error:  # Whatever is wrong with the new model, the old one still works.
            if wanted != failed:
                log.error(
                    "%s: cannot load %s, so %s goes on serving: %s", kind, wanted, serving, error
                )
            failed, retry_at = wanted, time.monotonic() + RETRY_SECONDS
        metrics.MODEL_STALE.labels(kind).set(failed is not None)
        announced = _announce(kind, batcher, announced)


def _announce(kind: Kind, batcher: Batcher, before: Labels | None) -> Labels:
    labels = kind, *batcher.scorer.identity.values(), batcher.scorer.device or "standby"
    if labels != before:
        if before:
            metrics.MODEL.remove(*before)
        metrics.MODEL.labels(*labels).set(1)
        log.info("%s: model %s@%s on %s", *labels)
    return labels
