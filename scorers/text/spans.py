"""Half-open ranges of code points."""

from collections.abc import Iterable, Iterator
from itertools import chain, cycle, pairwise

Span = tuple[int, int]


def merged(spans: Iterable[Span]) -> list[Span]:
    """Sorted, with those that overlap made one."""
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
        stretch = text[start:end].lstrip()
        if stretch:
            yield end - len(stretch), end - len(stretch) + len(stretch.rstrip())
