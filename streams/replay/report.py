"""Put a replay's findings together, and judge its gate."""

import logging
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from scorers.evaluation.bootstrap import Comparison
from scorers.evaluation.report import Row, Section, relation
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
    verdict: str

    def as_json(self) -> dict[str, Any]:
        found = {s.key: s.rows[0] if s.key in ONE_ROW else s.rows for s in self.sections}
        return {"verdict": self.verdict} | found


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
    references = [each.model.manifest.reference for each in rescoring.scorers]
    short = [each.model.manifest.name for each in rescoring.scorers]
    names = short if len(set(short)) == len(short) else references
    by_role = dict(zip(drift.ROLES, names, strict=False))
    sections = [each if each.key == "models" else replace(each, names=by_role) for each in sections]
    sentences = [f"The gate {'passed' if passed else 'FAILED'}."] if asked.gate else []
    sentences.append(_finding(names, found.comparisons[0] if found else None, sections, counts))
    heading = f"Replay of {rescoring.kind}: {' against '.join(references)}"
    return Report(heading, sections, passed, " ".join(sentences))


def _finding(
    names: list[str], headline: Comparison | None, sections: list[Section], counts: Row
) -> str:
    if headline and (difference := headline.difference):
        return (
            f"{names[1]} is {relation(difference)} {names[0]}: "
            f"the difference in {difference.measure} is {difference.written()}."
        )
    if headline:
        return f"The {headline.model.measure} of {names[0]} is {headline.model.written()}."
    for [shift] in (section.rows for section in sections if section.key == "shift"):
        return (
            f"The scores of {names[1]} differ from those of {names[0]} by "
            f"{shift['mean_absolute_difference']:.3f} on average. "
            "Add --labels to see which is better."
        )
    return (
        f"{names[0]} scored {counts['scored']:,} of {counts['read']:,} records. "
        "Add --labels to see how well."
    )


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
