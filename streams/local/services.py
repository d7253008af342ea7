"""Apache Kafka in KRaft mode and a Redis, on loopback, with the topics."""

import asyncio
import base64
import signal
import tempfile
import uuid
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streams.errors import ServiceError
from streams.kafka import topics
from streams.local import programs
from streams.local.processes import LOOPBACK, Child, Server, claim_port
from streams.local.redis_servers import SOCKET, RedisMode, RedisServers, local_redis
from streams.settings import Settings

PARTITIONS = 4
KAFKA_PROPERTIES = """\
process.roles=broker,controller
node.id={node}
listeners=PLAINTEXT://{host}:{port},CONTROLLER://{host}:{controller_port}
controller.listener.names=CONTROLLER
controller.quorum.voters={voters}
log.dirs={name}
auto.create.topics.enable=true
group.initial.rebalance.delay.ms=0
min.insync.replicas={majority}
default.replication.factor={nodes}
offsets.topic.num.partitions=1
offsets.topic.replication.factor={nodes}
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor={nodes}
transaction.state.log.min.isr={majority}
log.cleaner.backoff.ms=1000
log.cleaner.dedupe.buffer.size=16777216
"""
JAVA_OPTIONS = [
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
]


@dataclass(frozen=True)
class Services:
    kafka: str
    redis: str
    folder: Path
    brokers: list[Server]
    redis_servers: RedisServers

    @property
    def redis_server(self) -> Server:
        return next(iter(self.redis_servers.by_port.values()))

    @property
    def environment(self) -> dict[str, str]:
        addresses = {"FEEDSCORE_KAFKA": self.kafka, "FEEDSCORE_REDIS": self.redis}
        return addresses | {"FEEDSCORE_KAFKA_SECURITY": "plaintext"}

    @property
    def redis_socket(self) -> str:
        return f"unix://{self.folder.resolve() / SOCKET}"

    def check(self) -> None:
        for server in *self.brokers, *self.redis_servers.by_port.values():
            server.child.check()


@contextmanager
def local_services(
    topic_names: Collection[str],
    kafka_port: int = 0,
    redis_port: int = 0,
    data_dir: Path | None = None,
    *,
    redis_mode: RedisMode = "single",
    nodes: int = 1,
    kafka_properties: str = "",
    java_options: Collection[str] = (),
) -> Iterator[Services]:
    """Port 0 is any free one. Without `data_dir`, nothing is kept."""
    java = [programs.java(), *JAVA_OPTIONS, *java_options, "-cp", programs.kafka_class_path()]
    ports = [claim_port(kafka_port), *(claim_port() for _ in range(nodes - 1))]
    with ExitStack() as stack:
        folder = Path(
            data_dir or stack.enter_context(tempfile.TemporaryDirectory("", "feedscore-"))
        )
        folder.mkdir(parents=True, exist_ok=True)
        # A clean shutdown takes seconds, and matters only to data that is kept.
        ending = signal.SIGTERM if data_dir else signal.SIGKILL

        redis = stack.enter_context(local_redis(redis_mode, redis_port, folder, bool(data_dir)))
        brokers = []
        for broker in _start_kafka(java, ports, folder, kafka_properties):
            brokers.append(broker)
            stack.callback(broker.stop, ending)
        for server in brokers:
            server.wait()

        address = ",".join(f"{LOOPBACK}:{port}" for port in ports)
        # With none of the FEEDSCORE_* variables, which may be meant for another cluster.
        local: Any = Settings.model_construct().model_copy(update={"kafka": address})
        asyncio.run(topics.create(local, topic_names, PARTITIONS, nodes))
        yield Services(address, redis.url, folder, brokers, redis)


def _start_kafka(java: list[str], ports: list[int], folder: Path, more: str) -> Iterator[Server]:
    cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
    controllers = {node: claim_port() for node in range(1, len(ports) + 1)}
    for node, port in enumerate(ports, 1):
        name = "kafka" if node == 1 else f"kafka-{node}"
        properties = (KAFKA_PROPERTIES + more).format(
            name=name,
            node=node,
            nodes=len(ports),
            majority=len(ports) // 2 + 1,
            host=LOOPBACK,
            port=port,
            controller_port=controllers[node],
            voters=",".join(f"{each}@{LOOPBACK}:{at}" for each, at in controllers.items()),
        )
        (folder / f"{name}.properties").write_text(properties)
        if not (folder / name / "meta.properties").exists():
            format_ = ["format", f"--cluster-id={cluster}", f"--config={name}.properties"]
            with Child(name, [*java, "kafka.tools.StorageTool", *format_], folder) as formatter:
                if formatter.process.wait():
                    raise ServiceError(f"cannot format {folder / name}:\n{formatter.tail()}")
        command = [*java, "kafka.Kafka", f"{name}.properties"]
        yield Server(name, command, folder, "Kafka Server started")
