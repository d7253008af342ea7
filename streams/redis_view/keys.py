"""The layout of Redis, and the scripts that keep it.

All that concerns one id lies in one shard, with that shard's own feeds and progress, so one script
changes it atomically. A single server has one shard. A cluster has several, each under a hash tag.
"""

import zlib
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from scorers import Kind

CLUSTER_SHARDS = 16
FEEDS = ["feed", "feed-times", "feed-new", "feed-top", "feed-top-times", "feed-pinned"]
"""Each community has these sorted sets, in the order that `feeds.lua` expects."""


def noun(kind: str) -> str:
    return kind.removesuffix("s")


@dataclass(frozen=True)
class Shard:
    prefix: str

    def entries(self, kind: str) -> str:
        return f"{self.prefix}{noun(kind)}:"

    def by_id(self, kind: str) -> list[str]:
        """Return what comes before an id in the keys of its entry, its marker and its rank."""
        own = [self.entries(kind), f"{self.prefix}deleted:{noun(kind)}:"]
        return [*own, f"{self.prefix}rank:post:"] if kind == Kind.POSTS else own

    def progress(self, kind: str) -> str:
        return f"{self.prefix}written:{noun(kind)}"

    def feeds(self, community: str | None) -> list[str]:
        suffix = "" if community is None else f":{community}"
        return [f"{self.prefix}{name}{suffix}" for name in FEEDS]

    @property
    def queue(self) -> str:
        """This set holds reviews, by the model's doubt."""
        return f"{self.prefix}queue:review"

    @property
    def communities(self) -> str:
        """This set holds communities, by the time of their latest post."""
        return f"{self.prefix}communities"

    @property
    def voted(self) -> str:
        """This set holds communities, by the time of their latest vote."""
        return f"{self.prefix}communities-voted"

    @property
    def unranked(self) -> str:
        """This set holds the posts whose total came before they did."""
        return f"{self.prefix}unranked"

    @property
    def maturing(self) -> str:
        """This set holds posts, by the time at which their votes become a label."""
        return f"{self.prefix}maturing"

    def shared(self, kind: str) -> list[str]:
        """Return the keys that `write.lua` takes first."""
        return [
            self.progress(kind),
            self.queue,
            self.communities,
            self.voted,
            self.unranked,
            self.maturing,
        ]


def shards_for(prefix: str, cluster: bool) -> list[Shard]:
    return (
        [Shard(f"{prefix}{{{_tag(n)}}}:") for n in range(CLUSTER_SHARDS)]
        if cluster
        else [Shard(prefix)]
    )


def _tag(number: int) -> int:
    """Find a tag amid this shard's share of the slots, so that masters get equal shares."""
    width = REDIS_CLUSTER_HASH_SLOTS // CLUSTER_SHARDS
    return next(
        tag for tag in count() if abs(key_slot(b"%d" % tag) - (number + 0.5) * width) < width / 8
    )


def shard_number(id_: str, shards: int) -> int:
    return zlib.crc32(id_.encode()) % shards if shards > 1 else 0


def script(*names: str) -> str:
    return "\n".join((Path(__file__).parent / "lua" / f"{name}.lua").read_text() for name in names)
