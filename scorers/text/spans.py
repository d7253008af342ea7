"""Half-open ranges of code points."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, cycle, pairwise
from operator import itemgetter

Span = tuple[int, int]


def merged(spans: Iterable[Span]) -> list[Span]:
    """Sort the spans, and join those that overlap."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def alternating(spans: Iterable[Span], start: int, end: int) -> Iterator[tuple[Span, bool]]:
    """A gap, a span, a gap and so on from `start` to `end`, each with whether it is a span."""
    return zip(pairwise(chain([start], *spans, [end])), cycle([False, True]))


def gaps(spans: Iterable[Span], start: int, end: int) -> list[Span]:
    return [stretch for stretch, is_span in alternating(spans, start, end) if not is_span]


def trimmed(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """The spans without white space at their ends; those with nothing else are dropped."""
    for start, end in spans:
        if stretch := text[start:end].lstrip():
            yield (start := end - len(stretch)), start + len(stretch.rstrip())


def overlaps(spans: Sequence[Span], start: int, end: int) -> bool:
    """Return whether a span meets any of `spans`, which are in order and apart."""
    before = bisect_left(spans, (end,))
    return before > 0 and spans[before - 1][1] > start


def without(spans: Sequence[Span], start: int, end: int) -> list[Span]:
    """Return what is left of a span once `spans`, which are in order and apart, are cut out."""
    first = bisect_right(spans, start, key=itemgetter(1))
    return gaps(spans[first : bisect_left(spans, (end,))], start, end)
