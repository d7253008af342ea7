"""Create the topics that corrections, votes and learning need. A worker can run without them."""

from scorers import Kind
from streams.kafka import topics
from streams.kafka.decisions import DecisionLog
from streams.kafka.learning_log import LearningLog
from streams.settings import Settings


async def for_corrections(settings: Settings, replication: int | None = None) -> list[str]:
    """One partition gives all corrections one order."""
    created = await DecisionLog(settings).create(replication)
    return created + await topics.create(settings, [settings.corrections_topic], 1, replication)


async def for_votes(settings: Settings, replication: int | None = None) -> list[str]:
    [partitions] = (await topics.require(settings, [settings.topic(Kind.POSTS)])).values()
    created = await topics.create(settings, [settings.ranked_topic], partitions, replication)
    return created + await LearningLog(settings).create(replication)
