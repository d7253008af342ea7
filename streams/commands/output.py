"""What commands print: JSON for programs, tables for people."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import orjson
from pydantic_core import to_jsonable_python

from model_store.errors import FeedscoreError

if TYPE_CHECKING:
    from model_store.manifest import Figure
    from scorers.evaluation.report import Section

PIPED_WIDTH = 200

Check = Callable[[], str]


def write(lines: bytes) -> None:
    sys.stdout.buffer.write(lines)
    sys.stdout.buffer.flush()


def write_json(content: object) -> None:
    layout = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    write(orjson.dumps(content, to_jsonable_python, layout))


def write_checks(checks: Iterable[tuple[str, Check]]) -> None:
    """Run each, and fail at the end if any did."""
    faults = 0
    for name, check in checks:
        try:
            line = f"ok    {name}: {check()}"
        except FeedscoreError as error:
            line, faults = f"FAIL  {name}: {error}", faults + 1
        write(f"{line}\n".encode())
    if faults:
        raise FeedscoreError(f"{faults} of the checks failed")


def write_table(title: str, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*map(_as_text, header), box=None, header_style="dim")
    for row in rows:
        table.add_row(*map(_as_text, row))
    console = Console(markup=False, emoji=False, width=None if sys.stdout.isatty() else PIPED_WIDTH)
    if table.row_count:
        console.print(_as_text(title), style="bold", highlight=False)
        console.print(table, "")


def _as_text(cell: object) -> str:
    """A title must not be able to send the terminal an escape sequence."""
    written = "" if cell is None else f"{cell:.4g}" if isinstance(cell, float) else str(cell)
    return "".join(each if each.isprintable() else " " for each in written)


def write_figures(title: str, figures: "list[Figure]") -> None:
    rows = [(each.measure, each.slice, each.written(), each.count) for each in figures]
    write_table(title, ["measure", "on", "value (95% interval)", "count"], rows)


def write_sections(sections: "list[Section]", verdict: str = "") -> None:
    if verdict:
        write(f"{_as_text(verdict)}\n\n".encode())
    for section in sections:
        for caption, header, rows in section.tables() if section.brief else ():
            write_table(": ".join(filter(None, [section.title, caption])), header, rows)
