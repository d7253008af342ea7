"""The one reader of users' files: JSON Lines, a JSON array, CSV, TSV or Parquet, gzipped or not."""

import codecs
import csv
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from scorers.errors import DataError
from scorers.events.inputs import MAX_BOOK_CHARACTERS, MAX_EVENT_BYTES
from scorers.progress import progress_bar
from scorers.sizes import SizedQueue

Columns = Sequence[tuple[str, ...]]
"""What a table must have. Each column may go by any of several names."""

POSITION = "feedscore_position"
"""In a row from a topic: its partition, offset and timestamp, the id in its key, and whether it is
a tombstone."""
SEPARATORS = ",;\t|"
LINES_BEFORE_HEADER = 20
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
    except (OSError, EOFError, ValueError, zlib.error, csv.Error) as error:
        raise DataError(f"cannot read {name}: {getattr(error, 'strerror', 0) or error}") from error


def _by_format(
    file: Any, path: Path | None, columns: Columns, size: int, prose: bool
) -> Iterator[list[bytes]]:
    if file.peek(2)[:2] == b"\x1f\x8b":
        file = io.BufferedReader(gzip.GzipFile(fileobj=file))
    name = Path(re.sub(r"(?i)\.gz$", "", path.name if path else "") or "book")
    suffix = name.suffix.lower()
    if file.peek(3).startswith(codecs.BOM_UTF8):
        file.read(3)
    if suffix == ".parquet":
        return _batched(_parquet_rows(file), size)
    if suffix in (".csv", ".tsv"):
        return _batched(_csv_rows(file, columns), size)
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
        for item in ijson.items(file, "item", use_float=True):
            yield orjson.Fragment(orjson.dumps(item))
            number += 1
    except (ijson.JSONError, orjson.JSONEncodeError) as error:
        raise ValueError(f"item {number} of the array: {str(error).splitlines()[0]}") from error


def _parquet_rows(file: io.BufferedIOBase) -> Iterator[object]:
    from pyarrow.parquet import ParquetFile

    for batch in ParquetFile(file).iter_batches(4096):
        yield from batch.rename_columns(list(map(_field_name, batch.column_names))).to_pylist()


def _csv_rows(file: io.BufferedIOBase, columns: Columns) -> Iterator[object]:
    csv.field_size_limit(MAX_EVENT_BYTES)
    text = io.TextIOWrapper(file, "utf-8", newline="")  # type: ignore[type-var]
    header_line, header, separator, spaced = _find_header(text, columns)
    required = {name for names in columns for name in names}
    rows = csv.reader(text, delimiter=separator, skipinitialspace=spaced, strict=True)
    try:
        for row in rows:
            if any(row[len(header) :]):
                raise csv.Error(
                    f"has {len(row)} cells under a header of {len(header)}: "
                    f"quote cells that hold {separator!r}"
                )
            if any(map(str.strip, row)):
                yield {
                    k: cell for k, cell in zip(header, row, strict=False) if cell or k in required
                }
    except csv.Error as error:
        raise csv.Error(f"line {header_line + rows.line_num} {error}") from error


def _find_header(lines: Iterator[str], columns: Columns) -> tuple[int, list[str], str, bool]:
    """The first line that names every column, and whether a space follows its separators."""
    for number, line in enumerate(islice(lines, LINES_BEFORE_HEADER), 1):
        for separator in SEPARATORS:
            cells = csv.reader([line], delimiter=separator, skipinitialspace=True)
            header = list(map(_field_name, next(cells, [])))
            if all(set(names) & set(header) for names in columns):
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise csv.Error(f"line {number} names the column {twice[0]} twice")
                return number, header, separator, f"{separator} " in line
    raise csv.Error(f"found no header with the columns {', '.join(names[0] for names in columns)}")


def _field_name(heading: str) -> str:
    return "_".join(heading.lower().split())
