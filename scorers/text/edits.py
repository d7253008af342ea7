"""Edit a text, and keep the way back to its original offsets."""

from bisect import bisect_right
from collections.abc import Iterable

from scorers.text.spans import Span

Edit = tuple[Span, str]


class EditedText:
    def __init__(self, original: str, edits: Iterable[Edit]) -> None:
        """The edits are in order. Where two overlap, the earlier one keeps its span."""
        self._starts: list[int] = []
        self._edits: list[tuple[int, int, int]] = []
        parts: list[str] = []
        done = length = 0
        for (start, end), replacement in edits:
            if (start := max(start, done)) < end:
                parts += original[done:start], replacement
                self._starts.append(length := length + start - done)
                self._edits.append((start, end, length := length + len(replacement)))
                done = end
        self.text = "".join(parts) + original[done:]
        self.has_edits = bool(self._edits)

    def in_original(self, start: int, end: int) -> Span:
        return self._origin(start)[0], self._origin(end - 1)[1]

    def _origin(self, at: int) -> Span:
        if edit := bisect_right(self._starts, at):
            start, end, after = self._edits[edit - 1]
            if at < after:
                return start, end
            at += end - after
        return at, at + 1
