"""The routes that only posts have: feeds, moderation, and what has been learnt."""

import asyncio

from aiohttp import web

from scorers import Kind
from streams.http.bodies import FeedQuery, PostAction, RefusalError, as_json
from streams.http.scoring import confirmed, ready_pipeline
from streams.redis_view.pages import PageRequest, read_page
from streams.redis_view.reader import RedisReader
from streams.worker.health import Health

ACTIONS = {
    "remove": {"removed": True},
    "restore": {"removed": False},
    "pin": {"pinned": True},
    "unpin": {"pinned": False},
}
MAX_LISTED = 1000


class FeedApi:
    def __init__(self, health: Health, reader: RedisReader) -> None:
        self._health, self._reader = health, reader

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/feed", self.feed),
            web.get("/v1/communities", self.communities),
            web.post("/v1/posts/moderation", self.moderate),
        ]

    async def feed(self, request: web.Request) -> web.Response:
        lists = {name: request.query.getall(name, []) for name in ("community", "tag")}
        query = FeedQuery.model_validate(dict(request.query) | lists)
        asked = PageRequest(
            query.community, query.sort, query.tag, query.fold, query.limit, query.cursor
        )
        posts, cursor = await read_page(self._reader, self._health.settings, asked)
        return as_json({"posts": posts, "next": cursor})

    async def communities(self, _: web.Request) -> web.Response:
        names, learnt = await self._reader.communities(MAX_LISTED), {}
        if learning := self._health.learning:
            learnt = await asyncio.to_thread(learning.progress, names)
        return as_json(
            {"communities": [{"community": name, "learning": learnt.get(name)} for name in names]}
        )

    async def moderate(self, request: web.Request) -> web.Response:
        asked = PostAction.model_validate_json(await request.read())
        await ready_pipeline(self._health, Kind.POSTS)
        if not (votes := self._health.votes):
            topic = self._health.settings.ranked_topic
            raise RefusalError(
                503, f"moderation needs a worker that is ready, and the topic {topic}"
            )
        [ranked] = await confirmed(
            votes.rank_again([str(asked.id)], {str(asked.id): dict(ACTIONS[asked.action])})
        )
        return as_json(ranked)
