"""Drive the topics with confluent-kafka, which shares no code with the worker."""

import time
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import cached_property, wraps
from typing import Any

import orjson
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)

TIMEOUT_SECONDS = 120
"""How long the outputs may stand still."""


def patiently(ask: Callable) -> Callable:
    """A new topic, or a broker that has just come back, has no leader for a moment."""

    @wraps(ask)
    def again(*arguments: Any) -> Any:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            try:
                return ask(*arguments)
            except KafkaException:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    return again


class Client:
    def __init__(self, kafka: str) -> None:
        self._options = {"bootstrap.servers": kafka, "log_level": 0}
        self._reader = self._consumer("client")

    def create(self, topic: str, partitions: int, **config: object) -> None:
        self.admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].result()
        self.ends(topic)

    @patiently
    def configure(self, topic: str, name: str, value: object) -> None:
        entry = ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        self.admin.incremental_alter_configs([resource])[resource].result()

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient(self._options)

    def _consumer(self, group: str, more: dict[str, object] | None = None) -> Consumer:
        return Consumer(
            self._options
            | {
                "group.id": group,
                "enable.auto.commit": False,
                "fetch.wait.max.ms": 20,
                "fetch.queue.backoff.ms": 10,
                "auto.offset.reset": "earliest",
            }
            | (more or {})
        )

    def producer(self, **options: Any) -> Producer:
        defaults = self._options | {"queue.buffering.max.messages": 2_000_000}
        return Producer(defaults | {"enable.idempotence": True} | options)

    def send(self, topic: str, events: Iterable[dict[str, Any]], **options: Any) -> None:
        self.send_raw(topic, ((str(e["id"]), orjson.dumps(e)) for e in events), **options)

    def send_raw(
        self, topic: str, records: Iterable[tuple[Any, bytes | None]], **options: Any
    ) -> None:
        failures = []
        producer = self.producer(
            error_cb=failures.append,
            on_delivery=lambda error, _: error and failures.append(error),
            **options,
        )
        producer.list_topics(topic)
        for key, value in records:
            producer.produce(topic, value, key)
        if producer.flush(TIMEOUT_SECONDS) or failures:
            raise RuntimeError(f"could not send to {topic}: {failures[:1]}")

    @patiently
    def ends(self, *topics: str) -> list[TopicPartition]:
        return [end for topic in topics for end in self._ends_now(topic)]

    def _ends_now(self, topic: str) -> list[TopicPartition]:
        found = self._reader.list_topics(topic).topics[topic]
        if found.error:
            raise KafkaException(found.error)
        return [
            TopicPartition(
                topic, n, self._reader.get_watermark_offsets(TopicPartition(topic, n))[1]
            )
            for n in found.partitions
        ]

    def count(self, *topics: str) -> int:
        return sum(end.offset for end in self.ends(*topics))

    @patiently
    def skip_to_end(self, group: str, *topics: str) -> None:
        with closing(self._consumer(group)) as consumer:
            consumer.commit(offsets=self.ends(*topics), asynchronous=False)

    @patiently
    def lag(self, group: str, topic: str) -> int:
        ends = self.ends(topic)
        with closing(self._consumer(group)) as consumer:
            committed = consumer.committed([TopicPartition(topic, end.partition) for end in ends])
        return sum(end.offset for end in ends) - sum(max(at.offset, 0) for at in committed)

    def wait_for(self, total: int, topics: list[str], check: Callable[[], None]) -> None:
        """Until the topics hold `total` records. `check` raises if waiting is in vain."""
        seen, since = -1, time.monotonic()
        while (now := self.count(*topics)) < total:
            check()
            if now > seen:
                seen, since = now, time.monotonic()
            elif time.monotonic() - since > TIMEOUT_SECONDS:
                raise TimeoutError(f"{topics} stay at {now} of {total} records")
            time.sleep(0.05)

    def follow(self, starts: list[TopicPartition]) -> Consumer:
        consumer = self._consumer("client")
        consumer.assign(starts)
        return consumer

    def read(self, starts: list[TopicPartition]) -> list[Message]:
        """Everything from `starts` to the present ends."""
        consumer, messages = self._consumer("client", {"enable.partition.eof": True}), []
        consumer.assign(starts)
        unfinished = {(at.topic, at.partition) for at in starts}
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while unfinished:
            for message in consumer.consume(10_000, 0.02):
                if not message.error():
                    messages.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard((message.topic(), message.partition()))
            if time.monotonic() > deadline:
                raise TimeoutError(f"cannot read to the end of {unfinished}")
        consumer.close()
        return messages

    def read_all(self, *topics: str) -> list[Message]:
        return self.read([TopicPartition(at.topic, at.partition, 0) for at in self.ends(*topics)])

    def close(self) -> None:
        self._reader.close()
