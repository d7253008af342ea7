"""The one reader of users' files: JSON Lines or CSV, gzipped or not, or standard input."""

import codecs
import csv
import gzip
import io
import sys
import zlib
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path

import orjson

from model_store.errors import FeedscoreError
from scorers.events import MAX_EVENT_BYTES

SEPARATORS = ",;\t|"
LINES_BEFORE_HEADER = 20


class FileError(FeedscoreError):
    """A file cannot be read as records."""


def open_binary(path: Path | None) -> io.BufferedIOBase:
    try:
        return open(sys.stdin.fileno() if path is None else path, "rb")  # noqa: PTH123
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error


def read_batches(
    file: io.BufferedIOBase, path: Path | None, columns: Collection[str], batch_bytes: int
) -> Iterator[list[bytes]]:
    """Each record as JSON. A batch is what has arrived, so a slow pipe is answered line by line.

    A CSV file's header is its first line that names all of `columns`.
    """
    suffixes = [suffix.lower() for suffix in path.suffixes] if path else []
    if suffixes[-1:] == [".gz"]:
        file, suffixes = gzip.GzipFile(fileobj=file), suffixes[:-1]
    try:
        if suffixes[-1:] in ([".csv"], [".tsv"]):
            yield from _csv_batches(file, columns, batch_bytes)
        else:
            yield from _line_batches(file, batch_bytes)
    except UnicodeDecodeError as error:
        raise FileError(f"{path} is not UTF-8: save it as UTF-8") from error
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise FileError(f"cannot read {path or 'standard input'}: {error}") from error


def _line_batches(file: io.BufferedIOBase, batch_bytes: int) -> Iterator[list[bytes]]:
    unfinished = bytearray()
    while True:
        block = file.read1(batch_bytes)
        *lines, rest = (block or b"\n").split(b"\n")
        if lines:
            lines[0] = (bytes(unfinished) + lines[0]).removeprefix(codecs.BOM_UTF8)
            unfinished.clear()
            if records := [line for line in lines if line and not line.isspace()]:
                yield records
        # A line past the limit will be refused, so no more of it is kept.
        if len(unfinished) <= MAX_EVENT_BYTES:
            unfinished += rest
        if not block:
            return


def _csv_batches(
    file: io.BufferedIOBase, columns: Collection[str], batch_bytes: int
) -> Iterator[list[bytes]]:
    csv.field_size_limit(MAX_EVENT_BYTES)
    text = io.TextIOWrapper(file, "utf-8-sig", newline="")  # type: ignore[type-var]
    header_line, header, separator = _find_header(text, columns)
    rows = csv.reader(text, delimiter=separator, strict=True)
    batch, size = [], 0
    for row in chain(rows, [None]):
        if row and any(cell.strip() for cell in row):
            if any(row[len(header) :]):
                raise csv.Error(
                    f"line {header_line + rows.line_num} has {len(row)} cells under a header of "
                    f"{len(header)}: quote cells that hold {separator!r}"
                )
            cells = zip(header, row, strict=False)
            batch.append(orjson.dumps({k: cell for k, cell in cells if cell or k in columns}))
            size += len(batch[-1])
        if batch and (row is None or size >= batch_bytes):
            yield batch
            batch, size = [], 0


def _find_header(lines: Iterator[str], columns: Collection[str]) -> tuple[int, list[str], str]:
    for number, line in enumerate(islice(lines, LINES_BEFORE_HEADER), 1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator), [])
            header = ["_".join(cell.lower().split()) for cell in cells]
            if set(columns) <= set(header):
                return number, header, separator
    raise csv.Error(f"found no header with the columns {', '.join(sorted(columns))}")
