"""Create the topics, check that they exist, and learn their limits."""

import contextlib
from collections.abc import Collection
from typing import NamedTuple

from aiokafka import TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import (
    IncompatibleBrokerVersion,
    TopicAlreadyExistsError,
    UnsupportedVersionError,
    for_code,
)

from streams.errors import ServiceError, SettingsError
from streams.kafka.connection import open_admin, open_consumer
from streams.settings import Settings

LIMIT = "max.message.bytes"
MIN_LIMIT = 16_384
"""Room for any rejection."""


async def create(
    settings: Settings,
    names: Collection[str],
    partitions: int,
    replication: int | None = None,
    config: dict[str, str] | None = None,
) -> list[str]:
    """Return those that were new. Topics that exist stay as they are."""
    async with open_admin(settings) as admin:
        missing = sorted(set(names) - set(await admin.list_topics()))
        if not missing:
            return []
        copies = replication or min(len((await admin.describe_cluster())["brokers"]), 3)
        response = await admin.create_topics(
            [NewTopic(n, partitions, copies, topic_configs=config) for n in missing]
        )
    for name, code, *detail in response.topic_errors:
        if code not in (0, TopicAlreadyExistsError.errno):
            reason = detail[0] if detail else for_code(code).__name__
            raise ServiceError(f"cannot create the topic {name}: {reason}")
    created = [name for name, code, *_ in response.topic_errors if code == 0]
    # A new partition has no leader for a moment; this returns once each has one.
    async with open_consumer(settings) as consumer:
        await consumer.end_offsets(
            [TopicPartition(t, n) for t in created for n in range(partitions)]
        )
    return created


async def require(settings: Settings, names: Collection[str]) -> dict[str, int]:
    """Return each one's number of partitions."""
    async with open_admin(settings) as admin:
        if missing := sorted(set(names) - set(await admin.list_topics())):
            raise ServiceError(
                f"Kafka at {settings.kafka} has no topic {', '.join(missing)}: "
                "check the name, or run `feedscore topics create`"
            )
        return {
            each["topic"]: len(each["partitions"])
            for each in await admin.describe_topics(list(names))
        }


class Limits(NamedTuple):
    max_bytes: int
    keeps_gzip: bool
    """A topic with another `compression.type` unpacks a batch, and measures it again."""


async def configs(settings: Settings, names: Collection[str]) -> dict[str, dict[str, str]]:
    """Return each topic's configuration, which is empty if it cannot be read."""
    resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in names]
    async with open_admin(settings) as admin:
        # Some services that speak Kafka's protocol lack this request.
        responses = []
        with contextlib.suppress(
            IncompatibleBrokerVersion, UnsupportedVersionError, NotImplementedError
        ):
            responses = await admin.describe_configs(resources)
    return {name: {} for name in names} | {
        name: {entry[0]: entry[1] for entry in entries}
        for response in responses
        for *_, name, entries in response.resources
    }


async def limits(settings: Settings, names: Collection[str]) -> Limits:
    """Return what all of the topics accept."""
    found = await configs(settings, names)
    sizes = {name: int(config[LIMIT]) for name, config in found.items() if LIMIT in config}
    for name, size in sizes.items():
        if size < MIN_LIMIT:
            raise ServiceError(f"{LIMIT} of {name} is {size}: raise it to {MIN_LIMIT} or more")
    return Limits(
        min([settings.max_message_bytes, *sizes.values()]),
        all(config.get("compression.type") in ("producer", "gzip") for config in found.values()),
    )


async def check_compaction(settings: Settings, names: Collection[str]) -> None:
    """Compaction keeps a key's last record, which need not be its latest revision."""
    needed = settings.ttl_seconds * 1000
    for name, config in (await configs(settings, names)).items():
        compacts = "compact" in config.get("cleanup.policy", "")
        if compacts and int(config.get("min.compaction.lag.ms", 0)) < needed:
            raise SettingsError(
                f"compaction of {name} can drop an id's latest revision, which Redis is refilled "
                f"from: set its min.compaction.lag.ms to {needed} or more"
            )
