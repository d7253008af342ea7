"""Which of an id's records is the latest. `order.lua` applies the same rules inside Redis.

1. Of two records with revisions, the higher wins, and at one revision a delete does.
2. Otherwise the later wins: by offset within a partition, and by timestamp across partitions.
3. A removal with no revision stands for the highest revision that came before it.
4. A removal that has its id only from a key does not touch a record with an unrelated key.

The result does not depend on the order in which partitions are read.
"""

from enum import IntEnum
from typing import Generic, NamedTuple, TypeVar

from scorers.events.inputs import Deletion, Rejection

T = TypeVar("T")


class Effect(IntEnum):
    UPSERT = 0
    EVICT = 1
    """A rejected edit does this. A valid event of the same revision undoes it."""
    DELETE = 2


class Version(NamedTuple):
    effect: Effect
    revision: int | None
    partition: int
    offset: int
    timestamp: int
    by_key: bool = False
    unrelated_key: bool = False

    def follows(self, other: "Version") -> bool:
        if self.partition == other.partition:
            return self.offset >= other.offset
        mine, theirs = ((v.timestamp, v.effect, v.partition) for v in (self, other))
        return mine > theirs

    def supersedes(self, other: "Version") -> bool:
        if self.revision is not None and other.revision is not None:
            mine, theirs = ((v.revision, v.effect == Effect.DELETE) for v in (self, other))
            if mine != theirs:
                return mine > theirs
        return self.follows(other)


def effect_of(outcome: object) -> Effect:
    if isinstance(outcome, Rejection):
        return Effect.EVICT
    return Effect.DELETE if isinstance(outcome, Deletion) else Effect.UPSERT


class Latest(Generic[T]):
    """What is left of one id's records."""

    __slots__ = ("_marker", "_removed", "_version", "item")

    def __init__(self) -> None:
        self.item: T | None = None
        self._version: Version | None = None
        self._marker: Version | None = None
        self._removed = -1

    def add(self, version: Version, item: T) -> None:
        if version.effect == Effect.UPSERT:
            if not self._removes(version) and (
                not self._version or version.supersedes(self._version)
            ):
                self._version, self.item = version, item
        else:
            older, self._marker = self._marker, version
            if (older and not version.supersedes(older)) or (
                older and version.by_key and older.unrelated_key
            ):
                older, self._marker = version, older
            if older and older.revision is not None:
                self._removed = max(self._removed, older.revision)
        if self._version and self._removes(self._version):
            self._version = self.item = None

    def _removes(self, upsert: Version) -> bool:
        if not (marker := self._marker) or (marker.by_key and upsert.unrelated_key):
            return False
        if upsert.revision is None or marker.revision is not None:
            return marker.supersedes(upsert)
        if marker.follows(upsert):
            self._removed = max(self._removed, upsert.revision)
            return True
        return upsert.revision < self._removed + (marker.effect == Effect.DELETE)
