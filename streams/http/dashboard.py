"""The page at the worker's root, and the one call that keeps it up to date."""

import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import orjson
from aiohttp import web

from scorers import Kind, MaskStyle
from scorers.reviews.escapes import decoded
from scorers.reviews.read_markup import read_marks
from scorers.text.spans import gaps
from streams import metrics
from streams.http.bodies import as_json
from streams.redis_view.reader import RedisReader
from streams.worker.health import Health

STATIC = Path(__file__).parent / "static"
FILES = {
    "/": ("index.html", "text/html"),
    "/dashboard.css": ("dashboard.css", "text/css"),
    "/dashboard.js": ("dashboard.js", "text/javascript"),
    "/spoilers.css": ("spoilers.css", "text/css"),
    "/spoilers.js": ("spoilers.js", "text/javascript"),
}
FOR_ANY_PAGE = {"/spoilers.css", "/spoilers.js"}
"""These hold no data, and need no token."""
SHOWN_CHARACTERS = 700


class Dashboard:
    def __init__(self, health: Health, reader: RedisReader) -> None:
        self._health, self._reader = health, reader

    def routes(self) -> list[web.RouteDef]:
        files = [web.get(path, _static(*file)) for path, file in FILES.items()]
        return [*files, web.get("/dashboard.json", self.snapshot)]

    async def snapshot(self, _: web.Request) -> web.Response:
        return as_json(
            {
                "time": time.monotonic(),
                "age_bounds": metrics.AGE.bounds,
                "kinds": {kind.value: self._status(kind) for kind in self._health.settings.served},
                "reviews": list(map(_without_spoilers, await self._latest(Kind.REVIEWS))),
                "books": await self._latest(Kind.BOOKS),
            }
        )

    async def _latest(self, kind: Kind) -> list[dict[str, Any]]:
        """From Redis, so that what was edited or deleted does not linger here."""
        pipeline = self._health.pipelines.get(kind)
        ids = dict.fromkeys(reversed(pipeline.recent_ids)) if pipeline else {}
        return [orjson.loads(entry) for entry in await self._reader.entries(kind, ids) if entry]

    def _status(self, kind: Kind) -> dict[str, Any]:
        pipeline, ages = self._health.pipelines.get(kind), metrics.AGE.counts.get(kind)
        return {
            "state": self._health.state(kind),
            "lag": self._health.lag(kind),
            "delivered": pipeline.delivered if pipeline else 0,
            "model": pipeline and pipeline.batcher.scorer.identity,
            "device": pipeline and pipeline.batcher.scorer.device,
            "ages": [] if ages is None else ages.tolist(),
        }


def _static(name: str, content_type: str) -> Callable[[web.Request], Awaitable[web.Response]]:
    content = (STATIC / name).read_bytes()

    async def send(_: web.Request) -> web.Response:
        return web.Response(body=content, content_type=content_type, charset="utf-8")

    return send


def _without_spoilers(review: dict[str, Any]) -> dict[str, Any]:
    """`visible` is the text between the masks, whichever style they were written in."""
    style, text = review["mask_style"], review["masked_text"]
    text = text.replace("<br>", "\n") if style == MaskStyle.HTML else text
    hidden = read_marks(text, "none" if style == MaskStyle.PLACEHOLDER else style).hidden
    visible = [
        decoded(text[start : min(end, SHOWN_CHARACTERS)]).text + "…" * (end > SHOWN_CHARACTERS)
        for start, end in gaps(hidden, 0, len(text))
        if start <= SHOWN_CHARACTERS
    ]
    shown = {name: review.get(name) for name in ("id", "item_id", "spoiler", "out_of_scope")}
    return shown | {"visible": visible}
