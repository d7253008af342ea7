"""Read posts with the scores that they went on to get, or headlines with their clicks."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

from scorers.errors import DataError
from scorers.evaluation import datasets
from scorers.evaluation.datasets import RawRow, ReadOptions, converted, number
from scorers.evaluation.overlap import fingerprint
from scorers.events.fields import FILE_NAMES, Names
from scorers.events.files import DataSource
from scorers.events.timestamps import epoch_seconds

LABEL = "score"
NAMES: Names = {
    **FILE_NAMES["posts"],
    "created_at": (),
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
    totals: dict[str, object] = {}
    rows = datasets.latest_sample(
        source, _without_votes(found, totals), lambda _: 1, read_options.most_rows
    )
    for row in rows if totals else ():
        row["score"] = totals.get(str(row.get("id")), row.get("score"))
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
        posts["score"] = _scores_at_age(posts, read_options.labels, read_options.label_age)
    else:
        posts["score"] = converted(source, posts, "score", number)
    posts["teacher"] = expit(np.array(converted(source, posts, "logit", number), float))
    by = read_options.split_by or ("time" if posts.created_at.notna().any() else "item")
    groups = posts.community if by == "time" else posts.text
    posts["split"] = datasets.splits(source, posts, by, groups)
    posts["label"] = percentiles(posts, [posts.community, posts.split])
    return posts[[*datasets.COLUMNS, "community", "created_at", "score", "teacher"]].assign(
        fingerprint=posts.title.map(fingerprint)
    )


def _without_votes(rows: Iterable[RawRow], totals: dict[str, object]) -> Iterator[RawRow]:
    """A row with a score and no title updates `totals`, and is no edit."""
    for row in rows:
        if (
            "title" not in row
            and {"id", "score"} <= row.keys()
            and not datasets.is_true(row.get("deleted"))
        ):
            totals[str(row["id"])] = row["score"]
        else:
            if "score" in row:
                totals.pop(str(row.get("id")), None)
            yield row


def _scores_at_age(posts: pd.DataFrame, votes: DataSource, age: float) -> list[float]:
    """Take each post's total at one age, since popular posts tend to be watched for longer.

    Totals with no `at`, and posts with no `created_at`, give the last total.
    """
    deadlines = dict(zip(posts.id.map(str), posts.created_at + age, strict=True))
    best: dict[str, tuple[tuple[bool, float], float]] = {}
    for vote in datasets.records(votes, {"score": NAMES["score"], "at": ()}, ["id", "score"], {}):
        if (id_ := str(vote.get("id"))) in deadlines and vote.get("score", "") != "":
            at = datasets.cell(votes, vote, "at", epoch_seconds) if "at" in vote else vote["row"]
            # The last total before the deadline counts, or else the first one after it.
            fitness = (False, -at) if "at" in vote and at > deadlines[id_] else (True, at)
            if id_ not in best or fitness >= best[id_][0]:
                best[id_] = fitness, datasets.cell(votes, vote, "score", number)
    if not best:
        raise DataError(f"{votes.name} has no row with both a score and one of the posts' ids")
    return [best[id_][1] if id_ in best else np.nan for id_ in posts.id.map(str)]


def percentiles(posts: pd.DataFrame, groups: list[pd.Series]) -> pd.Series:
    peers = posts.score.groupby([*groups, posts.created_at.fillna(0) // PERIOD_SECONDS])
    return (peers.rank() - 0.5) / peers.transform("count")


def _headline_tests(source: DataSource, arms: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each headline in each `contest`: one test's arms that showed the same
    picture.
    """
    for column in "impressions", "clicks", "test_week":
        arms[column] = converted(source, arms, column, number)
    arms = arms[~arms.test_week.between(*FAULTY_UPWORTHY_WEEKS)]
    arms["contest"] = arms.test_id.map(str) + " " + arms.eyecatcher_id.map(str)
    grouped = arms.groupby(["contest", "text", "community"], as_index=False)
    headlines = (
        grouped[["impressions", "clicks"]].sum().query("impressions > 0").reset_index(drop=True)
    )
    return headlines.assign(
        label=headlines.clicks / headlines.impressions,
        document=headlines.index,
        source=source.name,
        split="test",
        presplit=True,
        created_at=np.nan,
        score=np.nan,
    )
