"""Take items up to a size, from a sequence or from a queue."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Generic, TypeVar

T = TypeVar("T")


def cut_by_size(sizes: Iterable[int], limit: int) -> Iterator[slice]:
    """Yield consecutive runs that sum to at most `limit`. An item over it goes alone."""
    totals = [0, *accumulate(sizes)]
    start = 0
    while start < len(totals) - 1:
        stop = max(bisect_right(totals, totals[start] + limit) - 1, start + 1)
        yield slice(start, stop)
        start = stop


class SizedQueue(Generic[T]):
    def __init__(self) -> None:
        self._items: list[T] = []
        self._sizes: list[int] = []
        self.size = 0

    def __len__(self) -> int:
        return len(self._items)

    def put(self, item: T, size: int) -> None:
        self._items.append(item)
        self._sizes.append(size)
        self.size += size

    def take(self, limit: int) -> list[T]:
        """Remove the oldest item, and as many more as fit within `limit`."""
        part = next(cut_by_size(self._sizes, limit), slice(0))
        taken = self._items[part]
        self.size -= sum(self._sizes[part])
        del self._items[part], self._sizes[part]
        return taken
