"""The page at the worker's root, and the one call that keeps it up to date."""

from collections.abc import Awaitable, Callable
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import orjson
from aiohttp import web

from scorers import Kind, MaskStyle
from scorers.reviews.doubt import most_doubtful
from scorers.reviews.escapes import ENTITIES, ESCAPES, decoded
from scorers.reviews.read_markup import read_marks
from scorers.text.spans import gaps
from streams import metrics
from streams.http.bodies import RefusalError, as_json
from streams.http.roster import Roster, Status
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
QUEUE_SHOWN, LATEST_SHOWN, MAX_RECENT_IDS = 3, 5, 200


class Dashboard:
    def __init__(self, health: Health, reader: RedisReader) -> None:
        self._health, self._reader = health, reader
        self.roster = Roster(health, reader.store)

    def routes(self) -> list[web.RouteDef]:
        files = [web.get(path, _static(*file)) for path, file in FILES.items()]
        return [
            *files,
            web.get("/dashboard.json", self.snapshot),
            web.get("/dashboard/sentence", self.sentence),
        ]

    async def snapshot(self, _: web.Request) -> web.Response:
        workers = await self.roster.read()
        queue = map(orjson.loads, await self._reader.queue(QUEUE_SHOWN))
        return as_json(
            {
                "age_bounds": metrics.AGE.bounds,
                "workers": {name: status for name, status in workers.items() if status["alive"]},
                "reviews": list(map(_without_spoilers, await self._latest(Kind.REVIEWS, workers))),
                "books": await self._latest(Kind.BOOKS, workers),
                "queue": [_without_spoilers(each) | _doubtful(each) for each in queue],
            }
        )

    async def sentence(self, request: web.Request) -> web.Response:
        """A moderator asks to read a doubtful sentence, which Redis may hold only masked."""
        moderation = self._health.moderation
        found = moderation and await moderation.source_text(request.query.get("id", ""))
        if not found or not (doubtful := _doubtful(found[0])):
            raise RefusalError(404, "this worker cannot find the review's text")
        return as_json({"text": found[1][doubtful["start"] : doubtful["end"]]})

    async def _latest(self, kind: Kind, workers: dict[str, Status]) -> list[dict[str, Any]]:
        """Read them from Redis, so that what was edited or deleted does not linger here."""
        lists = (status["kinds"].get(kind, {}).get("recent_ids", []) for status in workers.values())
        ids = dict.fromkeys(islice(chain.from_iterable(map(reversed, lists)), MAX_RECENT_IDS))
        entries = [orjson.loads(each) for each in await self._reader.entries(kind, ids) if each]
        return sorted(entries, key=itemgetter("scored_at"), reverse=True)[:LATEST_SHOWN]


def _doubtful(review: dict[str, Any]) -> dict[str, Any]:
    """Return the sentence that has put a review in the queue."""
    _, part = most_doubtful(review)
    return {name: part[name] for name in ("start", "end", "masked")} if part else {}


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
        _unescaped(text[start : min(end, SHOWN_CHARACTERS)], style) + "…" * (end > SHOWN_CHARACTERS)
        for start, end in gaps(hidden, 0, len(text))
        if start <= SHOWN_CHARACTERS
    ]
    shown = {
        name: review.get(name) for name in ("id", "revision", "item_id", "spoiler", "out_of_scope")
    }
    return shown | {"visible": visible}


def _unescaped(text: str, style: MaskStyle) -> str:
    """Only Discord's style escapes with a backslash, and the placeholder's escapes nothing."""
    if style == MaskStyle.PLACEHOLDER:
        return text
    return decoded(text, escapes=ESCAPES if style == MaskStyle.DISCORD else ENTITIES).text
