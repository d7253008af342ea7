"""The one reader of users' files: JSON Lines, a JSON array, CSV, TSV or Parquet."""

import codecs
import csv
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from scorers.errors import DataError
from scorers.events.fields import column_name
from scorers.events.inputs import MAX_BOOK_CHARACTERS, MAX_EVENT_BYTES
from scorers.events.tables import Columns, table_rows
from scorers.progress import progress_bar
from scorers.sizes import SizedQueue

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

POSITION = "feedscore_position"
"""In a row from a topic: its partition, offset and timestamp, the id in its key, and whether it is
a tombstone."""
NOT_TEXT = re.compile(rb"[^\n]{0,200}\0|BZh\d1AY")
"""UTF-16 and archives have a zero byte near their start."""
OPENS_ARRAY = re.compile(rb"\s*\[(\s*)\{")


@dataclass(frozen=True)
class DataSource:
    """A file, or a range of a topic."""

    name: str
    batches: Callable[[Columns, int], Iterable[list[bytes]]]
    """Records as JSON, about so many bytes at a time."""

    @classmethod
    def of_file(cls, path: Path | None, prose: bool = False) -> "DataSource":
        name = path.name if path else "standard input"
        return cls(name, partial(read_batches, path, prose=prose))


def read_batches(
    path: Path | None, columns: Columns, batch_bytes: int, prose: bool = False
) -> Iterator[list[bytes]]:
    """`None` is standard input. A batch is what has arrived, so a slow pipe is not kept waiting.

    With `prose`, a file in none of the formats is one record's `text`.
    """
    name = path or "standard input"
    try:
        with ExitStack() as stack:
            file = stack.enter_context(open(path or sys.stdin.fileno(), "rb"))  # noqa: PTH123
            size = path.stat().st_size if path and path.is_file() else None
            show = stack.enter_context(progress_bar(f"reading {name}", size)) if size else None
            for batch in _by_format(file, path, columns, batch_bytes, prose):
                yield batch
                if show and not file.closed:
                    show(file.tell())
    except UnicodeDecodeError as error:
        raise DataError(f"{name} is not UTF-8: save it as UTF-8") from error
    except (OSError, EOFError, ValueError, zlib.error, zstd.ZstdError, csv.Error) as error:
        raise DataError(f"cannot read {name}: {getattr(error, 'strerror', 0) or error}") from error


def _by_format(
    file: Any, path: Path | None, columns: Columns, size: int, prose: bool
) -> Iterator[list[bytes]]:
    if file.peek(2).startswith(b"\x1f\x8b"):
        file = io.BufferedReader(gzip.GzipFile(fileobj=file))
    elif file.peek(4).startswith(b"\x28\xb5\x2f\xfd"):
        # Reddit's dumps need the longest window that there is.
        file = io.BufferedReader(
            zstd.ZstdFile(file, options={zstd.DecompressionParameter.window_log_max: 31})
        )
    name = Path(re.sub(r"(?i)\.(gz|zst)$", "", path.name if path else "") or "book")
    suffix = name.suffix.lower()
    if file.peek(3).startswith(codecs.BOM_UTF8):
        file.read(3)
    if suffix == ".parquet":
        return _batched(_parquet_rows(file), size)
    if NOT_TEXT.match(file.peek(1)):
        raise ValueError("it is not UTF-8 text: save it as UTF-8, or unpack it")
    if suffix in (".csv", ".tsv"):
        return _batched(table_rows(file, columns), size)
    # In JSON Lines, an array on the first line is only a bad record.
    if (array := OPENS_ARRAY.match(file.peek(1))) and (suffix != ".jsonl" or b"\n" in array[1]):
        return _batched(_array_items(file), size)
    if prose and path and "json" not in suffix and not file.peek(1).lstrip().startswith(b"{"):
        text = io.TextIOWrapper(file, "utf-8", newline="").read(MAX_BOOK_CHARACTERS)
        return _batched([{"id": name.stem, "text": text}], size)
    return _line_batches(file, size)


def _line_batches(file: io.BufferedIOBase, batch_bytes: int) -> Iterator[list[bytes]]:
    unfinished = bytearray()
    while True:
        block = file.read1(batch_bytes)
        *lines, rest = (block or b"\n").split(b"\n")
        if lines:
            lines[0] = bytes(unfinished) + lines[0]
            unfinished.clear()
            if records := [line for line in lines if line and not line.isspace()]:
                yield records
        # A line past the limit will be refused, so no more of it is kept.
        if len(unfinished) <= MAX_EVENT_BYTES:
            unfinished += rest
        if not block:
            return


def _batched(records: Iterable[object], batch_bytes: int) -> Iterator[list[bytes]]:
    queue = SizedQueue[bytes]()
    for record in records:
        # The copy frees the large buffer that orjson made the value in.
        queue.put(value := bytes(memoryview(orjson.dumps(record, default=str))), len(value))
        if queue.size > batch_bytes:
            yield queue.take(batch_bytes)
    while queue:
        yield queue.take(batch_bytes)


def _array_items(file: io.BufferedIOBase) -> Iterator[object]:
    import ijson

    number = 1
    try:
        for item in ijson.items(file, "item"):
            # Unlike orjson, this writes an integer of any size, and leaves it to validation.
            yield orjson.Fragment(json.dumps(item, default=float, ensure_ascii=False).encode())
            number += 1
    except (ijson.JSONError, RecursionError) as error:
        raise ValueError(f"item {number} of the array: {str(error).splitlines()[0]}") from error


def _parquet_rows(file: io.BufferedIOBase) -> Iterator[object]:
    from pyarrow.parquet import ParquetFile

    for batch in ParquetFile(file).iter_batches(4096):
        yield from batch.rename_columns(list(map(column_name, batch.column_names))).to_pylist()
