"""The routes for programs."""

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from scorers import Kind
from scorers.events.inputs import Scored
from scorers.sizes import cut_by_size
from streams.http import schemas
from streams.http.bodies import Lookup, as_json
from streams.http.scoring import dump_events, read_list, ready_pipeline, score_values
from streams.redis_view.reader import RedisReader
from streams.worker.health import READY, Health, State

KIND = "{kind:" + "|".join(Kind) + "}"
PROBES = {"/livez", "/readyz"}


class Api:
    def __init__(self, health: Health, reader: RedisReader) -> None:
        self._health, self._reader = health, reader

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(f"/v1/{KIND}/lookup", self.lookup),
            web.post(f"/v1/{KIND}/score", self.score),
            web.get("/livez", self.live),
            web.get("/readyz", self.ready),
            web.get("/metrics", self.metrics),
            web.get("/openapi.json", self.openapi),
        ]

    async def lookup(self, request: web.Request) -> web.Response:
        ids = Lookup.model_validate_json(await request.read()).ids
        entries = await self._reader.entries(Kind(request.match_info["kind"]), ids)
        return as_json(b"[%b]" % b",".join([entry or b"null" for entry in entries]))

    async def score(self, request: web.Request) -> web.Response:
        """Score one event or a list of them. Nothing is stored or published."""
        body = await request.read()
        pipeline = await ready_pipeline(self._health, Kind(request.match_info["kind"]))
        if not body.lstrip().startswith(b"["):
            [result] = await score_values(pipeline, [body])
            return as_json(result, 400 if "error" in result else 200)
        # It goes in batches, so that the topic and other callers get their turns in between.
        results: list[Scored] = []
        values = dump_events(read_list(body))
        for part in cut_by_size(map(len, values), pipeline.batcher.scorer.batch_bytes):
            results += await score_values(pipeline, values[part], may_refuse=not results)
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
