"""Try each permission that a worker needs, without changing anything.

A broker checks the ACL before it looks for the partition or the group member. A request for one
that does not exist therefore fails in one way if it is allowed, and in another if it is not.
"""

from aiokafka import errors
from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.group import HeartbeatRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from streams.kafka.connection import client_options
from streams.settings import Settings

NO_PARTITION = 2**31 - 1
TOPIC_DENIED = errors.TopicAuthorizationFailedError.errno


async def missing_acls(settings: Settings, read: list[str], write: list[str]) -> list[str]:
    client = AIOKafkaClient(**client_options(settings))
    try:
        await client.bootstrap()
        broker = client.get_random_node()
        beat = await client.send(broker, HeartbeatRequest(settings.group, -1, "feedscore-doctor"))
        wanted = [(name, [(NO_PARTITION, 0, 1)]) for name in read]
        fetched = await client.send(broker, FetchRequest(0, 0, 1, 0, wanted))
        offered = [(name, [(NO_PARTITION, _one_record())]) for name in write]
        produced = await client.send(broker, ProduceRequest(None, 1, 1000, offered))
    finally:
        await client.close()
    group_denied = beat.error_code == errors.GroupAuthorizationFailedError.errno
    return [f"Read on the group {settings.group}"] * group_denied + [
        f"{operation} on the topic {name}"
        for operation, response in (("Read", fetched), ("Write", produced))
        for name, partitions in response.topics
        if partitions[0][1] == TOPIC_DENIED
    ]


def _one_record() -> bytes:
    batch = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, 1024)
    batch.append(0, timestamp=None, key=None, value=b"", headers=[])
    return bytes(batch.build())
