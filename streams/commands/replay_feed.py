"""`feedscore replay feed`."""

import gc
from contextlib import ExitStack
from pathlib import Path
from typing import cast

from scorers import Kind
from scorers.evaluation.report import Section, write_page
from scorers.events.files import DataSource
from scorers.posts.scorer import PostScorer
from streams.commands.output import write_json, write_sections
from streams.kafka.range_reader import TopicRange
from streams.replay import feed_report
from streams.replay.feed import FeedReplay
from streams.replay.feed_history import read_history
from streams.replay.sinks import open_output
from streams.settings import Settings


def feed_source(
    settings: Settings, given: str, kind: str, since: str | None, until: str | None
) -> DataSource:
    if not given.startswith("topic:"):
        return DataSource.of_file(Path(given))
    frozen = TopicRange.freeze(settings, given.removeprefix("topic:"), since, until)
    return frozen.as_source(settings.fields(kind))


def replay_feed(
    settings: Settings,
    model: str,
    posts: DataSource,
    votes: DataSource | None,
    top: int,
    pool_hours: float,
    output: Path | None,
    report: Path | None,
    as_json: bool,
) -> None:
    scorer = cast(PostScorer, settings.scorer(Kind.POSTS, model))
    history = read_history(posts, votes, settings.fields(Kind.POSTS), settings.fields("votes"))
    replay, ids = FeedReplay(history, scorer, settings), [post["id"] for post in history.posts]
    judge = feed_report.FeedJudge(replay, top, pool_hours)
    gc.freeze()
    with ExitStack() as stack:
        write = output and stack.enter_context(open_output(output))
        for feed in replay.feeds():
            judge.add(feed)
            if write:
                write(
                    [
                        {
                            "at": feed.at,
                            "community": feed.community,
                            "ids": [ids[n] for n in feed.posts.tolist()],
                        }
                    ]
                )
        if write:
            write(
                [
                    {"id": id_, "popularity": p}
                    for id_, p in zip(ids, replay.popularity.tolist(), strict=True)
                ]
            )

    ranking, counts = judge.section(), {"posts": len(ids), "totals": len(history.totals)}
    sections = [
        ranking,
        *feed_report.learning_sections(replay),
        Section("counts", "Records", [counts]),
    ]
    verdict = feed_report.verdict(ranking)
    if report:
        write_page(
            report, f"Replay of the feed: {scorer.model.manifest.reference}", sections, verdict
        )
    if as_json:
        found = {each.key: each.rows for each in sections}
        write_json({"verdict": verdict, "model": scorer.identity} | found | {"counts": counts})
    else:
        write_sections(sections, verdict)
