"""`feedscore doctor`: check all that a worker needs, and say how to mend what is not there."""

import contextlib
from collections.abc import Iterator
from functools import partial
from importlib import metadata

import uvloop
from typer import Typer

from model_store.errors import FeedscoreError
from scorers import Kind
from streams.commands.options import with_settings
from streams.commands.output import Check, write_checks
from streams.settings import Settings

app = Typer()


@app.command(epilog="Example: feedscore doctor --kafka broker:9092")
@with_settings(*Settings.model_fields)
def doctor(settings: Settings) -> None:
    """Check Kafka, the topics, Redis, the models and the device."""
    write_checks(_checks(settings))


def _checks(settings: Settings) -> Iterator[tuple[str, Check]]:
    yield "Kafka", lambda: uvloop.run(_kafka(settings))
    yield "topics", lambda: uvloop.run(_topics(settings))
    yield "ACLs", lambda: uvloop.run(_acls(settings))
    yield "offsets", lambda: uvloop.run(_offsets(settings))
    if settings.schema_registry:
        yield "Schema Registry", partial(_registry, settings)
    yield "Redis", partial(_redis, settings)
    yield "ONNX Runtime", _runtime
    for kind in settings.served:
        for model in filter(None, [settings.model(kind), settings.shadow_model(kind)]):
            yield f"{kind} model", partial(_model, settings, kind, model)


async def _kafka(settings: Settings) -> str:
    from streams.kafka.connection import open_admin

    async with open_admin(settings) as admin:
        return f"brokers: {len((await admin.describe_cluster())['brokers'])}, at {settings.kafka}"


async def _topics(settings: Settings) -> str:
    from streams.kafka import topics

    partitions = await topics.require(settings, settings.topics)
    limit = (await topics.limits(settings, settings.outputs)).max_bytes
    await topics.check_compaction(settings, list(map(settings.scored_topic, settings.served)))
    counts = ", ".join(f"{name} ({partitions[name]})" for name in settings.topics)
    return f"{counts}; outputs of up to {limit} bytes"


async def _acls(settings: Settings) -> str:
    from streams.kafka.acls import missing_acls
    from streams.kafka.connection import open_admin

    read, write = list(settings.topics), list(settings.outputs)
    async with open_admin(settings) as admin:
        existing = await admin.list_topics()
        optional = {
            Kind.POSTS: [settings.votes_topic, settings.ranked_topic, settings.learning_topic],
            Kind.REVIEWS: [settings.corrections_topic, settings.decisions_topic],
        }
        for first, *written in (optional[kind] for kind in settings.served if kind in optional):
            read += [name for name in (first, *written) if name in existing]
            write += [name for name in written if name in existing]
        if missing := await missing_acls(settings, read, write):
            raise FeedscoreError(f"this user needs {'; '.join(missing)}")
    return "this user may join the group, read the topics and write the outputs"


async def _offsets(settings: Settings) -> str:
    from streams.kafka.connection import open_admin, open_consumer
    from streams.kafka.consumer import SKIPPED

    inputs = list(map(settings.topic, settings.served))
    async with open_admin(settings) as admin, open_consumer(settings) as consumer:
        found = await admin.list_consumer_group_offsets(settings.group)
        committed = {tp: at for tp, at in found.items() if tp.topic in inputs and at.offset >= 0}
        oldest = await consumer.beginning_offsets(list(committed)) if committed else {}
    lost = sum(max(oldest[tp] - at.offset, 0) for tp, at in committed.items())
    notes = (at.metadata for at in committed.values())
    lost += sum(int(note.removeprefix(SKIPPED)) for note in notes if note.startswith(SKIPPED))
    if lost:
        raise FeedscoreError(
            f"retention removed {lost} records before the group {settings.group} read them: "
            "send them again, and raise retention.ms or add workers"
        )
    return "retention has removed nothing that is unread"


def _registry(settings: Settings) -> str:
    from streams.kafka.codecs import open_registry

    registry = open_registry(settings)
    assert registry
    registry.client.check()
    return f"answers at {registry.client.url}"


def _redis(settings: Settings) -> str:
    import redis

    from streams.redis_view.connection import FAILURES, connect

    with connect(settings) as client:
        try:
            script = client.register_script("return redis.call('SET', KEYS[1], 1, 'PX', 1)")
            script([f"{settings.redis_prefix}doctor"])
        except FAILURES as error:
            raise FeedscoreError(
                f"it takes no writes from a script ({error}): give it memory, and use a primary, "
                "as a user who may run scripts"
            ) from error
        with contextlib.suppress(redis.RedisError):
            policy = client.info("memory").get("maxmemory_policy", "noeviction")
            if policy != "noeviction":
                raise FeedscoreError(
                    f"maxmemory-policy {policy} drops entries: set it to noeviction"
                )
    return "takes writes"


def _runtime() -> str:
    installed = {}
    for name in "onnxruntime", "onnxruntime-gpu":
        with contextlib.suppress(metadata.PackageNotFoundError):
            installed[name] = metadata.version(name)
    if len(installed) > 1:
        raise FeedscoreError(
            "onnxruntime and onnxruntime-gpu overwrite each other: "
            "uninstall both, then install only the cpu or only the gpu extra"
        )
    if not installed:
        raise FeedscoreError("it is not installed: install the cpu or the gpu extra")
    return " ".join(installed.popitem())


def _model(settings: Settings, kind: Kind, model: str) -> str:
    scorer = settings.scorer(kind, model, lazily=True)
    name = scorer.model.manifest.reference
    if not scorer.device:
        return f"{name} will fetch its encoder on first use; `models verify {kind}` does so now"
    return f"{name} gives its references on {scorer.device}"
