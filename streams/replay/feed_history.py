"""Read the posts and votes of a past period, in order of time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import orjson

from scorers.errors import DataError
from scorers.evaluation.datasets import leave_out
from scorers.events.event_files import read_events
from scorers.events.files import POSITION, DataSource
from scorers.events.inputs import Deletion, Post, Rejection, Totals, Vote
from scorers.events.parsing import Parser
from scorers.events.timestamps import epoch_seconds

BATCH_BYTES = 1_000_000


class Total(NamedTuple):
    at: float
    post: int
    score: int
    comments: int | None


@dataclass
class History:
    """A post counts as it first came, since its edits lie in its future."""

    posts: list[Post] = field(default_factory=list)
    born: list[float] = field(default_factory=list)
    removed: list[float] = field(default_factory=list)
    totals: list[Total] = field(default_factory=list)


def read_history(
    posts: DataSource,
    votes: DataSource | None,
    post_fields: Mapping[str, str],
    vote_fields: Mapping[str, str],
) -> History:
    first: dict[str, tuple[float, Post]] = {}
    removed: dict[str, float] = {}
    totals: list[tuple[float, str, int, int | None]] = []
    for event, time in _timed(posts, Parser(Post, post_fields), "created_at"):
        if isinstance(event, Deletion):
            removed[str(event.id)] = time
        elif isinstance(event, Totals):
            totals += (
                [(time, str(event.id), event.score, event.comments)]
                if event.score is not None
                else []
            )
        else:
            id_, born = str(event["id"]), min(time, epoch_seconds(event.get("created_at") or time))
            if id_ not in first or born < first[id_][0]:
                first[id_] = born, event
            if "score" in event:
                totals.append((time, id_, event["score"], event.get("comments")))
    for vote, time in _timed(votes, Parser(cast(Any, Vote), vote_fields), "at") if votes else ():
        if isinstance(vote, dict):
            totals.append(
                (
                    epoch_seconds(vote.get("at") or time),
                    str(vote["id"]),
                    vote["score"],
                    vote.get("comments"),
                )
            )
    if not first:
        raise DataError(f"{posts.name} has no post with a created_at")

    ids = sorted(first, key=lambda id_: first[id_][0])
    number = {id_: at for at, id_ in enumerate(ids)}
    known = (
        Total(at, number[id_], score, comments)
        for at, id_, score, comments in totals
        if id_ in number
    )
    return History(
        posts=[first[id_][1] for id_ in ids],
        born=[first[id_][0] for id_ in ids],
        removed=[removed.get(id_, float("inf")) for id_ in ids],
        totals=sorted(known, key=lambda total: total.at),
    )


def _timed(source: DataSource, parser: Parser[Any], field_name: str) -> Iterator[tuple[Any, float]]:
    """Yield each event with its Kafka timestamp or, from a file, with its own time."""
    left_out, row = defaultdict[str, list[int]](list), 0
    for values in read_events(
        source, "posts" if field_name == "created_at" else "votes", parser, BATCH_BYTES
    ):
        for value, event in zip(values, parser.parse_all(values), strict=True):
            row += 1
            if isinstance(event, Rejection):
                left_out[event.cause.partition(" at line")[0]].append(row)
            elif value.startswith(b'{"%b"' % POSITION.encode()):
                yield event, orjson.loads(value)[POSITION][2] / 1000
            elif (
                own := event.get(field_name)
                if isinstance(event, dict)
                else getattr(event, "at", None)
            ) is not None:
                yield event, epoch_seconds(own)
            else:
                left_out[f"no {field_name}"].append(row)
    for cause, rows in left_out.items():
        leave_out(source, rows, cause)
