"""Send rejected records again. A rejection keeps only their start, so they are fetched anew."""

from collections import Counter, defaultdict
from typing import Any

from aiokafka import TopicPartition
from pydantic import TypeAdapter, ValidationError

from scorers.events.outputs import Rejected
from scorers.events.parsing import Parser
from streams.kafka.clients import open_sender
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
    wanted = _rejected_offsets(settings, topic, since, cause)
    counts = Counter(sent=0, replaced=0, gone=sum(map(len, wanted.values())))
    if not wanted:
        return counts
    offsets = ",".join(f"{partition}:{min(its)}-" for partition, its in wanted.items())
    # An old edit, sent again, would overwrite a newer one.
    latest: dict[object, tuple[TopicPartition, Record]] = {}
    for run in TopicRange.freeze(settings, topic, offsets=offsets).runs():
        for record in run.records:
            head = parser.head(record.value or b"")
            identity = str(head["id"]).encode() if head else record.key or (record.value,)
            counts["replaced"] += latest.pop(identity, None) is not None
            if record.offset in wanted[run.where.partition]:
                latest[identity] = run.where, record
                counts["gone"] -= 1
    messages: dict[TopicPartition, Messages] = defaultdict(Messages)
    for where, record in latest.values():
        messages[where].add(record.key, record.value, list(record.headers))
    if not dry_run:
        with open_sender(settings, [topic]) as sender:
            sender.publish(sender.producer.pack(messages))
    counts["sent"] = len(latest)
    return counts


def _rejected_offsets(
    settings: Settings, topic: str, since: str | None, cause: str
) -> dict[int, set[int]]:
    wanted: dict[int, set[int]] = defaultdict(set)
    read = TypeAdapter(Rejected).validate_json
    for run in TopicRange.freeze(settings, settings.rejected_topic, since).runs():
        for record in run.records:
            try:
                rejection = read(record.value or b"")
            except ValidationError:
                continue
            if rejection["source"]["topic"] == topic and cause in rejection["cause"]:
                wanted[rejection["source"]["partition"]].add(rejection["source"]["offset"])
    return wanted
