"""Ask for topics' ids, which tell a topic from an earlier one of the same name.

They need version 10 of the Metadata request (Kafka 2.8), and aiokafka stops at version 5.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
)

from streams.kafka.connection import client_options
from streams.settings import Settings

TopicIds = dict[str, str | None]

_TEXT, _TAGS = CompactString("utf-8"), ("tags", TaggedFields)
_ID = ("id_high", Int64), ("id_low", Int64)
_BROKER = ("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS
_PARTITION = (
    ("error_code", Int16),
    *((name, Int32) for name in ("partition", "leader", "leader_epoch")),
    *((name, CompactArray(Int32)) for name in ("replicas", "in_sync", "offline")),
    _TAGS,
)
_TOPIC = (
    *[("error_code", Int16), ("name", _TEXT), *_ID, ("internal", Boolean)],
    *[("partitions", CompactArray(*_PARTITION)), ("operations", Int32), _TAGS],
)


class _Response(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        *[("throttle_time_ms", Int32), ("brokers", CompactArray(*_BROKER)), ("cluster", _TEXT)],
        *[("controller", Int32), ("topics", CompactArray(*_TOPIC)), ("operations", Int32), _TAGS],
    )


class _Version10(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _Response
    SCHEMA = Schema(
        ("topics", CompactArray(*_ID, ("name", _TEXT), _TAGS)),
        *((name, Boolean) for name in ("auto_create", "cluster_operations", "topic_operations")),
        _TAGS,
    )


class _Request(Request[_Version10]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def build(self, version: Any) -> Any:
        return version([(0, 0, name, {}) for name in self._names], False, False, False, {})


async def _ask(client: AIOKafkaClient, names: Collection[str]) -> TopicIds:
    """A topic that does not exist is left out. An older broker gives `None` for each."""
    try:
        response = await client.send(client.get_random_node(), _Request(names))
    except NotImplementedError:
        return dict.fromkeys(names)
    return {
        name: f"{low & 0xFFFFFFFF:08x}" if low else None
        for error, name, _, low, *_ in response.topics
        if not error
    }


@asynccontextmanager
async def open_topic_ids(
    settings: Settings,
) -> AsyncIterator[Callable[[Collection[str]], Awaitable[TopicIds]]]:
    client = AIOKafkaClient(**client_options(settings), request_timeout_ms=5000)
    try:
        await client.bootstrap()
        yield partial(_ask, client)
    finally:
        await client.close()
