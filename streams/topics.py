"""Create the topics, and check that they exist."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, for_code

from streams.errors import ServiceError


@asynccontextmanager
async def _admin(kafka: str) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka.split(","), request_timeout_ms=10_000)
    try:
        try:
            await admin.start()
        except (KafkaError, ValueError) as error:
            raise ServiceError(
                f"cannot reach Kafka at {kafka}: set FEEDSCORE_KAFKA, or run `feedscore services`"
            ) from error
        yield admin
    except KafkaError as error:
        raise ServiceError(f"Kafka at {kafka} refused: {error}") from error
    finally:
        await admin.close()


async def create(
    kafka: str, names: Iterable[str], partitions: int, replication: int | None = None
) -> None:
    """Topics that exist stay as they are."""
    async with _admin(kafka) as admin:
        copies = replication or min(len((await admin.describe_cluster())["brokers"]), 3)
        response = await admin.create_topics([NewTopic(n, partitions, copies) for n in names])
    created = []
    for name, code, *detail in response.topic_errors:
        if code == 0:
            created += [TopicPartition(name, number) for number in range(partitions)]
        elif code != TopicAlreadyExistsError.errno:
            reason = detail[0] if detail else for_code(code).__name__
            raise ServiceError(f"cannot create the topic {name}: {reason}")
    if created:
        # A new partition has no leader for a moment; this returns once each has one.
        async with AIOKafkaConsumer(bootstrap_servers=kafka.split(",")) as consumer:
            await consumer.end_offsets(created)


async def require(kafka: str, names: Iterable[str]) -> None:
    async with _admin(kafka) as admin:
        missing = sorted(set(names) - set(await admin.list_topics()))
    if missing:
        raise ServiceError(
            f"Kafka at {kafka} has no topic {', '.join(missing)}: run `feedscore topics create`"
        )
