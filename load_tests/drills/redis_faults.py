"""The drills that harm Redis."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from redis.crc import key_slot

from load_tests.drills.audit import Audit
from load_tests.drills.rig import IDS, Rig, get
from streams.local.processes import LOOPBACK


def without_redis(outage: Callable[[Rig], AbstractContextManager[None]], rig: Rig) -> Audit:
    worker = rig.worker()
    rig.send(2 * IDS)
    worker.wait_until(lambda: rig.lag() == 0)
    with outage(rig):
        with rig.flowing():
            worker.wait_until(lambda: "redis_unavailable" in get(worker, "/readyz"))
            time.sleep(20 if rig.full else 1)
            assert 'feedscore_redis_up{kind="posts"} 0.0' in get(worker, "/metrics")
            assert get(worker, "/readyz").startswith("503")
        worker.wait_until(lambda: rig.lag() == 0)
    worker.wait_until(lambda: "idle" in get(worker, "/readyz"))
    return rig.finish(worker)


@contextmanager
def _down(rig: Rig) -> Iterator[None]:
    """It comes back with a snapshot that holds stale revisions, and items since deleted."""
    rig.redis.save()
    rig.services.redis_server.stop()
    try:
        yield
    finally:
        rig.services.redis_server.start_again()


@contextmanager
def _hung(rig: Rig) -> Iterator[None]:
    rig.services.redis_server.child.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        rig.services.redis_server.child.process.send_signal(signal.SIGCONT)


@contextmanager
def _full(rig: Rig) -> Iterator[None]:
    rig.redis.config_set("maxmemory", 1)
    try:
        yield
    finally:
        rig.redis.config_set("maxmemory", 0)


def redis_flushed(rig: Rig) -> Audit:
    """Under load, and then with no traffic to show the gap."""
    worker = rig.worker()
    with rig.flowing():
        for _ in range(10 if rig.full else 2):
            rig.wait_for_output(worker, 1000)
            rig.redis.flushall()
    worker.wait_until(lambda: rig.lag() == 0)
    rig.redis.flushall()
    return rig.finish(worker)


def sentinel_failover(rig: Rig) -> Audit:
    return _primary_killed(rig, next(iter(rig.services.redis_servers.by_port)))


def cluster_master_killed(rig: Rig) -> Audit:
    return _primary_killed(rig, rig.redis.get_node_from_key(rig.shards[0].prefix).port)


def _primary_killed(rig: Rig, port: int) -> Audit:
    """Its replicas are frozen first, so the one that takes over has missed acknowledged writes."""
    servers, worker = rig.services.redis_servers, rig.worker()
    with rig.flowing(1000):
        rig.wait_for_output(worker, 1000)
        [replica] = servers.command(port, "ROLE")[2]
        frozen = servers.by_port[int(replica[1])].child.process
        frozen.send_signal(signal.SIGSTOP)
        servers.command(port, "CLIENT", "KILL", "TYPE", "replica")
        rig.wait_for_output(worker, 300)
        servers.by_port[port].stop()
        frozen.send_signal(signal.SIGCONT)
        worker.wait_for_log("Redis is unavailable")
        worker.wait_for_log("Redis is back")
        rig.wait_for_output(worker, 20_000 if rig.full else 300)
    return rig.finish(worker)


def slot_migration(rig: Rig) -> Audit:
    """A shard's slot moves to another master a few keys at a time, as `redis-cli` moves one."""
    command, worker = rig.services.redis_servers.command, rig.worker()
    with rig.flowing(1000):
        for shard in rig.shards[:: 4 if rig.full else 16]:
            rig.wait_for_output(worker, IDS)
            slot = key_slot(shard.prefix.encode())
            source = rig.redis.get_node_from_key(shard.prefix).port
            masters = [node.port for node in rig.redis.get_primaries()]
            target = next(port for port in masters if port != source)
            source_id, target_id = (command(port, "CLUSTER", "MYID") for port in (source, target))
            command(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
            command(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
            while names := command(source, "CLUSTER", "GETKEYSINSLOT", slot, 10):
                command(source, "MIGRATE", LOOPBACK, target, "", 0, 5000, "REPLACE", "KEYS", *names)
                time.sleep(0.05)
            for port in dict.fromkeys([target, source, *masters]):
                command(port, "CLUSTER", "SETSLOT", slot, "NODE", target_id)
    return rig.finish(worker)


def redis_evicts(rig: Rig) -> Audit:
    worker = rig.worker()
    rig.send(2 * IDS)
    worker.wait_until(lambda: rig.lag() == 0)
    # This policy takes the keys that expire soonest, which leaves the record of progress alone.
    rig.redis.config_set("maxmemory-policy", "volatile-ttl")
    try:
        rig.redis.config_set("maxmemory", rig.redis.info("memory")["used_memory"] - 500_000)
        worker.wait_for_log("Redis is evicting keys")
    finally:
        rig.redis.config_set("maxmemory", 0)
        rig.redis.config_set("maxmemory-policy", "noeviction")
    worker.wait_until(lambda: not rig.audit().stale_in_redis)
    return rig.finish(worker)


DRILLS: dict[str, Callable[[Rig], Audit]] = {
    drill.__name__: drill
    for drill in [
        redis_flushed,
        redis_evicts,
        sentinel_failover,
        cluster_master_killed,
        slot_migration,
    ]
} | {f"redis{each.__name__}": partial(without_redis, each) for each in (_down, _hung, _full)}
