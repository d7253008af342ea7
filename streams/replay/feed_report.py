"""Judge a replayed feed, and the usual formulas, by the votes that their top posts then got."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from scorers.evaluation.bootstrap import Measure, Numbers, Scores, compare, mean_of
from scorers.evaluation.report import Row, Section, relation
from scorers.runtime.tokenizers.tokens import Ints
from streams.replay.feed import HOUR, Feed, FeedReplay

AHEAD = 2 * HOUR
DAY = 24 * HOUR
OURS = "feedscore"
PERIODS, MIN_PERIOD_POSTS, MAX_COMMUNITIES = 10, 30, 8
WHOLE, LAST_FIFTH = "all", "last fifth"


def formulas(born: Numbers, scores: Numbers, now: float) -> dict[str, Numbers]:
    return {
        "newest first": born,
        "top": scores,
        "Reddit's hot": np.sign(scores) * np.log10(np.maximum(np.abs(scores), 1)) + born / 45_000,
        "Hacker News' gravity": np.maximum(scores - 1, 0) ** 0.8 / ((now - born) / HOUR + 2) ** 1.8,
    }


class FeedJudge:
    """Only this looks into the future, to see what each post gained."""

    def __init__(self, replay: FeedReplay, top: int, pool_hours: float) -> None:
        self._replay, self._top, self._pool_seconds = replay, top, pool_hours * HOUR
        totals = pd.DataFrame(replay.history.totals, columns=["at", "post", "score", "comments"])
        posts, born = np.arange(len(replay.born)), replay.born
        self._followed_until = totals.groupby("post")["at"].max().reindex(posts).to_numpy(float)
        # Laid end to end on one axis, all posts' totals can be interpolated in one call.
        self._span = totals["at"].max() - born[0] + DAY if len(totals) else 1.0
        at_birth = pd.DataFrame({"at": born - 1, "post": posts, "score": 1})
        points = pd.concat([at_birth, totals[totals["at"] >= born[totals.post.to_numpy(int)]]])
        points = points.sort_values(["post", "at"], kind="stable")
        self._axis = self._place(points.post.to_numpy(int), points["at"].to_numpy(float))
        self._totals = points.score.to_numpy(float)
        self._rows: list[Row] = []

    def _place(self, posts: Ints, time: Any) -> Numbers:
        return posts * self._span + (time - self._replay.born[0])

    def add(self, feed: Feed) -> None:
        """Call this before the replay goes on, while it has that hour's totals."""
        born, now = self._replay.born, feed.at
        pool = feed.posts[
            (born[feed.posts] > now - self._pool_seconds)
            & (self._followed_until[feed.posts] >= now + AHEAD)
        ]
        if len(pool) < 2:
            return
        places = self._place(np.tile(pool, 2), np.repeat([now, now + AHEAD], len(pool)))
        before, after = np.interp(places, self._axis, self._totals).reshape(2, -1)
        gains = np.maximum(after - before, 0)
        discounts = 1 / np.log2(np.arange(min(self._top, len(pool))) + 2)
        if best := np.sort(gains)[::-1][: self._top] @ discounts:
            rankings = formulas(born[pool], np.nan_to_num(self._replay.scores[pool], nan=1), now)
            orders = {OURS: np.arange(len(pool))} | {
                n: np.lexsort((-born[pool], -s)) for n, s in rankings.items()
            }
            found = {
                name: gains[order[: self._top]] @ discounts / best for name, order in orders.items()
            }
            self._rows.append({"at": now} | found)

    def section(self) -> Section:
        hours, rows = pd.DataFrame(self._rows), []
        for period, some in _periods(hours, self._replay, "at"):
            # One day's hours share their posts, so whole days are resampled.
            measure = Measure(
                "NDCG", period, pd.factorize(some["at"] // DAY)[0], lambda s: mean_of(s.values)
            )
            for name in some.columns[1:]:
                [found] = compare(
                    [measure], Scores(some[name].to_numpy()), Scores(some[OURS].to_numpy())
                )
                lead = None if name == OURS else found.difference
                rows.append(
                    {
                        "period": period,
                        "ranking": name,
                        "ndcg": found.model,
                        "feedscore_leads_by": lead,
                    }
                )
        note = (
            f"NDCG of the top {self._top}, among posts under {self._pool_seconds / HOUR:g} hours "
            "old, at each hour. A post's gain is its votes in the next two hours. The site's own "
            "ranking caused some of those votes, which favours a formula like it."
        )
        return Section("ndcg", "Ranking", rows, note, by="period")


def _periods(
    table: pd.DataFrame, replay: FeedReplay, time: str
) -> Iterator[tuple[str, pd.DataFrame]]:
    """The last fifth starts where four fifths of the posts have come."""
    for period, start in (WHOLE, 0), (LAST_FIFTH, np.quantile(replay.born, 0.8)):
        if len(table) and len(some := table[table[time] >= start]):
            yield period, some


def learning_sections(replay: FeedReplay) -> list[Section]:
    posts = pd.DataFrame(
        {
            "born": replay.born,
            "label": replay.labels,
            "bundled": replay.bundled,
            "served": replay.popularity,
        }
    )
    posts["community"] = [post["community"] for post in replay.history.posts]
    posts = posts[posts.label.notna()]
    at_birth, curve = [], []
    for name in posts.community.value_counts().index[:MAX_COMMUNITIES]:
        own = posts[posts.community == name]
        at_birth += [
            {"community": name, "period": period} | _spearman(some)
            for period, some in _periods(own, replay, "born")
        ]
        count = min(PERIODS, len(own) // MIN_PERIOD_POSTS)
        # Early periods are short, since most is learnt then.
        ends = (
            (len(own) * (np.arange(1, count + 1) / count) ** 2).astype(int).tolist()
            if count
            else []
        )
        for start, end in zip([0, *ends], ends, strict=False):
            if end - start >= MIN_PERIOD_POSTS:
                date = datetime.fromtimestamp(own.born.iloc[end - 1], UTC).strftime("%Y-%m-%d")
                curve.append(
                    {"community": name, "until": date, "posts_so_far": end}
                    | _spearman(own[start:end])
                )
    note = "Spearman's correlation of a post's score at its birth with its label."
    return [
        Section("at_birth", "Score at birth", at_birth, note),
        Section(
            "learning_curve",
            "Learning curve",
            curve,
            "Dashed lines are the bundle alone.",
            (partial(_draw, curve),),
            "community",
            False,
        ),
    ]


def _spearman(posts: pd.DataFrame) -> Row:
    def of(column: str) -> float | None:
        varies = min(posts[column].nunique(), posts.label.nunique()) > 1
        return round(float(spearmanr(posts[column], posts.label).statistic), 4) if varies else None

    return {"posts": len(posts), "bundled": of("bundled"), "served": of("served")}


def _draw(curve: list[Row], axes: Any) -> None:
    from matplotlib import colormaps

    for number, (name, own) in enumerate(pd.DataFrame(curve).groupby("community", sort=False)):
        colour = colormaps["tab10"](number)
        axes.plot(own.posts_so_far, own.served.astype(float), "o-", color=colour, label=name[:20])
        axes.plot(own.posts_so_far, own.bundled.astype(float), "--", color=colour)
    axes.set(xlabel="posts so far", ylabel="Spearman at birth")
    axes.legend()


def verdict(ranking: Section) -> str:
    """Compare with the best formula, in the last period."""
    rows = [
        row
        for row in ranking.rows
        if row["period"] == ranking.rows[-1]["period"] and row["ranking"] != OURS
    ]
    if not rows:
        return "No posts were followed for long enough to judge the feed."
    best = max(rows, key=lambda row: row["ndcg"].value)
    lead = best["feedscore_leads_by"]
    return (
        f"feedscore's feed is {relation(lead)} the best formula, {best['ranking']}: "
        f"the difference in NDCG is {lead.written()}."
    )
