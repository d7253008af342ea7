"""What a replay shows with labels. The measures are those of `feedscore evaluate`."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scorers import Kind
from scorers.errors import DataError
from scorers.evaluation import datasets
from scorers.evaluation.bootstrap import Comparison, Scores, compare
from scorers.evaluation.report import Row, Section
from scorers.events.files import DataSource
from scorers.kinds import KINDS
from scorers.reviews import metrics as spoilers
from streams.replay.drift import ROLES
from streams.replay.ledger import SCORED
from streams.replay.rescoring import Rescoring


@dataclass(frozen=True)
class Quality:
    labelled: int
    comparisons: list[Comparison]
    sections: list[Section]


def read_labels(kind: Kind, source: DataSource, fields: dict[str, str]) -> pd.Series:
    names, field = KINDS[kind].dataset.NAMES, KINDS[kind].dataset.LABEL
    return datasets.late_labels(
        source, names, field, {k: v for k, v in fields.items() if k == "id"}
    )


def measure(rescoring: Rescoring, entries: np.ndarray, labels: pd.Series | None) -> Quality:
    """With no `labels`, authors' marks label each sentence."""
    if labels is None:
        row, label, *scores = np.array(rescoring.sentences).reshape(-1, 4).T
        row = row.astype(np.int64)
    else:
        row, scores = np.arange(len(entries)), list(entries["scores"].T)
        label = labels.reindex(entries["id"]).to_numpy()
    kept = (entries["state"][row] == SCORED) & ~np.isnan(label)
    row, label = row[kept], label[kept]
    scored = [
        Scores(values[kept].astype(np.float64).round(4), scorer.threshold)
        for values, scorer in zip(scores, rescoring.scorers, strict=False)
    ]
    groups = pd.Categorical.from_codes(entries["group"][row], list(rescoring.ledger.groups))
    table = pd.DataFrame(
        {"value": label, "group": groups, "time": entries["time"][row], "record": row}
    )
    if not (comparisons := compare(KINDS[rescoring.kind].metrics.late_measures(table), *scored)):
        raise DataError(
            f"{len(table)} of the scored events have a label, and those are too few or all alike: "
            "check that the labels use the same ids"
        )
    sections = [_figures(comparisons)]
    if rescoring.scorers[0].hides:
        sections += _spoiler_sections(dict(zip(ROLES, scored, strict=False)), (label > 0) * 1.0)
    return Quality(len(np.unique(row)), comparisons, sections)


def _figures(comparisons: list[Comparison]) -> Section:
    rows = [
        {"measure": each.model.measure, "on": each.model.slice, "count": each.model.count}
        | {role: figure for role, figure in each if figure}
        for each in comparisons
    ]
    headline = [each for each in comparisons if each.model.measure == comparisons[0].model.measure]
    note = "With 95% intervals. A difference is paired: both models meet the same resamples."
    return Section("quality", "Quality", rows, note, (partial(_draw_intervals, headline),))


def _draw_intervals(comparisons: list[Comparison], axes: Any) -> None:
    for shift, role in enumerate(ROLES):
        if figures := [figure for each in comparisons if (figure := getattr(each, role))]:
            places = np.arange(len(figures)) + 0.2 * shift
            axes.hlines(places, [f.low for f in figures], [f.high for f in figures], f"C{shift}")
            axes.plot([figure.value for figure in figures], places, f"oC{shift}", label=role)
    axes.set_yticks(range(len(comparisons)), [each.model.slice[:30] for each in comparisons])
    axes.set(xlabel=comparisons[0].model.measure, ylim=(len(comparisons) - 0.3, -0.7))
    axes.legend()


def _spoiler_sections(scored: dict[str, Scores], labels: np.ndarray) -> list[Section]:
    def rows(table: Any) -> list[Row]:
        return [
            {"role": role} | row for role, scores in scored.items() for row in table(scores, labels)
        ]

    thresholds, curve = rows(spoilers.threshold_table), rows(spoilers.calibration_curve)
    trade_off = partial(_draw_lines, thresholds, "recall", "precision")
    reliability = partial(_draw_lines, curve, "probability", "frequency")
    note = "Each row is a tenth of the scores: their mean, and the share that are spoilers."
    return [
        Section("thresholds", "Thresholds", thresholds, "", (trade_off,), by="role"),
        Section("calibration", "Calibration", curve, note, (reliability,), by="role", brief=False),
    ]


def _draw_lines(rows: list[Row], x: str, y: str, axes: Any) -> None:
    for role, some in pd.DataFrame(rows).groupby("role", sort=False):
        axes.plot(some[x].astype(float), some[y].astype(float), "o-", label=role)
    if x == "probability":
        axes.axline((0, 0), slope=1, color="C2", linewidth=0.8)
    axes.set(xlabel=x, ylabel=y)
    axes.legend()
