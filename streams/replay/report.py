"""Put a replay's findings together, and judge its gate."""

import logging
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from scorers.evaluation.bootstrap import Comparison
from scorers.evaluation.report import Row, Section
from streams.replay import drift, quality
from streams.replay.ledger import SCORED, STATES
from streams.replay.rescoring import Rescoring

log = logging.getLogger("feedscore")

SHOWN_DISAGREEMENTS = 10
ONE_ROW = {"counts", "gate", "shift", "masks", "settings"}
"""Sections that JSON gives as an object and not as a list."""


@dataclass(frozen=True)
class Questions:
    labels: pd.Series | None = None
    marks: bool = False
    top: int = 100
    gate: str | None = None
    margin: float = 0.01


@dataclass(frozen=True)
class Report:
    heading: str
    sections: list[Section]
    passed: bool

    def as_json(self) -> dict[str, Any]:
        return {s.key: s.rows[0] if s.key in ONE_ROW else s.rows for s in self.sections}


def report(
    rescoring: Rescoring, asked: Questions, ranges: list[Row], notes: list[str], settings: Row
) -> Report:
    ledger, models = rescoring.ledger, len(rescoring.scorers)
    entries = ledger.settle()
    states = np.bincount(entries["state"], minlength=len(STATES)).tolist()
    counts = {"read": len(entries)} | dict(zip(STATES, states, strict=True))
    if not counts["votes"]:
        del counts["votes"]
    for scorer, overlap in zip(rescoring.scorers, rescoring.overlaps, strict=True):
        if overlap.share:
            name = scorer.model.manifest.reference
            notes = [
                *notes,
                f"{name} was trained on about {overlap.share:.0%} of this input, which flatters it",
            ]
            log.warning("%s", notes[-1])
    causes = [{"cause": cause, "records": count} for cause, count in ledger.causes.items()]
    sections = [
        Section("notes", "Notes", [{"note": note} for note in notes]),
        Section(
            "counts", "Records", [counts], "Superseded: scored, but its id has a later record."
        ),
        Section("rejections", "Rejections", causes),
        _models(rescoring),
    ]
    found = None
    if asked.marks or asked.labels is not None:
        found = quality.measure(rescoring, entries, asked.labels)
        sections += found.sections
        settings = settings | {"labelled_events": found.labelled}
    if states[SCORED]:
        scored = entries if states[SCORED] == len(entries) else entries[entries["state"] == SCORED]
        sections += drift.sections(scored, models, list(ledger.groups), asked.top)
        if models == 2 and rescoring.scorers[0].hides:
            sections.append(drift.masks(scored))
    if models == 2:
        largest = ledger.disagreements(entries, SHOWN_DISAGREEMENTS)
        sections.append(Section("disagreements", "Largest disagreements", largest))
    settings = settings | {"feedscore": version("feedscore")}
    sections += [Section("range", "Range", ranges), Section("settings", "Settings", [settings])]

    passed = True
    if asked.gate and found:
        verdict = _gate(asked, found.comparisons[0])
        passed = verdict["passed"]
        sections.insert(0, Section("gate", "Gate", [verdict]))
    names = " against ".join(each.model.manifest.reference for each in rescoring.scorers)
    return Report(f"Replay of {rescoring.kind}: {names}", sections, passed)


def _models(rescoring: Rescoring) -> Section:
    rows = [
        {"role": role, **scorer.identity, "device": scorer.device}
        | ({} if scorer.threshold is None else {"threshold": scorer.threshold})
        | {"events_per_second": round(len(rescoring.ledger) / seconds) if seconds else None}
        for role, scorer, seconds in zip(
            drift.ROLES, rescoring.scorers, rescoring.seconds, strict=False
        )
    ]
    return Section(
        "models", "Models", rows, "A version is a hash of the bundle. Speed is of scoring alone."
    )


def _gate(asked: Questions, headline: Comparison) -> Row:
    """The whole interval must clear the bar, so too little data fails."""
    assert headline.difference
    low = headline.difference.low
    return {
        "gate": asked.gate,
        "passed": low > 0 if asked.gate == "better" else low >= -asked.margin,
        "measure": headline.difference.measure,
        "difference": headline.difference,
        "bar": 0.0 if asked.gate == "better" else -asked.margin,
    }
