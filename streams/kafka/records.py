"""aiokafka's records as decoded. Copying them into `ConsumerRecord`s is most of its cost."""

from collections import OrderedDict
from collections.abc import Callable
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
    held_back: Callable[[Any], bool]

    def __setitem__(self, partition: Any, fetched: Any) -> None:
        if isinstance(fetched, FetchResult):
            fetched._partition_records._consumer_record = lambda _, record: record
            # For 100 ms, aiokafka asks a broker for nothing while records from it lie untaken.
            if self.held_back(partition):
                fetched._backoff = 0
        super().__setitem__(partition, fetched)


def leave_uncopied(
    consumer: AIOKafkaConsumer, held_back: Callable[[Any], bool] = lambda _: False
) -> None:
    """Make a started consumer give `Record`s. A partition that is `held_back` delays no other."""
    consumer._fetcher._records = fetches = _UncopiedFetches()
    fetches.held_back = held_back
