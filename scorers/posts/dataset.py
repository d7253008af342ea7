"""Read posts with the scores that they went on to get, or headlines with their clicks."""

import numpy as np
import pandas as pd
from scipy.special import expit

from scorers.errors import DataError
from scorers.evaluation import datasets
from scorers.evaluation.datasets import ReadOptions, converted, number
from scorers.events.fields import Names
from scorers.events.files import DataSource
from scorers.events.timestamps import epoch_seconds

LABEL = "score"
NAMES: Names = {
    "title": ("headline",),
    "community": ("subreddit",),
    "created_at": ("created_utc",),
    "score": ("points", "label"),
    "logit": (),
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


def read(source: DataSource, read_options: ReadOptions) -> pd.DataFrame:
    found = datasets.records(source, NAMES, ["title"], read_options.fields)
    rows = datasets.latest_sample(source, found, lambda _: 1, read_options.most_rows)
    posts = pd.DataFrame(rows, columns=["row", "id", "size", "split", *NAMES], dtype=object)
    titled = posts.title.map(lambda title: isinstance(title, str) and bool(title.strip()))
    if not titled.any():
        raise DataError(f"{source.name} has no row with a title")
    datasets.leave_out(source, posts.row[~titled].tolist(), "no title")
    posts = posts[titled & ~posts.stickied.map(datasets.is_true)].reset_index(drop=True)
    posts["community"] = posts.community.fillna("").astype(str).str.casefold()
    posts = posts.assign(text=posts.title, source=source.name, document=posts.index)
    posts["presplit"] = posts.split.notna().any()
    if posts.impressions.notna().any():
        return _headline_tests(source, posts)

    posts["created_at"] = converted(source, posts, "created_at", epoch_seconds)
    if read_options.labels:
        posts["score"] = datasets.labels_of(posts.id, read_options.labels, NAMES, "score")
    else:
        posts["score"] = converted(source, posts, "score", number)
    posts["teacher"] = expit(np.array(converted(source, posts, "logit", number), float))
    by = read_options.split_by or ("time" if posts.created_at.notna().any() else "item")
    groups = posts.community if by == "time" else posts.text
    posts["split"] = datasets.splits(source, posts, by, groups)
    posts["label"] = percentiles(posts, [posts.community, posts.split])
    return posts[[*datasets.COLUMNS, "community", "created_at", "score", "teacher"]]


def percentiles(posts: pd.DataFrame, groups: list[pd.Series]) -> pd.Series:
    peers = posts.score.groupby([*groups, posts.created_at.fillna(0) // PERIOD_SECONDS])
    return (peers.rank() - 0.5) / peers.transform("count")


def _headline_tests(source: DataSource, arms: pd.DataFrame) -> pd.DataFrame:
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
