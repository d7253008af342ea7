"""A single Apache Kafka node in KRaft mode and a Redis, on loopback, with the topics."""

import asyncio
import base64
import signal
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from streams import topics
from streams.errors import ServiceError
from streams.local import programs
from streams.local.processes import LOOPBACK, Child, claim_port

PARTITIONS = 4
KAFKA_PROPERTIES = """\
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://{host}:{port},CONTROLLER://{host}:{controller_port}
advertised.listeners=PLAINTEXT://{host}:{port}
controller.listener.names=CONTROLLER
controller.quorum.voters=1@{host}:{controller_port}
log.dirs=kafka
auto.create.topics.enable=true
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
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
    kafka_process: Child
    redis_process: Child

    @property
    def environment(self) -> dict[str, str]:
        return {"FEEDSCORE_KAFKA": self.kafka, "FEEDSCORE_REDIS": self.redis}

    def check(self) -> None:
        self.kafka_process.check()
        self.redis_process.check()


@contextmanager
def local_services(
    topic_names: Iterable[str],
    kafka_port: int = 0,
    redis_port: int = 0,
    data_dir: Path | None = None,
) -> Iterator[Services]:
    """Port 0 is any free one. Without `data_dir`, nothing is kept."""
    java = [programs.java(), *JAVA_OPTIONS, "-cp", programs.kafka_class_path()]
    redis_server = programs.redis_server()
    kafka_port, redis_port = claim_port(kafka_port), claim_port(redis_port)
    with ExitStack() as stack:
        folder = Path(
            data_dir or stack.enter_context(tempfile.TemporaryDirectory("", "feedscore-"))
        )
        folder.mkdir(parents=True, exist_ok=True)
        # A clean shutdown takes seconds, and matters only to data that is kept.
        ending = signal.SIGTERM if data_dir else signal.SIGKILL

        snapshots = [] if data_dir else ["--save", ""]
        listening = ["--bind", LOOPBACK, "--port", str(redis_port)]
        redis = Child("redis", [redis_server, *listening, *snapshots], folder)
        stack.callback(redis.stop, ending)
        kafka = _start_kafka(java, kafka_port, folder)
        stack.callback(kafka.stop, ending)
        redis.wait_for_log("Ready to accept connections")
        kafka.wait_for_log("Kafka Server started")

        address = f"{LOOPBACK}:{kafka_port}"
        asyncio.run(topics.create(address, topic_names, PARTITIONS))
        yield Services(address, f"redis://{LOOPBACK}:{redis_port}", folder, kafka, redis)


def _start_kafka(java: list[str], port: int, folder: Path) -> Child:
    properties = KAFKA_PROPERTIES.format(host=LOOPBACK, port=port, controller_port=claim_port())
    (folder / "kafka.properties").write_text(properties)
    if not (folder / "kafka" / "meta.properties").exists():
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        format_ = ["format", f"--cluster-id={cluster}", "--config=kafka.properties"]
        with Child("kafka", [*java, "kafka.tools.StorageTool", *format_], folder) as formatter:
            if formatter.process.wait():
                raise ServiceError(f"cannot format {folder / 'kafka'}:\n{formatter.tail()}")
    return Child("kafka", [*java, "kafka.Kafka", "kafka.properties"], folder)
