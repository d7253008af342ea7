"""Hold the output topics and Redis to the input topic."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import orjson
from confluent_kafka import Message

import scorers
from load_tests.parity import TOLERANCE, comparable, distance
from model_store.store import BUNDLED
from scorers.posts.scorer import PostScorer
from scorers.scorer import LiveState, Scorer, ScorerOptions
from streams.kafka.learning_log import LearningLog
from streams.kafka.records import LocalRecord
from streams.settings import Settings


@dataclass(frozen=True)
class Audit:
    events: int
    lost: int
    wrong: int
    """Outputs that differ from the Python API's, or have no input, and undue rejections."""
    out_of_order: int
    stale_in_redis: int
    rejected: int
    duplicates: int

    @property
    def passed(self) -> bool:
        return not (self.lost or self.wrong or self.out_of_order or self.stale_in_redis)


def number(message: Message) -> int:
    return int(dict(message.headers())["number"])


def audit(
    inputs: list[Message],
    scored: list[Message],
    rejected: list[Message],
    entries: Callable[[list[bytes]], list[bytes | None]],
    kind: str,
    doomed: set[int],
    labels: list[Message],
) -> Audit:
    """`entries` gives what Redis holds for some ids. Exactly the `doomed` may be rejected.

    `labels` is the learning topic, from which a learnt score is computed anew.
    """
    learnt_scorer = cache(partial(_scorer_after, labels))
    sent = {number(message): message for message in inputs}
    times = Counter(map(number, scored + rejected))
    refused = set(map(number, rejected))
    latest = {sent[n].key(): sent[n] for n in sorted(sent)}
    stale = sum(
        _place(entry) != (None if number(last) in refused else _stored_place(last))
        for last, entry in zip(latest.values(), entries(list(latest)), strict=True)
    )
    return Audit(
        events=len(sent),
        lost=len(sent.keys() - times.keys()),
        wrong=sum(
            not _is_right(kind, sent.get(number(each)), each, learnt_scorer) for each in scored
        )
        + len(refused ^ doomed),
        out_of_order=_out_of_order(scored, sent),
        stale_in_redis=stale,
        rejected=len(refused),
        duplicates=times.total() - len(times),
    )


def _place(entry: bytes | None) -> tuple[int, int] | None:
    source = entry and orjson.loads(entry)["source"]
    return source and (source["partition"], source["offset"])


def _stored_place(sent: Message) -> tuple[int, int] | None:
    return None if "deleted" in orjson.loads(sent.value()) else (sent.partition(), sent.offset())


def _is_right(
    kind: str, sent: Message | None, output: Message, learnt_scorer: Callable[[int], Scorer]
) -> bool:
    if sent is None or output.key() != sent.key() or _place(output.value()) != _stored_place(sent):
        return False
    if output.value() is None:
        return True
    given, event = orjson.loads(sent.value()), comparable(orjson.loads(output.value()))
    if "learnt" in event:
        [expected] = learnt_scorer(event["learnt"]).score([given])
        return distance(event, comparable(expected)) <= TOLERANCE
    echoed = {name: given.pop(name) for name in ("id", "revision") if name in given}
    return distance(event, _expected(kind, orjson.dumps(given)) | echoed) <= TOLERANCE


def _out_of_order(scored: list[Message], sent: dict[int, Message]) -> int:
    """Outputs that first appear after a later one for their key, from the same partition."""
    seen, highest, late = set(), {}, 0
    for output in scored:
        if (n := number(output)) in sent and n not in seen:
            seen.add(n)
            key = output.key(), sent[n].partition()
            late += n < highest.get(key, n)
            highest[key] = max(n, highest.get(key, n))
    return late


@cache
def _expected(kind: str, content: bytes) -> dict:
    return comparable(_scorer(kind).score([orjson.loads(content) | {"id": 0}])[0])


@cache
def _scorer(kind: str):
    return scorers.load(kind, store=BUNDLED)


def _scorer_after(labels: list[Message], count: int) -> Scorer:
    log, values = LearningLog(Settings.read()), (m.value() for m in labels if not m.headers())
    log.apply([LocalRecord(0, each) for each in values if orjson.loads(each)["number"] <= count])
    live = LiveState(learnt=lambda: log.learnt)
    return PostScorer(_scorer("posts").model, ScorerOptions(live=live))
