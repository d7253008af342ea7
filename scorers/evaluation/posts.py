"""Read posts with the scores that they went on to get, or headlines with their clicks."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from scorers.errors import DataError
from scorers.evaluation import popularity, tables
from scorers.evaluation.figures import Measure
from scorers.evaluation.tables import Names, Reading, converted, number
from scorers.files import Source
from scorers.times import epoch_seconds

NAMES: Names = {
    "title": ("headline",),
    "community": ("subreddit",),
    "created_at": ("created_utc",),
    "score": ("points", "label"),
    "stickied": (),
    "test_id": ("clickability_test_id",),
    "eyecatcher_id": (),
    "test_week": (),
    "impressions": (),
    "clicks": (),
}
PERIOD_SECONDS = 90 * 86_400
"""Scores drift as a community grows, so a post is ranked among those of its own period."""
FAULTY_UPWORTHY_WEEKS = 201325, 201402
"""The archive's randomisation did not work in these."""


def read(source: Source, reading: Reading) -> pd.DataFrame:
    found = tables.records(source, NAMES, ["title"], reading.fields)
    rows = tables.latest_sample(source, found, lambda _: 1, reading.most_rows)
    posts = pd.DataFrame(rows, columns=["row", "id", "size", "split", *NAMES], dtype=object)
    titled = posts.title.map(lambda title: isinstance(title, str) and bool(title.strip()))
    if not titled.any():
        raise DataError(f"{source.name} has no row with a title")
    tables.leave_out(source, posts.row[~titled].tolist(), "no title")
    posts = posts[titled & ~posts.stickied.map(tables.is_true)].reset_index(drop=True)
    posts["community"] = posts.community.fillna("").astype(str).str.casefold()
    posts = posts.assign(text=posts.title, source=source.name, document=posts.index)
    posts["presplit"] = posts.split.notna().any()
    if posts.impressions.notna().any():
        return _headline_tests(source, posts)

    posts["created_at"] = converted(source, posts, "created_at", epoch_seconds)
    if reading.labels:
        posts["score"] = tables.labels_of(posts.id, reading.labels, NAMES, "score")
    else:
        posts["score"] = converted(source, posts, "score", number)
    by = reading.split_by or ("time" if posts.created_at.notna().any() else "item")
    groups = posts.community if by == "time" else posts.text
    posts["split"] = tables.splits(source, posts, by, groups)
    posts["label"] = percentiles(posts, [posts.community, posts.split])
    return posts[[*tables.COLUMNS, "community", "created_at", "score"]]


def late_measures(outcomes: pd.DataFrame) -> Iterable[Measure]:
    times = outcomes.time.replace(0, np.nan)
    posts = pd.DataFrame(
        {"community": outcomes.group, "score": outcomes.value, "created_at": times}
    )
    return popularity.measures(posts.assign(label=percentiles(posts, [posts.community])))


def percentiles(posts: pd.DataFrame, groups: list[pd.Series]) -> pd.Series:
    peers = posts.score.groupby([*groups, posts.created_at.fillna(0) // PERIOD_SECONDS])
    return (peers.rank() - 0.5) / peers.transform("count")


def _headline_tests(source: Source, arms: pd.DataFrame) -> pd.DataFrame:
    """A row for each headline in each `contest`: one test's arms that showed the same picture."""
    for column in "impressions", "clicks", "test_week":
        arms[column] = converted(source, arms, column, number)
    arms = arms[~arms.test_week.between(*FAULTY_UPWORTHY_WEEKS)]
    arms["contest"] = arms.test_id.map(str) + " " + arms.eyecatcher_id.map(str)
    totals = arms.groupby(["contest", "text", "community"], as_index=False)[
        ["impressions", "clicks"]
    ]
    headlines = totals.sum().query("impressions > 0").reset_index(drop=True)
    return headlines.assign(
        label=headlines.clicks / headlines.impressions,
        document=headlines.index,
        source=source.name,
        split="test",
        presplit=True,
        created_at=np.nan,
        score=np.nan,
    )
