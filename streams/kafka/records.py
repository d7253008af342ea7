"""aiokafka's records as decoded. Copying them into `ConsumerRecord`s is most of its cost."""

from collections import OrderedDict
from typing import Any, Protocol

from aiokafka import AIOKafkaConsumer
from aiokafka.consumer.fetcher import FetchResult


class Record(Protocol):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]]


class _UncopiedFetches(OrderedDict[Any, Any]):
    def __setitem__(self, partition: Any, fetched: Any) -> None:
        if isinstance(fetched, FetchResult):
            fetched._partition_records._consumer_record = lambda _, record: record
        super().__setitem__(partition, fetched)


def leave_uncopied(consumer: AIOKafkaConsumer) -> None:
    """Make a started consumer give `Record`s."""
    consumer._fetcher._records = _UncopiedFetches()
