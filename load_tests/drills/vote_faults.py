"""The drills for votes and learning."""

import random
import signal
import time
from collections.abc import Callable

from load_tests.drills.audit import Audit
from load_tests.drills.rig import CONTENTS, IDS, Rig, get
from streams.local.processes import Child


def _stored_scores(rig: Rig) -> dict[str, int]:
    top = rig.redis.zrange(f"{rig.topic}:feed-top", 0, -1, withscores=True)
    return {id_.decode(): int(score) for id_, score in top}


def votes_through_kills_and_a_flush(rig: Rig) -> Audit:
    """Totals come repeated, out of order and before their posts. Each post must end at its last."""
    rig.client.create(rig.votes, 4)
    chance, rounds, first = random.Random(0), 20 if rig.full else 2, time.time() - 600
    settings = {"feed_size": IDS, "learning": False}
    for round_ in range(rounds):
        totals = [
            {"id": str(id_), "score": (id_ % 50 + 1) * step, "at": first + step}
            for id_ in range(IDS)
            for step in range(3 * round_ + 1, 3 * round_ + 4)
        ]
        rig.client.send(rig.votes, chance.sample(totals * 2, 2 * len(totals)))
        rig.send(0 if round_ else IDS)
        worker, ranked = rig.worker(**settings), f"{rig.topic}.ranked"
        rig.client.wait_for(round_ * IDS // 2 + 1, [ranked], worker.check)
        worker.stop(signal.SIGKILL if round_ % 2 == 0 else signal.SIGTERM)
    worker = rig.worker(**settings)
    live = [id_ for id_ in range(IDS) if id_ % 17]
    expected = {str(id_): (id_ % 50 + 1) * 3 * rounds for id_ in live}
    worker.wait_until(lambda: _stored_scores(rig) == expected)
    rig.redis.flushall()
    worker.wait_until(lambda: _stored_scores(rig) == expected)
    return rig.finish(worker)


def _labels(worker: Child) -> int:
    [line] = (
        each for each in get(worker, "/metrics").splitlines() if each.startswith("feedscore_labels")
    )
    return int(float(line.split()[1]))


def learning_through_a_kill(rig: Rig) -> Audit:
    """Two workers learn the same. When the one that labels is killed, the other goes on."""
    rig.client.create(rig.votes, 4)
    rig.learning = f"{rig.topic}.learning"
    # Short titles win, which the learner soon knows better than the bundle.
    scores = [1000 // len(post["title"]) for post in CONTENTS["posts"]]
    workers = [rig.worker(label_age_seconds=1) for _ in range(2)]
    labelled = 0
    for victim in workers:
        ids = range(rig.sent, rig.sent + IDS // 4)
        rig.send(len(ids))
        rig.client.send(
            rig.votes, [{"id": str(id_), "score": scores[id_ % len(scores)]} for id_ in ids]
        )
        labelled += sum(id_ % 17 > 0 for id_ in ids)
        for worker in workers[workers.index(victim) :]:
            worker.wait_until(lambda worker=worker, due=labelled: _labels(worker) == due)
        victim.stop(signal.SIGKILL)
    rig.redis.flushall()
    worker = rig.worker(label_age_seconds=1)
    assert _labels(worker) == labelled
    worker.wait_until(lambda: len(_stored_scores(rig)) == labelled)
    worker.wait_until(lambda: not rig.redis.zcount(f"{rig.topic}:maturing", "-inf", "+inf"))
    assert _labels(worker) == labelled, "the refill made it learn posts twice"
    rig.send(100)
    audit = rig.finish(worker)
    assert any(b'"learnt"' in (each.value() or b"") for each in rig.client.read_all(rig.scored))
    return audit


DRILLS: dict[str, Callable[[Rig], Audit]] = {
    drill.__name__: drill for drill in (votes_through_kills_and_a_flush, learning_through_a_kill)
}
