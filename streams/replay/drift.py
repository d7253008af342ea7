"""What a replay shows with no labels: how scores are spread and drift, and how models differ."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from scorers.evaluation.bootstrap import Numbers
from scorers.evaluation.report import Row, Section

ROLES = ["model", "against"]
PERIODS = 10
MAX_GROUPS = 20


def sections(scored: np.ndarray, models: int, groups: list[str], top: int) -> Iterator[Section]:
    """`scored` holds the ledger's entries that are the latest for their id."""
    scores = dict(zip(ROLES[:models], scored["scores"].T, strict=False))
    yield _spread(scores)
    if models == 2:
        yield _shift(scored)
        yield _by_group(scored, groups, top)
    yield _drift(scores, scored["time"])


def _spread(scores: dict[str, Any]) -> Section:
    rows = [
        {"role": role, "mean": _mean(values)}
        | {f"p{p}": round(float(np.percentile(values, p)), 4) for p in (1, 10, 50, 90, 99)}
        for role, values in scores.items()
    ]

    def chart(axes: Any) -> None:
        edges = np.linspace(
            min(map(np.min, scores.values())), max(map(np.max, scores.values())) + 1e-3, 41
        )
        for role, values in scores.items():
            axes.stairs(np.histogram(values, edges)[0], edges, label=role, linewidth=1.5)
        axes.set(xlabel="score", ylabel="events")
        axes.legend()

    return Section("scores", "Scores", rows, charts=(chart,))


def _shift(scored: np.ndarray) -> Section:
    first, second = scored["scores"].T
    row: Row = {
        "mean_difference": _mean(second - first),
        "mean_absolute_difference": _mean(np.abs(second - first)),
        "largest_difference": round(float(np.abs(second - first).max()), 4),
        "stability_index": stability_index(first, second),
        "rank_correlation": rank_correlation(first, second),
    }

    def chart(axes: Any) -> None:
        step = -(-len(first) // 100_000)
        axes.hexbin(
            first[::step],
            second[::step],
            gridsize=40,
            bins="log",
            cmap="Blues",
            mincnt=1,
            rasterized=True,
        )
        axes.axline((0, 0), slope=1, color="C2", linewidth=0.8)
        axes.set(xlabel="model", ylabel="against")

    note = "The second model less the first. A stability index (PSI) above 0.25 is a large shift."
    return Section("shift", "Shift", [row], note, (chart,))


def masks(scored: np.ndarray) -> Section:
    gained, lost = scored["masks"].T
    row = {
        "sentences_gained": int(gained.sum()),
        "sentences_lost": int(lost.sum()),
        "reviews_that_gain": int((gained > 0).sum()),
        "reviews_that_lose": int((lost > 0).sum()),
    }
    return Section(
        "masks", "Masks", [row], "What the second model hides, or shows, and the first does not."
    )


def _by_group(scored: np.ndarray, names: list[str], top: int) -> Section:
    sizes, rows = np.bincount(scored["group"]), []
    for group in np.argsort(-sizes, kind="stable")[:MAX_GROUPS]:
        if sizes[group]:
            first, second = scored["scores"][scored["group"] == group].T
            k = min(top, max(len(first) // 10, 1))
            best = [np.argsort(-each, kind="stable")[:k] for each in (first, second)]
            rows.append(
                {
                    "group": names[group],
                    "events": len(first),
                    "mean_difference": _mean(second - first),
                    "rank_correlation": rank_correlation(first, second),
                    "k": k,
                    "top_k_overlap": round(len(np.intersect1d(best[0], best[1])) / k, 4),
                }
            )
    note = f"The {MAX_GROUPS} largest. k is --top, or a tenth of the group if that is fewer."
    return Section("groups", "By community or item", rows, note)


def _drift(scores: dict[str, Any], times: Numbers) -> Section:
    periods = np.array_split(np.argsort(times, kind="stable"), min(PERIODS, len(times)))
    rows = []
    for number, rows_in in enumerate(periods, 1):
        row: Row = {"period": number, "from": _date(times[rows_in[0]]), "events": len(rows_in)}
        for role, values in scores.items():
            row[f"{role}_mean"] = _mean(values[rows_in])
            row[f"{role}_stability_index"] = stability_index(values[periods[0]], values[rows_in])
        rows.append(row)
    order = "in order of time" if times.any() else "in the order read, since they have no time"
    note = f"Equal shares of the events, {order}. Each index compares with the first period."
    return Section("drift", "Drift", rows, note, (partial(_draw_drift, rows, list(scores)),))


def _draw_drift(rows: list[Row], roles: list[str], axes: Any) -> None:
    for role in roles:
        axes.plot(
            [row["period"] for row in rows], [row[f"{role}_mean"] for row in rows], "o-", label=role
        )
    axes.set(xlabel="period", ylabel="mean score")
    axes.legend()


def _date(seconds: float) -> str | None:
    try:
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M") if seconds else None
    except (ValueError, OverflowError):
        return None


def _mean(values: Numbers) -> float:
    return round(float(values.mean(dtype=np.float64)), 4)


def stability_index(before: Numbers, after: Numbers) -> float:
    """Return the PSI over the deciles of `before`."""
    edges = np.unique(np.quantile(before, np.arange(1, 10) / 10))
    one, other = (
        (np.bincount(np.searchsorted(edges, each), minlength=len(edges) + 1) + 0.5) / len(each)
        for each in (before, after)
    )
    return round(float(((other - one) * np.log(other / one)).sum()), 4)


def rank_correlation(first: Numbers, second: Numbers) -> float | None:
    """Return Spearman's correlation, or `None` if either side is constant."""
    if np.array_equal(first, second):
        return 1.0
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return None
    return round(float(spearmanr(first, second).statistic), 4)
