"""Start Redis on loopback: one server, a primary with a replica and Sentinels, or a cluster."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import redis
from redis.crc import REDIS_CLUSTER_HASH_SLOTS

from streams.local import programs
from streams.local.processes import LOOPBACK, Server, claim_port

RedisMode = Literal["single", "sentinel", "cluster"]

SOCKET = "redis.sock"
READY = "Ready to accept connections"
MASTERS = SENTINELS = 3
PRIMARY_NAME = "feedscore"
FAILURE_MS = "2000"
SENTINEL_CONFIG = f"""\
sentinel monitor {PRIMARY_NAME} {LOOPBACK} {{port}} 2
sentinel down-after-milliseconds {PRIMARY_NAME} {FAILURE_MS}
sentinel failover-timeout {PRIMARY_NAME} 4000
"""


@dataclass
class RedisServers:
    folder: Path
    keeps_data: bool
    cleanup: ExitStack
    url: str = ""
    by_port: dict[int, Server] = field(default_factory=dict)

    def start(self, *options: str, port: int = 0, config: str | None = None) -> int:
        """Return the new server's port. With a `config`, it is a Sentinel."""
        port, name = claim_port(port), f"redis-{len(self.by_port)}" if self.by_port else "redis"
        command = [programs.redis_server()]
        if config:
            (self.folder / f"{name}.conf").write_text(config)
            command += f"{name}.conf", "--sentinel"
        else:
            command += "--dbfilename", f"{name}.rdb" if self.by_port else "dump.rdb"
            command += ["--repl-diskless-sync-delay", "0", *["--save", ""] * (not self.keeps_data)]
        command += "--bind", LOOPBACK, "--port", str(port), *options
        self.by_port[port] = server = Server(
            name, command, self.folder, "+monitor" if config else READY
        )
        # A clean shutdown takes seconds, and matters only to data that is kept.
        self.cleanup.callback(server.stop, signal.SIGTERM if self.keeps_data else signal.SIGKILL)
        server.wait()
        return port

    def command(self, port: int, *words: object) -> Any:
        with redis.Redis(LOOPBACK, port, decode_responses=True, protocol=2) as client:
            client.response_callbacks.clear()
            return client.execute_command(*words)

    def wait_until(self, ready: Callable[[], object]) -> None:
        next(iter(self.by_port.values())).child.wait_until(ready)


@contextmanager
def local_redis(
    mode: RedisMode, port: int, folder: Path, keeps_data: bool
) -> Iterator[RedisServers]:
    with ExitStack() as cleanup:
        servers = RedisServers(folder, keeps_data, cleanup)
        servers.url = {"single": _single, "sentinel": _sentinel, "cluster": _cluster}[mode](
            servers, port
        )
        yield servers


def _single(servers: RedisServers, port: int) -> str:
    port = servers.start("--unixsocket", SOCKET, "--unixsocketperm", "700", port=port)
    return f"redis://{LOOPBACK}:{port}"


def _sentinel(servers: RedisServers, port: int) -> str:
    primary = servers.start(port=port)
    _wait_for_link(servers, servers.start("--replicaof", LOOPBACK, str(primary)))
    ports = [servers.start(config=SENTINEL_CONFIG.format(port=primary)) for _ in range(SENTINELS)]
    for each in ports:
        for others, count in ("SENTINELS", SENTINELS - 1), ("REPLICAS", 1):
            _wait_for_count(servers, each, ("SENTINEL", others, PRIMARY_NAME), count)
    return f"redis+sentinel://{_addresses(ports)}/{PRIMARY_NAME}"


def _cluster(servers: RedisServers, port: int) -> str:
    """Each master has a replica."""
    ports, buses = [], [claim_port() for _ in range(2 * MASTERS)]
    for number, bus in enumerate(buses):
        options = ["--cluster-enabled", "yes", "--cluster-config-file", f"nodes-{number}.conf"]
        options += "--cluster-port", str(bus), "--cluster-node-timeout", FAILURE_MS
        ports.append(servers.start(*options, port=0 if number else port))
        servers.command(ports[-1], "CLUSTER", "SET-CONFIG-EPOCH", number + 1)
    for number, master in enumerate(ports[:MASTERS]):
        first, last = (n * REDIS_CLUSTER_HASH_SLOTS // MASTERS for n in (number, number + 1))
        servers.command(master, "CLUSTER", "ADDSLOTS", *range(first, last))
    for number, each in enumerate(ports):
        for other, bus in zip(ports[:number], buses, strict=False):
            servers.command(each, "CLUSTER", "MEET", LOOPBACK, other, bus)
    for each in ports:
        _wait_for_text(servers, each, ("CLUSTER", "INFO"), "cluster_state:ok")
    for master, replica in zip(ports[:MASTERS], ports[MASTERS:], strict=True):
        servers.command(replica, "CLUSTER", "REPLICATE", servers.command(master, "CLUSTER", "MYID"))
        _wait_for_link(servers, replica)
    return f"redis://{_addresses(ports)}"


def _addresses(ports: list[int]) -> str:
    return ",".join(f"{LOOPBACK}:{port}" for port in ports)


def _wait_for_link(servers: RedisServers, replica: int) -> None:
    _wait_for_text(servers, replica, ("INFO", "replication"), "master_link_status:up")


def _wait_for_text(servers: RedisServers, port: int, question: tuple[str, ...], text: str) -> None:
    servers.wait_until(lambda: text in servers.command(port, *question))


def _wait_for_count(
    servers: RedisServers, port: int, question: tuple[str, ...], count: int
) -> None:
    servers.wait_until(lambda: len(servers.command(port, *question)) >= count)
