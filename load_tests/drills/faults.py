"""The drills. Each harms a rig, checks what is particular to that fault, and returns the audit."""

import random
import signal
import time
from collections.abc import Callable

import psutil
from confluent_kafka.admin import NewPartitions

from load_tests.drills import redis_faults, vote_faults
from load_tests.drills.audit import Audit
from load_tests.drills.faulty_worker import POISON
from load_tests.drills.rig import EVERY_DELETE, IDS, Rig, get
from streams.local.processes import Child

MAX_MEGABYTES = 600
COMMIT_SECONDS = 2.5
"""Long enough for a worker to commit whatever it would."""


def _busy_worker(rig: Rig, **settings: object) -> tuple[float, Child]:
    """When it was started, and a worker in a backlog that outlasts the fault."""
    rig.send(60_000 if rig.full else 20_000)
    return time.monotonic(), rig.worker(None if rig.full else "dawdles", **settings)


def sigkill(rig: Rig) -> Audit:
    chance, resumed = random.Random(0), []
    for _ in range(20 if rig.full else 2):
        started, worker = _busy_worker(rig)
        rig.wait_for_output(worker)
        resumed.append(time.monotonic() - started)
        time.sleep(chance.uniform(0, 1.5 if rig.full else 0.3))
        worker.stop(signal.SIGKILL)
        assert rig.lag() > 0, "the kill came too late to mean anything"
    rig.figures["slowest_resume_seconds"] = round(max(resumed), 1)
    return rig.finish(rig.worker())


def sigkill_on_first_record(rig: Rig, fault: str = "stalls") -> Audit:
    rig.send(100)
    rig.finish(rig.worker())
    rig.send(100)
    worker = rig.worker(fault)
    worker.wait_for_log("stalled")
    time.sleep(COMMIT_SECONDS)
    worker.stop(signal.SIGKILL)
    return rig.finish(rig.worker())


def sigterm(rig: Rig) -> Audit:
    for _ in range(5 if rig.full else 1):
        rig.wait_for_output(worker := _busy_worker(rig)[1])
        assert worker.stop() == 0
        assert rig.lag() > 0, "the signal came too late to mean anything"
    found = rig.finish(rig.worker())
    assert found.duplicates == 0
    return found


def workers_come_and_go(rig: Rig) -> Audit:
    with rig.flowing():
        *leaving, staying = [rig.worker() for _ in range(3)]
        for worker in leaving:
            rig.wait_for_output(staying, 20_000 if rig.full else 1000)
            assert worker.stop() == 0
    found = rig.finish(staying)
    assert found.duplicates == 0
    return found


def former_owner_wakes(rig: Rig) -> Audit:
    """It is frozen with old records in hand, and publishes them after their ids have moved on."""
    rig.send(5 * IDS)
    frozen = rig.worker("freezes_before_publishing")
    frozen.wait_for_log("freezing")
    successor = rig.worker()
    successor.wait_until(lambda: rig.lag() == 0)
    before = rig.outputs()
    frozen.process.send_signal(signal.SIGCONT)
    frozen.wait_until(lambda: rig.outputs() > before)
    assert frozen.stop() == 0
    return rig.finish(successor)


def spare_takes_over(rig: Rig) -> Audit:
    """Two workers share one partition, and the spare has nothing to fetch for a long time."""
    workers = [rig.worker(None if rig.full else "must_poll_often") for _ in range(2)]
    rig.send(100)
    workers[0].wait_until(lambda: rig.lag() == 0)
    time.sleep(310 if rig.full else 5)
    rig.send(100)
    workers[0].wait_until(lambda: rig.lag() == 0)
    spare, active = sorted(workers, key=_scored_by)
    assert active.stop() == 0
    rig.send(100)
    return rig.finish(spare)


def broker_hung(rig: Rig) -> Audit:
    """The worker is idle, so no failing batch shows it."""
    [broker], worker = rig.services.brokers, rig.worker()
    broker.child.process.send_signal(signal.SIGSTOP)
    try:
        worker.wait_until(lambda: "waiting_for_kafka" in get(worker, "/readyz"))
        assert get(worker, "/readyz").startswith("503")
    finally:
        broker.child.process.send_signal(signal.SIGCONT)
    rig.send(100)
    worker.wait_until(lambda: "idle" in get(worker, "/readyz"))
    return rig.finish(worker)


def broker_away(rig: Rig) -> Audit:
    [broker], worker = rig.services.brokers, rig.worker()
    with rig.flowing(500):
        rig.wait_for_output(worker)
        broker.stop()
        time.sleep(60 if rig.full else 1)
        broker.start_again()
    return rig.finish(worker)


def sigterm_while_broker_away(rig: Rig) -> Audit:
    deadline = 25 if rig.full else 2
    [broker], (_, worker) = rig.services.brokers, _busy_worker(rig, drain_seconds=deadline)
    rig.wait_for_output(worker)
    broker.stop()
    started, status = time.monotonic(), worker.stop()
    rig.figures["exit_seconds"] = round(seconds := time.monotonic() - started, 1)
    broker.start_again()
    assert status == 1
    assert seconds < deadline + 4
    return rig.finish(rig.worker())


def leader_killed(rig: Rig) -> Audit:
    """On three brokers."""
    worker = rig.worker()
    with rig.flowing(500):
        for partition in range(3 if rig.full else 1):
            rig.wait_for_output(worker, 500)
            partitions = rig.client.admin.list_topics(rig.scored).topics[rig.scored].partitions
            (leader := rig.services.brokers[partitions[partition].leader - 1]).stop()
            sent = rig.sent
            worker.wait_until(lambda sent=sent: _scored_by(worker) > sent + 500)
            if rig.full:
                leader.start_again()
                time.sleep(10)
    return rig.finish(worker)


