"""Every use of aiokafka's private parts, each with its reason. They are why it is pinned."""

import asyncio
import math
from collections.abc import Iterable
from itertools import count, repeat, takewhile
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.conn import AIOKafkaConnection
from aiokafka.consumer import fetcher
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords, _MemoryRecordsPy


def _hang_up(
    connection: Any, *args: Any, close: Any = AIOKafkaConnection.close, **more: Any
) -> Any:
    """Bug: a broker may never answer TLS's goodbye, and the event loop waits 30 s for it."""
    if connection._writer and connection._ssl_context:
        connection._writer.transport.abort()
    return close(connection, *args, **more)


class _FetchedBytes:
    """Keeps a fetch's bytes, in case they must be decoded a second time."""

    def __init__(self, data: bytes) -> None:
        self.data, records = data, MemoryRecords(data)
        self.has_next, self.next_batch = records.has_next, records.next_batch
        self.size_in_bytes = records.size_in_bytes


class _LenientBytes(bytes):
    def __getitem__(self, at: Any) -> Any:
        return (
            _LenientBytes(super().__getitem__(at)) if type(at) is slice else super().__getitem__(at)
        )

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


class _LenientBatch(_DefaultRecordBatchPy):  # type: ignore[misc]
    def _maybe_uncompress(self) -> None:
        super()._maybe_uncompress()
        self._buffer: bytes = _LenientBytes(self._buffer)


class _LenientBatches(_MemoryRecordsPy):  # type: ignore[misc]
    """The batches of a fetch from one offset on, with bad bytes in header names replaced."""

    def __init__(self, data: bytes, offset: int) -> None:
        super().__init__(data)
        while self.has_next() and _DefaultRecordBatchPy(self._next_slice).next_offset <= offset:
            self._cache_next()

    def next_batch(self) -> Any:
        batch = _LenientBatch(self._next_slice)
        self._cache_next()
        return batch


def _next_record(records: Any) -> Any:
    """Bug: a header name that is not UTF-8 raises, and its partition can never be read past it."""
    try:
        return next(records._records_iterator)
    except UnicodeDecodeError:
        records._records = _LenientBatches(records._records.data, records.next_fetch_offset)
        records._records_iterator = records._unpack_records()
        return next(records._records_iterator)


AIOKafkaConnection.close = _hang_up
fetcher.MemoryRecords = _FetchedBytes
fetcher.PartitionRecords.__next__ = _next_record


class _UncopiedFetches(dict[Any, Any]):
    def __setitem__(self, partition: Any, fetched: Any) -> None:
        if isinstance(fetched, fetcher.FetchResult):
            fetched._partition_records._consumer_record = lambda _, record: record
        super().__setitem__(partition, fetched)


def leave_uncopied(consumer: AIOKafkaConsumer) -> None:
    """Gain: a started consumer gives `Record`s as decoded, and saves 0.36 µs on each."""
    consumer._fetcher._records = _UncopiedFetches()


def append_all(batch: BatchBuilder, timestamp: int, *columns: Iterable[Any]) -> None:
    """Gain: filling a batch from keys, values and headers saves 0.08 µs on each record."""
    appended = map(batch._builder.append, count(), repeat(timestamp), *columns)
    batch._relative_offset = len(list(takewhile(bool, appended)))


def never_expire(producer: AIOKafkaProducer) -> None:
    """Bug: even an idempotent producer drops a batch whose partition has no leader for 40 s."""
    producer._message_accumulator._batch_ttl = math.inf


async def abort(producer: AIOKafkaProducer) -> None:
    """Bug: `stop` waits for every send, which is for ever if the broker has gone."""
    producer._closed = True
    if sender := producer._sender.sender_task:
        sender.cancel()
        await asyncio.wait([sender], timeout=1)
        # The first cancellation only makes it wait for its requests.
        sender.cancel()
    await producer.client.close()
