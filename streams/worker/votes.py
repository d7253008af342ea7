"""Turn running totals into ranks, publish those, and store them."""

import time
from collections import defaultdict
from dataclasses import replace
from typing import Any, cast

from aiokafka import TopicPartition

from scorers.events.inputs import Outcome, Rejection, Scored, Totals, Vote
from scorers.events.json_lines import dump_each
from scorers.events.parsing import Parser
from scorers.events.timestamps import epoch_seconds
from scorers.posts.ranking import Tally, usual_score
from streams import metrics
from streams.kafka.backlog import Backlog
from streams.kafka.codecs import Codec
from streams.kafka.consumer import Consumer
from streams.kafka.output_records import Outputs
from streams.kafka.producer import Producer
from streams.kafka.records import Record
from streams.redis_view.connection import FAILURES
from streams.redis_view.keys import shard_number
from streams.redis_view.reader import RedisReader, StoredPost
from streams.settings import Settings
from streams.worker.pipeline import Pipeline
from streams.worker.schemas import SchemaFetcher

BATCH_BYTES = 200_000
REFILL_PATIENCE_SECONDS = 2.0

Total = tuple[float, int, int | None]
"""A time, a score and a number of comments."""


class Votes:
    def __init__(self, settings: Settings, pipeline: Pipeline, producer: Producer) -> None:
        self._settings, self._pipeline, self._producer = settings, pipeline, producer
        self._ranking, self.reader = settings.ranking, RedisReader(settings)
        self._codec = Codec[Any](Parser(cast(Any, Vote), settings.fields("votes")), settings)
        self.schemas = SchemaFetcher(self._codec)
        self.scales_key = f"{settings.redis_prefix}scales"
        self.backlog = Backlog(BATCH_BYTES, 4 * BATCH_BYTES)
        self.delivered = 0

    @property
    def can_read(self) -> bool:
        """Return whether Redis is up, and holds the earlier totals."""
        since, now = self._pipeline.refiller.behind_since, time.monotonic()
        return self._pipeline.writer.available and now - (since or now) < REFILL_PATIENCE_SECONDS

    async def deliver(self, consumer: Consumer) -> None:
        """Deliver one batch from the votes topic."""
        async with self.schemas.batch(consumer, self.backlog) as chunks:
            now, totals = time.time(), defaultdict[str, list[Total]](list)
            for chunk in chunks:
                bad: list[tuple[Record, Outcome]] = []
                for record, vote in zip(
                    chunk.records, self._codec.decode(chunk.records), strict=True
                ):
                    if isinstance(vote, dict):
                        totals[str(vote["id"])].append(
                            _total(record, now, vote["score"], vote.get("comments"), vote.get("at"))
                        )
                    elif isinstance(vote, Rejection) and record.value is not None:
                        # With no id, it cannot be taken for a broken edit of the post.
                        bad.append((record, Rejection(vote.reason, vote.cause)))
                        metrics.REJECTIONS.labels("votes", vote.reason).inc()
                if bad:
                    rejected = replace(chunk, records=[record for record, _ in bad])
                    await self._pipeline.reject(self._producer, rejected, [each for _, each in bad])
            await self._rank(totals)

    async def take_from_posts(self, found: list[tuple[Record, Totals]]) -> None:
        now, totals = time.time(), defaultdict[str, list[Total]](list)
        for record, each in found:
            if each.score is not None:
                totals[str(each.id)].append(_total(record, now, each.score, each.comments, each.at))
        await self._rank(totals)

    async def _rank(self, totals: dict[str, list[Total]]) -> None:
        """A total whose post is not at hand is stored as it is, and `upkeep.py` ranks it later."""
        async with self._pipeline.publishing:
            posts, scales = dict[str, StoredPost](), dict[str, float]()
            try:
                if self.can_read:
                    posts, scales = await self._read(list(totals))
            except FAILURES as error:
                await self._pipeline.writer.lost(error)
            now, changes = time.time(), []
            tallies = {id_: self._tally(post, totals[id_]) for id_, post in posts.items()}
            _add_first_scales(scales, posts, tallies)
            for id_, its in totals.items():
                if id_ not in posts:
                    at, score, comments = max(reversed(its), key=lambda total: total[0])
                    changes.append(
                        {
                            "id": id_,
                            "ranked_at": now,
                            "at": at,
                            "score": score,
                            "comments": comments,
                        }
                    )
                elif tallies[id_]:
                    changes.append(self._change(posts[id_], tallies[id_], scales, now))
            await self._publish(changes)
        self.delivered += (count := sum(map(len, totals.values())))
        metrics.EVENTS.labels("votes", "scored").inc(count)

    async def rank_again(
        self, ids: list[str], changes: dict[str, Scored] | None = None
    ) -> list[Scored]:
        """Rank stored posts under their community's scale now, with some `changes` to each."""
        async with self._pipeline.publishing:
            posts, scales = await self._read(ids)
            tallies = {id_: self._tally(post, []) or post.tally for id_, post in posts.items()}
            _add_first_scales(scales, posts, tallies)
            now, changes = time.time(), changes or {}
            ranked = [
                self._change(posts[id_], tallies[id_], scales, now, changes.get(id_))
                if id_ in posts
                else {"id": id_, "ranked_at": now} | changes[id_]
                for id_ in ids
                if id_ in posts or id_ in changes
            ]
            await self._publish(ranked)
        return ranked

    async def _read(self, ids: list[str]) -> tuple[dict[str, StoredPost], dict[str, float]]:
        await self._pipeline.behind.flush()
        posts = await self.reader.posts(ids)
        names = list({post.event["community"] for post in posts.values()})
        found = await self.reader.store.client.hmget(self.scales_key, names) if names else []
        # A flush loses the communities' scales, but a restored post still carries its own.
        carried = {
            p.event["community"]: p.state["tally"]["scale"] for p in posts.values() if p.tally
        }
        stored = {name: float(scale) for name, scale in zip(names, found, strict=True) if scale}
        return posts, carried | stored

    def _tally(self, post: StoredPost, totals: list[Total]) -> Tally | None:
        """Return `None` if the totals change nothing."""
        if pending := post.state.get("pending"):
            totals = [(pending["at"], pending["score"], pending.get("comments")), *totals]
        tally, changed, born = post.tally, None, post.born
        for total in sorted(totals, key=lambda total: total[0]) if len(totals) > 1 else totals:
            if newer := self._ranking.tally(tally, born, *total):
                tally = changed = newer
        return changed

    def _change(
        self,
        post: StoredPost,
        tally: Tally | None,
        scales: dict[str, float],
        now: float,
        more: Scored | None = None,
    ) -> Scored:
        community, born, ranking = post.event["community"], post.born, self._ranking
        popularity = (more or {}).get("popularity", post.prior["popularity"])
        scale = scales.get(community, 1.0)
        at = tally.at if tally else now
        change = {
            "id": post.event["id"],
            "community": community,
            "ranked_at": now,
            "rank": ranking.rank(born, popularity, tally, scale),
            "prior": ranking.prior_votes(born, popularity, scale, at),
            "votes": 0.0,
            "age_seconds": at - born,
            "born": born,
            "scale": scale,
        }
        if tally:
            change.update(zip(Tally._fields, tally, strict=True))
        return change | more if more else change

    async def _publish(self, changes: list[Scored]) -> None:
        topic, producer = self._settings.ranked_topic, self._producer
        partitions = await producer.partitions(topic)
        outputs = [Outputs() for _ in range(partitions)]
        for change, value in zip(changes, dump_each(changes), strict=True):
            own = outputs[shard_number(id_ := str(change["id"]), partitions)]
            own.add(id_.encode(), value, [])
            own.events.append(change)
        by_partition = {
            TopicPartition(topic, n): some for n, some in enumerate(outputs) if some.keys
        }
        await self._pipeline.publish_and_store(
            producer, producer.pack(by_partition), self._pipeline.prepare(by_partition)
        )
        # The next batch of votes would wait for this write anyway, so it need not share one.
        await self._pipeline.behind.flush()


def _total(record: Record, now: float, score: int, comments: int | None, at: object) -> Total:
    """A time in the future would shut out every later total."""
    sent = record.timestamp / 1000 if record.timestamp > 0 else now
    return round(min(sent if at is None else epoch_seconds(at), now), 3), score, comments


def _add_first_scales(
    scales: dict[str, float], posts: dict[str, StoredPost], tallies: dict[str, Tally | None]
) -> None:
    """A community's first batch of votes has only itself to go by."""
    scores = defaultdict[str, list[int]](list)
    for id_, tally in tallies.items():
        if tally and (community := posts[id_].event["community"]) not in scales:
            scores[community].append(tally.score)
    scales |= {community: usual_score(its) for community, its in scores.items()}
