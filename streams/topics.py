"""The topics' names, and creating and finding them."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, for_code

from scorers import Kind
from streams.errors import ServiceError

REJECTED = "feedscore.rejected"
DEFAULT_PARTITIONS = 4


def scored(kind: str) -> str:
    return f"{kind}.scored"


ALL = [*map(str, Kind), *map(scored, Kind), REJECTED]


@asynccontextmanager
async def _admin(kafka: str) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka.split(","), request_timeout_ms=10_000)
    try:
        await admin.start()
        yield admin
    except (KafkaError, ValueError) as error:
        raise ServiceError(
            f"cannot reach Kafka at {kafka}: set FEEDSCORE_KAFKA, or run `feedscore services`"
        ) from error
    finally:
        await admin.close()


async def create(kafka: str, partitions: int = DEFAULT_PARTITIONS, replication: int = 1) -> None:
    """Topics that exist stay as they are."""
    async with _admin(kafka) as admin:
        response = await admin.create_topics([NewTopic(n, partitions, replication) for n in ALL])
    for name, code, *detail in response.topic_errors:
        if code not in (0, TopicAlreadyExistsError.errno):
            reason = detail[0] if detail else for_code(code).__name__
            raise ServiceError(f"cannot create the topic {name}: {reason}")


async def require(kafka: str, names: Iterable[str]) -> None:
    async with _admin(kafka) as admin:
        missing = sorted(set(names) - set(await admin.list_topics()))
    if missing:
        raise ServiceError(
            f"Kafka at {kafka} has no topic {', '.join(missing)}: run `feedscore topics create`"
        )
