"""Findings as sections of tables and charts: for the terminal, for JSON, or as one HTML file."""

import base64
import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from model_store.manifest import Figure
from scorers.errors import DataError

Row = dict[str, Any]
Chart = Callable[[Any], object]
"""Draws on Matplotlib axes."""

NAMED_COLUMNS = {"role", "index"}
STYLE: dict[Any, Any] = {
    "axes.prop_cycle": "cycler(color=['#2563eb', '#ea580c', '#64748b'])",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 9,
    # Text stays text, so that the browser's fonts draw any script.
    "svg.fonttype": "none",
    # Or a title with two dollar signs would be read as a formula.
    "text.parse_math": False,
}


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    rows: list[Row]
    note: str = ""
    charts: tuple[Chart, ...] = ()
    by: str | None = None
    """Show a table for each value in this column."""
    brief: bool = True
    """Whether it belongs in the terminal too."""
    finding: str = ""
    """A sentence for the report's verdict."""
    names: Mapping[str, str] = field(default_factory=dict)
    """What people are shown in place of a key that JSON keeps, such as a model's role."""

    def tables(self) -> Iterator[tuple[str, list[str], list[list[str]]]]:
        """Yield each table with its caption and header."""
        for caption, group in groupby(self.rows, lambda row: row.get(self.by or "", "")):
            rows = list(group)
            columns = [name for name in rows[0] if name != self.by]
            header = [" ".join(self.names.get(w, w) for w in name.split("_")) for name in columns]
            cells = [[self._cell(name, row[name]) for name in columns] for row in rows]
            yield self._cell(self.by, caption), header, cells

    def _cell(self, column: str | None, value: object) -> str:
        written = _written(value)
        return self.names.get(written, written) if column in NAMED_COLUMNS else written


def relation(difference: Figure) -> str:
    if difference.low > 0:
        return "better than"
    return "worse than" if difference.high < 0 else "not clearly apart from"


def verdict_of(sections: list[Section]) -> str:
    return " ".join(section.finding for section in sections if section.finding)


def _written(cell: object) -> str:
    if isinstance(cell, Figure):
        return cell.written()
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, dict | list):
        items = (
            [f"{name} {value}" for name, value in cell.items()] if isinstance(cell, dict) else cell
        )
        return ", ".join(map(str, items))
    return (
        "" if cell is None else f"{round(cell, 4) + 0:g}" if isinstance(cell, float) else str(cell)
    )


def bars(values: dict[str, float], colours: Any, title: str, label: str, axes: Any) -> None:
    axes.barh(range(len(values)), list(values.values()), color=colours)
    axes.set_yticks(range(len(values)), [name[:30] for name in values])
    axes.invert_yaxis()
    axes.set(title=title[:50], xlabel=label)


def write_page(path: Path, heading: str, sections: list[Section], verdict: str = "") -> None:
    """Write one HTML file, with no script and nothing to fetch."""
    import jinja2

    source = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    content = page.render(heading=heading, verdict=verdict, sections=sections, picture=_picture)
    try:
        path.write_text(content, encoding="utf-8", errors="replace")
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror}") from error


def _picture(chart: Chart, names: Mapping[str, str]) -> str:
    import warnings

    import matplotlib
    from matplotlib.figure import Figure as Canvas
    from matplotlib.ticker import AutoLocator

    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        canvas, svg = Canvas(figsize=(4.6, 3.1), layout="constrained"), io.BytesIO()
        chart(axes := canvas.subplots())
        if isinstance(axes.xaxis.get_major_locator(), AutoLocator):
            axes.locator_params("x", nbins=4)
        legend = axes.get_legend()
        for label in axes.xaxis.label, axes.yaxis.label, *(legend.get_texts() if legend else ()):
            label.set_text(names.get(label.get_text(), label.get_text()))
        canvas.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
