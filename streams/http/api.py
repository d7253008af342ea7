"""The routes for programs."""

import orjson
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from model_store.errors import FeedscoreError
from scorers import Kind
from scorers.events.inputs import Outcome, Scored, as_result
from scorers.events.json_lines import dump_each
from scorers.runtime.batching import cut_by_size
from streams.http import schemas
from streams.http.bodies import MAX_EVENTS, FeedQuery, Lookup, RefusalError, as_json
from streams.redis_view.reader import RedisReader
from streams.worker.health import READY, Health, State

KIND = "{kind:" + "|".join(Kind) + "}"
PROBES = {"/livez", "/readyz"}
BATCHES_WAITING = 8
"""Beyond this, more requests would only starve the topic and time out."""


class Api:
    def __init__(self, health: Health, reader: RedisReader) -> None:
        self._health, self._reader = health, reader

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/feed", self.feed),
            web.post(f"/v1/{KIND}/lookup", self.lookup),
            web.post(f"/v1/{KIND}/score", self.score),
            web.get("/livez", self.live),
            web.get("/readyz", self.ready),
            web.get("/metrics", self.metrics),
            web.get("/openapi.json", self.openapi),
        ]

    async def feed(self, request: web.Request) -> web.Response:
        query = FeedQuery.model_validate(dict(request.query))
        posts, cursor = await self._reader.page(query.community, query.limit, query.cursor)
        return as_json(b'{"posts":[%b],"next":%b}' % (b",".join(posts), orjson.dumps(cursor)))

    async def lookup(self, request: web.Request) -> web.Response:
        ids = Lookup.model_validate_json(await request.read()).ids
        entries = await self._reader.entries(Kind(request.match_info["kind"]), ids)
        return as_json(b"[%b]" % b",".join([entry or b"null" for entry in entries]))

    async def score(self, request: web.Request) -> web.Response:
        """One event or a list of them. Nothing is stored or published."""
        body = await request.read()
        if (kind := Kind(request.match_info["kind"])) not in self._health.settings.served:
            raise RefusalError(404, f"this worker does not score {kind}")
        if not (pipeline := self._health.pipelines.get(kind)):
            raise RefusalError(503, "the model is still warming", {"Retry-After": "1"})
        batcher = pipeline.batcher
        try:
            await batcher.open()
        except FeedscoreError as error:
            raise RefusalError(503, str(error), {"Retry-After": "30"}) from error
        if batcher.waiting_bytes > BATCHES_WAITING * batcher.scorer.batch_bytes:
            raise RefusalError(429, "too much is waiting to be scored", {"Retry-After": "1"})

        if not body.lstrip().startswith(b"["):
            [result] = await batcher.score([body], _as_results)
            return as_json(result, 400 if "error" in result else 200)
        try:
            events = orjson.loads(body)
            if len(events) > MAX_EVENTS:
                raise RefusalError(413, f"{len(events)} events; the limit is {MAX_EVENTS}")
            values = dump_each(events)
        except (orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
            raise RefusalError(400, f"Invalid JSON: {error}") from error
        # In batches, so that the topic and other callers get their turns in between.
        results: list[Scored] = []
        for part in cut_by_size(map(len, values), batcher.scorer.batch_bytes):
            results += await batcher.score(values[part], _as_results)
        return as_json(results)

    async def live(self, _: web.Request) -> web.Response:
        """A restart cures a wedged scorer, and nothing else."""
        return self._probe(set(State) - {State.WEDGED})

    async def ready(self, _: web.Request) -> web.Response:
        return self._probe(READY)

    def _probe(self, passing: set[State]) -> web.Response:
        states = {kind.value: self._health.state(kind) for kind in self._health.settings.served}
        ok = passing.issuperset(states.values())
        return as_json({"ok": ok, "states": states}, 200 if ok else 503)

    async def metrics(self, _: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def openapi(self, _: web.Request) -> web.Response:
        return as_json(schemas.openapi())


def _as_results(outcomes: list[Outcome]) -> list[Scored]:
    return list(map(as_result, outcomes))
