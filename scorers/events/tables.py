"""Read CSV and TSV as people really save them."""

import contextlib
import csv
import io
import logging
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from scorers.events.fields import Expected, column_name
from scorers.events.inputs import MAX_EVENT_BYTES

log = logging.getLogger("feedscore")

Columns = Sequence[tuple[str, ...]]
"""What a table must have. Each column may go by any of several names."""

SEPARATORS = ",;\t|"
LINES_BEFORE_HEADER = 20
WHOLE_FLOAT = re.compile(r"(-?\d+)\.0")
QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


def table_rows(file: io.BufferedIOBase, columns: Columns) -> Iterator[dict[str, str]]:
    csv.field_size_limit(MAX_EVENT_BYTES)
    text = io.TextIOWrapper(file, "utf-8", newline="")  # type: ignore[type-var]
    needed = [names for names in columns if not isinstance(names, Expected)]
    header_line, header, separator, spaced = _find_header(text, needed)
    for absent in (names[0] for names in columns if set(header).isdisjoint(names)):
        log.warning("the table has no column %r; it has %s", absent, ", ".join(header))
    required = {name for names in needed for name in names}
    id_names = {"id", "item_id"}.union(*(names for names in columns if "id" in names))
    ids = [name for name in header if name in id_names]
    rows = _TsvReader(text, spaced) if separator == "\t" else _reader(text, separator, spaced)
    try:
        for row in rows:
            if any(row[len(header) :]):
                raise csv.Error(
                    f"has {len(row)} cells under a header of {len(header)}: "
                    f"quote cells that hold {separator!r}"
                )
            if any(map(str.strip, row)):
                cells = {
                    k: cell for k, cell in zip(header, row, strict=False) if cell or k in required
                }
                for name in ids:
                    if whole := WHOLE_FLOAT.fullmatch(cells.get(name, "")):
                        cells[name] = whole[1]
                yield cells
    except csv.Error as error:
        raise csv.Error(f"line {header_line + rows.line_num} {error}") from error


def _reader(lines: Iterator[str], separator: str, spaced: bool) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)


class _TsvReader:
    """Most programs never quote a TSV's cells, and spreadsheets do.

    A quote therefore counts only if it makes a well-formed cell that does not run into other rows.
    """

    def __init__(self, lines: Iterator[str], spaced: bool) -> None:
        self._lines, self._spaced = lines, spaced
        self._ahead: deque[str] = deque()
        self.line_num = 0

    def __iter__(self) -> Iterator[list[str]]:
        while line := self._next_line():
            taken, row = [line], None
            if '"' in line:
                with contextlib.suppress(csv.Error):
                    row = next(_reader(self._row_lines(taken), "\t", self._spaced))
            if row is None:
                self._ahead.extendleft(reversed(taken[1:]))
                del taken[1:]
                row = [self._unquoted(cell) for cell in line.rstrip("\r\n").split("\t")]
            self.line_num += len(taken)
            yield row

    def _next_line(self) -> str:
        return self._ahead.popleft() if self._ahead else next(self._lines, "")

    def _row_lines(self, taken: list[str]) -> Iterator[str]:
        yield taken[0]
        while line := self._next_line():
            taken.append(line)
            if "\t" in line.replace('""', "").partition('"')[0]:
                return
            yield line

    def _unquoted(self, cell: str) -> str:
        cell = cell.lstrip(" ") if self._spaced else cell
        return quoted[1].replace('""', '"') if (quoted := QUOTED.fullmatch(cell)) else cell


def _find_header(lines: Iterator[str], columns: Columns) -> tuple[int, list[str], str, bool]:
    """Return the first line that names every column, and whether a space follows its separators."""
    for number, line in enumerate(islice(lines, LINES_BEFORE_HEADER), 1):
        for separator in SEPARATORS:
            cells = csv.reader([line], delimiter=separator, skipinitialspace=True)
            header = list(map(column_name, next(cells, [])))
            if all(set(names) & set(header) for names in columns):
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise csv.Error(f"line {number} names the column {twice[0]} twice")
                return number, header, separator, f"{separator} " in line
    raise csv.Error(f"found no header with the columns {', '.join(names[0] for names in columns)}")
