"""Set very large records aside, so that the records behind them need not wait."""

from collections.abc import Callable
from dataclasses import replace

from streams.kafka.backlog import Backlog, Chunk, record_sizes
from streams.kafka.records import Record

FULL_BYTES = 16_000_000


class LargeRecords:
    def __init__(self, limit: float, batch_bytes: int, key_of: Callable[[Record], object]) -> None:
        self.backlog = Backlog(batch_bytes, FULL_BYTES)
        self._limit, self._key_of = limit, key_of
        self._keys: dict[Chunk, set[object]] = {}

    def split(self, chunks: list[Chunk]) -> tuple[list[Chunk], list[Chunk]]:
        """Return what goes now and what goes aside. A key's later records follow it aside."""
        self._keys = {
            chunk: self._keys.get(chunk) or set(map(self._key_of, chunk.records))
            for chunk in self.backlog.outstanding
        }
        held = set[object]().union(*self._keys.values())
        now, aside = [], []
        for chunk in chunks:
            now.append(replace(chunk, records=[]))
            aside.append(replace(chunk, records=[]))
            for record in chunk.records:
                if len(record.value or b"") > self._limit or (
                    held and self._key_of(record) in held
                ):
                    held.add(self._key_of(record))
                    aside[-1].records.append(record)
                else:
                    now[-1].records.append(record)
            now[-1].size = sum(record_sizes(now[-1].records))
        return [each for each in now if each.records], [each for each in aside if each.records]