def _scored_by(worker: Child) -> float:
    lines = get(worker, "/metrics").splitlines()
    return sum(float(each.split()[1]) for each in lines if each.startswith("feedscore_events_t"))


def failed_produce(rig: Rig) -> Audit:
    worker = rig.worker()
    rig.client.configure(rig.scored, "max.message.bytes", 100)
    time.sleep(0.5)
    rig.send(100)
    assert worker.process.wait(60) == 1
    assert "MessageSizeTooLarge" in worker.log.read_text()
    assert rig.lag() == 100
    rig.client.configure(rig.scored, "max.message.bytes", 20_000)
    return rig.finish(rig.worker())


def scorer_raises_on_one(rig: Rig) -> Audit:
    rig.produce(IDS + EVERY_DELETE + 1)
    rig.doomed.add(rig.sent)
    rig.produce(1, title=POISON)
    rig.send(IDS // 2)
    found = rig.finish(rig.worker("raises_on_poison"))
    assert found.rejected == 1
    return found


def device_lost(rig: Rig) -> Audit:
    worker = rig.worker("loses_its_device")
    rig.send(1000)
    assert worker.process.wait(60) == 1
    assert rig.client.count(rig.rejected) == 0
    assert rig.lag() >= 1000 - rig.outputs() > 900
    return rig.finish(rig.worker())


def compaction_and_transactions(rig: Rig) -> Audit:
    """Offsets have gaps, and each partition ends in an aborted transaction."""
    for name, value in {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0.01}.items():
        rig.client.configure(rig.topic, name, value)
    rig.client.configure(rig.topic, "segment.ms", 100)
    while len(rig.client.read_all(rig.topic)) == rig.sent:
        rig.send(IDS)
        time.sleep(0.5)
    rig.client.configure(rig.topic, "min.compaction.lag.ms", 10**9)
    time.sleep(2)
    producer = rig.client.producer(**{"transactional.id": rig.topic})
    producer.init_transactions()
    for end in [producer.commit_transaction, producer.abort_transaction] * 2:
        producer.begin_transaction()
        rig.produce(100, producer)
        producer.flush()
        end()
    return rig.finish(rig.worker())


def partitions_added(rig: Rig) -> Audit:
    """Ids move to other partitions with no revisions, and Redis is then refilled from them all."""
    worker = rig.worker()
    rig.send(2 * IDS)
    rig.client.admin.create_partitions([NewPartitions(rig.topic, 7)])[rig.topic].result()
    producer = rig.client.producer()
    worker.wait_until(
        lambda: len(producer.list_topics(rig.topic).topics[rig.topic].partitions) == 7
    )
    rig.produce(IDS, producer)
    producer.flush()
    worker.wait_until(lambda: rig.lag() == 0)
    rig.redis.flushall()
    return rig.finish(worker)


def backlog(rig: Rig) -> Audit:
    for _ in range(10 if rig.full else 1):
        rig.send(100_000)
    _watch_memory(rig, worker := rig.worker_of_every_kind(), lambda: rig.lag() == 0)
    return rig.finish(worker)


def soak(rig: Rig) -> Audit:
    worker = rig.worker_of_every_kind()
    end = time.monotonic() + (1200 if rig.full else 2)
    with rig.flowing(1000):
        _watch_memory(rig, worker, lambda: time.monotonic() > end)
    return rig.finish(worker)


def _watch_memory(rig: Rig, worker: Child, done: Callable[[], bool]) -> None:
    process, megabytes = psutil.Process(worker.process.pid), []
    while len(megabytes) < 4 or not done():
        worker.check()
        megabytes.append(process.memory_info().rss // 10**6)
        time.sleep(0.2)
    quarter = len(megabytes) // 4
    peaks = [max(megabytes[n * quarter : (n + 1) * quarter + 3]) for n in range(4)]
    rig.figures["peak_megabytes_by_quarter"] = peaks
    assert max(peaks) < MAX_MEGABYTES
    # A quick run ends while the first batches are still claiming their memory.
    assert peaks[3] < (1.1 if rig.full else 1.5) * peaks[1]


DRILLS: dict[str, Callable[[Rig], Audit]] = {
    **{
        drill.__name__: drill
        for drill in [
            sigkill,
            sigkill_on_first_record,
            sigterm,
            workers_come_and_go,
            former_owner_wakes,
            spare_takes_over,
            broker_hung,
            broker_away,
            sigterm_while_broker_away,
            leader_killed,
            failed_produce,
            scorer_raises_on_one,
            device_lost,
            compaction_and_transactions,
            partitions_added,
            backlog,
            soak,
        ]
    },
    **redis_faults.DRILLS,
    **vote_faults.DRILLS,
}
ON_REVIEWS = ["sigkill_on_first_record", "former_owner_wakes", "redis_flushed"]
"""These also run on reviews, which have a cache, a second backlog and the corrections' topic."""
CASES = {name: (name, "posts") for name in DRILLS} | {
    f"{name}_on_reviews": (name, "reviews") for name in ON_REVIEWS
}
PARTITIONS = {"spare_takes_over": 1}
OWN_SERVICES: dict[str, dict] = {
    "leader_killed": {"nodes": 3},
    "sentinel_failover": {"redis_mode": "sentinel"},
    "cluster_master_killed": {"redis_mode": "cluster"},
    "slot_migration": {"redis_mode": "cluster"},
}
