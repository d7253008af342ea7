"""Worker CPU for each event: user and system time of all its threads and processes.

All contenders stay up, each on topics of its own, and take short turns. A machine's speed changes
from second to second, and each round then gives a ratio of neighbours in time.
"""

import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import islice

import orjson
import psutil

from load_tests import corpus
from load_tests.field import Contender, Runner, running
from scorers.progress import tracked
from streams.local.services import Services

WARM_UP_SHARE = 0.2
SCORE_FIELDS = {"posts": "popularity", "reviews": "spoiler", "books": "success"}
AGREEMENT = {"posts": (0.005, 0.999, 0), "reviews": (0.02, 0.9, 0.14)}
"""A distance, the share of scores within it, and the score below which all count as equal.

It sets 8-bit arithmetic against fp32. Low scores of reviews are the gate's, which peers lack.
"""


@dataclass
class Costs:
    cpu_microseconds: list[float] = field(default_factory=list)
    per_second: list[float] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)


def measure(
    services: Services,
    kind: str,
    turns: dict[Contender, int],
    events: list[corpus.Event],
    rounds: int,
) -> dict[str, Costs]:
    """`turns` has each one's events in a turn. None meets an event twice."""
    found = {who.name: Costs() for who in turns}
    with ExitStack() as stack:
        runners = {
            who: stack.enter_context(running(services, who, kind, threads=1)) for who in turns
        }
        sent = {who: [] for who in turns}
        for number, who in tracked([(n, who) for n in range(rounds + 1) for who in turns], kind):
            size = turns[who] if number else max(int(turns[who] * WARM_UP_SHARE), 1)
            some = list(islice(events, len(sent[who]), len(sent[who]) + size))
            if len(some) < size:
                raise RuntimeError(f"{len(events)} distinct {kind} are too few for these rounds")
            cpu, seconds = turn(runners[who], kind, some)
            sent[who] += some
            if number:
                found[who.name].cpu_microseconds.append(cpu / size * 1e6)
                found[who.name].per_second.append(size / seconds)
        for who, runner in runners.items():
            found[who.name].scores = _scores(runner, kind, sent[who], who.name)
    return found


def turn(runner: Runner, kind: str, events: list[corpus.Event]) -> tuple[float, float]:
    """The CPU and the wall time of a backlog, which is sent while the worker is frozen."""
    parent, output = psutil.Process(runner.worker.process.pid), runner.scored(kind)
    family, total = [parent, *parent.children(recursive=True)], runner.client.count(output)
    with frozen(family):
        runner.client.send(runner.topic(kind), events)
        cpu, started = cpu_seconds(family), time.monotonic()
    runner.client.wait_for(total + len(events), [output], runner.worker.check)
    return cpu_seconds(family) - cpu, time.monotonic() - started


def cpu_seconds(family: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in family)


@contextmanager
def frozen(family: list[psutil.Process]) -> Iterator[None]:
    for process in family:
        process.suspend()
    yield
    for process in family:
        process.resume()


def _scores(runner: Runner, kind: str, sent: list[corpus.Event], name: str) -> dict[str, float]:
    outputs = (orjson.loads(each.value()) for each in runner.client.read_all(runner.scored(kind)))
    scores = [(str(each["id"]), each.get(SCORE_FIELDS[kind])) for each in outputs]
    if len(scores) != len(sent) or dict(scores).keys() != {str(each["id"]) for each in sent}:
        raise RuntimeError(f"{name} did not give one output for each event")
    return {id_: score for id_, score in scores if score is not None}


def agreement(kind: str, ours: Costs, theirs: Costs, name: str) -> float:
    distance, least, low = AGREEMENT[kind]
    share = statistics.mean(
        abs(max(ours.scores[id_], low) - max(theirs.scores[id_], low)) <= distance
        for id_ in ours.scores.keys() & theirs.scores.keys()
    )
    if share < least:
        raise RuntimeError(f"{name} and feedscore agree on only {share:.2%} of the {kind}")
    return round(share, 4)


def ratio(slower: Costs, faster: Costs) -> float:
    pairs = zip(slower.cpu_microseconds, faster.cpu_microseconds, strict=True)
    return round(statistics.median(a / b for a, b in pairs), 2)
