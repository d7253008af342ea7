"""Build a page of a feed: mix communities, filter, fold reposts, and remember what was shown."""

import base64
import math
import re
import struct
import time
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self
from urllib.parse import parse_qsl

from scorers.events.inputs import Scored
from scorers.posts.ranking import Ranking
from streams.redis_view.reader import RedisReader, Scores, Sort, StoredPost
from streams.settings import Settings

MIN_REPOST_WORDS = 4
"""Shorter titles, such as "Weekly thread", recur without being reposts."""
ADDRESS = re.compile(r"(?:\w+://)?(?:www\.|m\.)?([^/?#]*)([^?#]*)\??([^#]*)", re.IGNORECASE)
TRACKING = re.compile(r"utm_.*|fbclid|gclid|ref")


class CursorError(ValueError):
    """The cursor is not one that a page gave."""


@dataclass(frozen=True)
class Cursor:
    """It lists what has been shown, so it holds wherever votes move the posts in the meantime."""

    started: float
    shown: frozenset[int] = frozenset()

    @classmethod
    def read(cls, text: str) -> Self:
        try:
            packed = base64.urlsafe_b64decode(text + "==")
            started, *shown = struct.unpack(f">d{(len(packed) - 8) // 4}I", packed)
            if shown and math.isfinite(started):
                return cls(started, frozenset(shown))
        except (ValueError, struct.error):
            pass
        raise CursorError("cursor: give the `next` of the page before")

    def written(self) -> str:
        packed = struct.pack(f">d{len(self.shown)}I", self.started, *self.shown)
        return base64.urlsafe_b64encode(packed).decode().rstrip("=")


def _hash(id_: str) -> int:
    return zlib.crc32(id_.encode())


@dataclass(frozen=True)
class PageRequest:
    communities: Sequence[str] = ()
    sort: Sort = "hot"
    tags: Collection[str] = ()
    fold: bool = True
    limit: int = 25
    cursor: str | None = None


async def read_page(
    reader: RedisReader, settings: Settings, asked: PageRequest
) -> tuple[list[Scored], str | None]:
    """Return the best posts that the cursor has not shown, and the next page's cursor."""
    now, ranking = time.time(), settings.ranking
    cursor = Cursor.read(asked.cursor) if asked.cursor else Cursor(now)
    names: list[str | None] = [*dict.fromkeys(asked.communities)] or [None]
    depth, posts = len(cursor.shown) + asked.limit + 1, dict[str, StoredPost]()
    while True:
        depth = min(depth, settings.feed_size)
        feeds = await reader.best(
            names, asked.sort, depth, asked.sort == "hot" and len(asked.communities) == 1
        )
        mixed = _mixed([best for best, _ in feeds], ranking if asked.sort == "hot" else None)
        ranked = mixed[:depth]
        pinned = [id_ for _, id_ in feeds[0][1]]
        ids = list(dict.fromkeys([*pinned, *(id_ for _, id_ in ranked)]))
        posts |= await reader.posts([id_ for id_ in ids if id_ not in posts])
        groups = _unshown([id_ for id_ in ids if id_ in posts], posts, asked, cursor)
        if len(groups) > asked.limit or len(ranked) < depth or depth == settings.feed_size:
            break
        depth *= 4
    chosen = groups[: asked.limit]
    page = [
        _explained(posts[id_], ranking, now, id_ in pinned, [posts[r].event["id"] for r in reposts])
        for id_, *reposts in chosen
    ]
    shown = cursor.shown | {_hash(group[0]) for group in chosen}
    return page, Cursor(cursor.started, shown).written() if len(groups) > asked.limit else None


def _mixed(feeds: list[Scores], ranking: Ranking | None) -> Scores:
    """In a hot page, a community's second post counts half, its third a third, and so on.

    Ranks already allow for each community's scale. This allows for its number of posts.
    """
    if len(feeds) == 1:
        return feeds[0]
    step = ranking.vote_half_life if ranking else 0
    rows = (
        (score - step * math.log2(place), id_)
        for feed in feeds
        for place, (score, id_) in enumerate(feed, 1)
    )
    return sorted(rows, reverse=True)


def _unshown(
    ids: list[str], posts: dict[str, StoredPost], asked: PageRequest, cursor: Cursor
) -> list[list[str]]:
    """Return the stories that are still to be shown: each one's best post, then its reposts."""
    tags, groups = {tag.casefold() for tag in asked.tags}, []
    by_key: dict[object, list[str]] = {}
    for id_ in ids:
        event = posts[id_].event
        if tags and tags.isdisjoint(tag.casefold() for tag in event.get("tags", ())):
            continue
        if asked.cursor and posts[id_].born > cursor.started:
            continue
        story_keys = list(_story_keys(event)) if asked.fold else []
        if not (group := next(filter(None, map(by_key.get, story_keys)), None)):
            groups.append(group := list[str]())
        group.append(id_)
        by_key |= dict.fromkeys(story_keys, group)
    return (
        [group for group in groups if cursor.shown.isdisjoint(map(_hash, group))]
        if cursor.shown
        else groups
    )


def _story_keys(post: Scored) -> Iterator[object]:
    if len(words := re.findall(r"\w+", post["title"].casefold())) >= MIN_REPOST_WORDS:
        yield " ".join(words)
    if url := post.get("url"):
        host, path, query = ADDRESS.match(url.strip()).groups()  # type: ignore[union-attr]
        kept = sorted(pair for pair in parse_qsl(query) if not TRACKING.fullmatch(pair[0]))
        yield host.lower(), path.rstrip("/"), *kept


def _explained(
    post: StoredPost, ranking: Ranking, now: float, pinned: bool, reposts: list[object]
) -> Scored:
    tally, prior, born = post.tally, post.prior, post.born
    scale = post.state["tally"]["scale"] if tally else 1
    parts = {
        "rank": ranking.rank(born, prior["popularity"], tally, scale),
        "prior": ranking.prior_votes(born, prior["popularity"], 1, now),
        "votes": ranking.votes_now(tally, now) / scale if tally else 0.0,
        "age_seconds": round(now - born, 1),
        "pinned": pinned,
        "reposts": reposts,
    }
    totals = {"score": tally.score} if tally else {}
    totals |= {"comments": tally.comments} if tally and tally.comments is not None else {}
    return (
        post.event
        | {"popularity": prior["popularity"], "model": prior["model"], "ranking": parts}
        | totals
    )
