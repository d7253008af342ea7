"""The work on feeds that one worker does for all: the one that holds the posts' first partition."""

import asyncio
import logging
import math
import time
from collections.abc import Iterable
from operator import attrgetter
from typing import cast

from scorers.events.inputs import Post, Scored
from scorers.posts.features import features
from scorers.posts.ranking import SCALE_POSTS, usual_score
from scorers.posts.scorer import PostScorer
from streams.kafka.consumer import Consumer
from streams.kafka.learning_log import Label, LearningLog
from streams.kafka.producer import Producer
from streams.redis_view.connection import FAILURES
from streams.redis_view.reader import Sort, StoredPost
from streams.settings import Settings
from streams.worker.pipeline import Pipeline
from streams.worker.votes import Votes

log = logging.getLogger("feedscore")

TICK_SECONDS = 0.25
IDS_AT_A_TIME = 500
COMMUNITIES_AT_A_TIME = 5
MAX_COMMUNITIES = 100_000
SETTLED_SCALE_SECONDS = 60
"""A scale from a full sample moves slowly, so it is checked only this often."""
SECOND_SWEEP_SECONDS = 60
"""Other workers may score with the old model for a while after this one has switched."""
MAX_VOTE_LAG = 10_000
POST_FIELDS = Post.__annotations__.keys()


class Upkeep:
    def __init__(
        self,
        settings: Settings,
        pipeline: Pipeline,
        votes: Votes,
        learning: LearningLog | None,
        producer: Producer,
    ) -> None:
        self._settings, self._pipeline, self._votes = settings, pipeline, votes
        self._learning, self._producer, self._reader = learning, producer, votes.reader
        self._scaled_until = 0.0
        self._scale_due: dict[str, float] = {}
        self._settled_until: dict[str, float] = {}
        self._swept: object = None
        self._sweeps: list[float] = []
        self._unswept: list[str | None] = []

    async def run(self, consumer: Consumer) -> None:
        try:
            while True:
                await asyncio.sleep(TICK_SECONDS)
                if 0 in consumer.partitions(self._pipeline.topic) and self._votes.can_read:
                    try:
                        await self._rank_early_votes()
                        await self._update_scales()
                        await self._rescore_for_new_model()
                        if (
                            self._learning
                            and consumer.lag(self._settings.votes_topic) < MAX_VOTE_LAG
                        ):
                            await self._label_mature_posts(self._learning)
                    except FAILURES as error:
                        await self._pipeline.writer.lost(error)
        finally:
            await self._reader.close()

    async def _rank_early_votes(self) -> None:
        client = self._reader.store.client
        for shard in self._reader.store.shards:
            while found := await client.srandmember(shard.unranked, IDS_AT_A_TIME):
                await self._votes.rank_again([id_.decode() for id_ in found])
                await client.srem(shard.unranked, *found)

    async def _members(
        self, community: str | None, sorts: Iterable[Sort], depth: int
    ) -> dict[str, StoredPost]:
        feeds = [(await self._reader.best([community], sort, depth))[0][0] for sort in sorts]
        return await self._reader.posts(list({id_: None for feed in feeds for _, id_ in feed}))

    async def _update_scales(self) -> None:
        """Keep each community's posts on one scale, and that scale near their usual score."""
        now, client = time.time(), self._reader.store.client
        # It looks a little further back, since other workers' clocks date the votes.
        voted = await self._reader.across_shards(
            attrgetter("voted"), self._scaled_until - 1, math.inf, MAX_COMMUNITIES
        )
        self._scaled_until = now
        self._settled_until = {name: at for name, at in self._settled_until.items() if at > now}
        for _, community in voted:
            self._scale_due.setdefault(community, self._settled_until.get(community, now))
        due = [name for name, at in self._scale_due.items() if at <= now]
        for community in due[:COMMUNITIES_AT_A_TIME]:
            latest = await self._members(community, ["new"], SCALE_POSTS)
            scores = [tally.score for post in latest.values() if (tally := post.tally)]
            standing = float(await client.hget(self._votes.scales_key, community) or 0) or None
            if (scale := usual_score(scores, standing)) != standing:
                await client.hset(self._votes.scales_key, community, scale)
                latest = await self._members(
                    community, ["new", "hot", "top"], self._settings.feed_size
                )
            await client.expire(self._votes.scales_key, self._settings.ttl_seconds)
            if others := [
                id_
                for id_, post in latest.items()
                if post.tally and post.state["tally"]["scale"] != scale
            ]:
                await self._votes.rank_again(others)
            del self._scale_due[community]
            self._settled_until[community] = (
                now + SETTLED_SCALE_SECONDS * (len(scores) / SCALE_POSTS) ** 2
            )

    async def _rescore_for_new_model(self) -> None:
        """Give the posts in the feeds the serving model's prior, so that scales do not mix."""
        batcher, now = self._pipeline.batcher, time.monotonic()
        if self._swept != (identity := batcher.scorer.identity):
            self._swept, self._sweeps = identity, [now, now + SECOND_SWEEP_SECONDS]
        if self._sweeps and self._sweeps[0] <= now:
            self._unswept = [None, *await self._reader.communities(MAX_COMMUNITIES)]
            del self._sweeps[0]
        for community in self._unswept[:COMMUNITIES_AT_A_TIME]:
            members = await self._members(community, ["hot", "new"], self._settings.feed_size)
            outdated = {
                id_: post
                for id_, post in members.items()
                if post.prior["model"]["version"] != identity["version"]
            }
            if outdated:
                events = [_as_sent(post) for post in outdated.values()]
                scored = await batcher.score(
                    events.copy, sum(len(e["title"]) for e in events), list
                )
                priors = {
                    id_: {name: event[name] for name in ("popularity", "model")}
                    for id_, event in zip(outdated, scored, strict=True)
                    if isinstance(event, dict)
                }
                await self._votes.rank_again(list(priors), priors)
            self._unswept.remove(community)

    async def _label_mature_posts(self, learning: LearningLog) -> None:
        key = attrgetter("maturing")
        if not (
            due := await self._reader.across_shards(key, -math.inf, time.time(), IDS_AT_A_TIME)
        ):
            return
        # A refill brings back posts that have been learnt already.
        fresh = {id_: at for at, id_ in due if at > learning.learner.last_due}
        if posts := await self._reader.posts(list(fresh)):
            scorer = cast(PostScorer, self._pipeline.batcher.scorer)
            labels = await asyncio.to_thread(_labels, scorer, posts, fresh, learning.learner.labels)
            await learning.append(self._producer, labels)
        await self._reader.remove(key, (id_ for _, id_ in due))


def _as_sent(post: StoredPost) -> Scored:
    return {name: post.event[name] for name in POST_FIELDS & post.event.keys()} | {
        "created_at": post.born
    }


def _labels(
    scorer: PostScorer, posts: dict[str, StoredPost], due: dict[str, float], before: int
) -> list[Label]:
    events = [post.event for post in posts.values()]
    readings, bundled, _ = scorer.read(events)
    found = features(events, readings.tokens, [post.born for post in posts.values()], bundled)
    rows = zip(posts.items(), found.by_post(len(posts)), bundled, strict=True)
    return [
        {
            "number": number,
            "due": due[id_],
            "community": post.event["community"],
            "index": index.tolist(),
            "value": value.round(4).tolist(),
            "bundled": popularity,
            "score": tally.label if (tally := post.tally) else 0,
        }
        for number, ((id_, post), (index, value), popularity) in enumerate(rows, before + 1)
    ]
