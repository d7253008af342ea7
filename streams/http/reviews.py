"""The routes that only reviews have: masking for a page, corrections, and the moderators' queue."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable
from typing import Any

from aiohttp import web

from scorers import Kind
from scorers.events.corrections import Correction
from scorers.events.inputs import Scored
from scorers.reviews.read_markup import PLACEHOLDER
from scorers.sizes import cut_by_size
from streams.errors import CorrectionError
from streams.http.bodies import MaskQuery, QueueQuery, RefusalError, as_json
from streams.http.scoring import confirmed, dump_events, read_list, ready_pipeline, score_values
from streams.redis_view.reader import RedisReader
from streams.worker.health import Health


class ReviewApi:
    def __init__(self, health: Health, reader: RedisReader) -> None:
        self._health, self._reader = health, reader
        self._unfinished: set[asyncio.Task[None]] = set()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/reviews/mask", self.mask),
            web.post("/v1/reviews/corrections", self.correct),
            web.get("/v1/reviews/queue", self.queue),
        ]

    async def mask(self, request: web.Request) -> web.Response:
        """Answer for every review in time. One that is not scored by then is hidden whole."""
        query = MaskQuery.model_validate(dict(request.query))
        reviews = read_list(await request.read())
        values, results = dump_events(reviews), dict[int, Scored]()
        try:
            pipeline = await ready_pipeline(self._health, Kind.REVIEWS)
        except RefusalError as refusal:
            if refusal.status == 404:
                raise
        else:

            async def score(chosen: list[int]) -> None:
                for part in cut_by_size(
                    (len(values[at]) for at in chosen), pipeline.batcher.scorer.batch_bytes
                ):
                    with contextlib.suppress(RefusalError):
                        scored = await score_values(pipeline, [values[at] for at in chosen[part]])
                        results.update(zip(chosen[part], scored, strict=True))

            # The shortest go first, so that one huge review does not hide the rest of its page.
            order = sorted(range(len(values)), key=lambda at: len(values[at]))
            await self._wait_or_leave(score(order), query.timeout)
        return as_json([_for_page(review, results.get(at)) for at, review in enumerate(reviews)])

    async def _wait_or_leave(self, work: Awaitable[None], seconds: float) -> None:
        """Work that is late goes on, and fills the cache for the next view of the page."""
        task = asyncio.ensure_future(work)
        self._unfinished.add(task)
        task.add_done_callback(self._unfinished.discard)
        try:
            await asyncio.wait([task], timeout=seconds)
        except asyncio.CancelledError:
            task.cancel()
            raise

    async def correct(self, request: web.Request) -> web.Response:
        correction = Correction.model_validate_json(await request.read())
        await ready_pipeline(self._health, Kind.REVIEWS)
        if not (moderation := self._health.moderation) or not self._health.consumer:
            topic = self._health.settings.decisions_topic
            raise RefusalError(
                503, f"corrections need a worker that is ready, and the topic {topic}"
            )
        try:
            return as_json({"review": await confirmed(moderation.correct(correction, time.time()))})
        except CorrectionError as error:
            raise RefusalError(error.status, str(error)) from error

    async def queue(self, request: web.Request) -> web.Response:
        entries = await self._reader.queue(QueueQuery.model_validate(dict(request.query)).limit)
        return as_json(b'{"reviews":[%b]}' % b",".join(entries))


def _for_page(review: Any, result: Scored | None) -> Scored:
    if result and "masked_text" in result:
        return result
    known = {"id": review.get("id")} if isinstance(review, dict) else {"id": None}
    return known | {"masked_text": PLACEHOLDER} | (result or {"error": "it was not scored in time"})
