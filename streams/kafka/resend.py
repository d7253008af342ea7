"""Send rejected records again. A rejection keeps too little of them, so they are read anew."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from aiokafka import TopicPartition
from pydantic import TypeAdapter, ValidationError

from scorers.events.inputs import Totals
from scorers.events.ordering import Effect, Latest, Version
from scorers.events.outputs import Rejected
from scorers.events.parsing import Parser
from streams.kafka.clients import open_sender
from streams.kafka.codecs import Codec
from streams.kafka.producer import Messages
from streams.kafka.range_reader import TopicRange
from streams.kafka.records import Record
from streams.settings import Settings


def resend(
    settings: Settings,
    topic: str,
    parser: Parser[Any],
    since: str | None,
    cause: str,
    dry_run: bool,
) -> Counter[str]:
    """Counts what was sent, what a later record for its id has replaced, and what is gone."""
    wanted = _rejected_sources(settings, topic, since, cause)
    counts = Counter(sent=0, replaced=0, gone=len(wanted))
    if not wanted:
        return counts
    earliest = min(timestamp or 0 for timestamp in wanted.values())
    frozen = TopicRange.freeze(settings, topic, str(earliest / 1000) if earliest > 0 else None)
    codec = Codec(parser, settings)

    def every_record() -> Iterator[tuple[object, Version, tuple[TopicPartition, Record]]]:
        for run in frozen.runs():
            for record, decoded in zip(run.records, codec.decode(run.records), strict=True):
                if not isinstance(decoded, Totals):
                    id_, version = codec.version(run.where.partition, record, decoded)
                    yield (record.value,) if id_ is None else str(id_), version, (run.where, record)

    def is_wanted(version: Version) -> bool:
        # A topic that was created anew has other records at the same offsets.
        return wanted.get((version.partition, version.offset), 0) in (None, version.timestamp)

    # An old edit, sent again, would overwrite a newer one.
    latest = {id_: Latest[Any]() for id_, version, _ in every_record() if is_wanted(version)}
    for id_, version, found in every_record():
        if id_ in latest:
            counts["gone"] -= (rejected := is_wanted(version))
            version = version._replace(effect=Effect.UPSERT) if rejected else version
            latest[id_].add(version, found if rejected else None)
    messages: dict[TopicPartition, Messages] = defaultdict(Messages)
    for where, record in filter(None, (each.item for each in latest.values())):
        messages[where].add(record.key, record.value, list(record.headers))
        counts["sent"] += 1
    if not dry_run:
        with open_sender(settings, [topic]) as sender:
            sender.publish(sender.producer.pack(messages))
    counts["replaced"] = len(wanted) - counts["gone"] - counts["sent"]
    return counts


def _rejected_sources(
    settings: Settings, topic: str, since: str | None, cause: str
) -> dict[tuple[int, int], int | None]:
    """Return the timestamp of each, by its partition and offset."""
    wanted = {}
    read = TypeAdapter(Rejected).validate_json
    for run in TopicRange.freeze(settings, settings.rejected_topic, since).runs():
        for record in run.records:
            try:
                rejection = read(record.value or b"")
            except ValidationError:
                continue
            if (source := rejection["source"])["topic"] == topic and cause in rejection["cause"]:
                wanted[source["partition"], source["offset"]] = source.get("timestamp")
    return wanted
