"""Turn a batch's outcomes into records for the output topics."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import orjson
from aiokafka import TopicPartition

from scorers.events.inputs import Deletion, Outcome, Rejection, Scored
from scorers.events.json_lines import dump_each
from scorers.events.outputs import Source
from streams.kafka.producer import Headers, Messages, Producer
from streams.kafka.records import Record

MARKER_HEADER = "feedscore.removes"
"""On a tombstone or a rejection: which entry it takes out of Redis, if any."""
REJECTED_VALUE_BYTES = 8192


class Route(NamedTuple):
    topic: str
    partitions: int

    def beside(self, partition: int) -> TopicPartition:
        """An input partition has one output partition, which keeps each key's order."""
        return TopicPartition(self.topic, partition % self.partitions)


@dataclass
class Outputs(Messages):
    events: list[Scored | None] = field(default_factory=list)
    """What each means to Redis: a scored event, a marker or nothing."""
    timestamps: list[int] = field(default_factory=list)
    """Of the inputs."""


class OutputRecords:
    def __init__(
        self, producer: Producer, scored: Route, rejected: Route | None, quotes: bool = False
    ) -> None:
        """With `quotes`, a rejection holds the start of its record's value."""
        self._quotes = quotes
        self._producer, self._scored, self._rejected = producer, scored, rejected
        self.outputs: dict[TopicPartition, Outputs] = defaultdict(Outputs)
        self.scored: list[Scored] = []
        self.deletions = 0
        self.rejections: Counter[str] = Counter()

    def add(self, where: TopicPartition, records: Sequence[Record], outcomes: list[Any]) -> None:
        topic, partition = where
        sources: list[Source] = [
            {"topic": topic, "partition": partition, "offset": record.offset} for record in records
        ]
        if set(map(type, outcomes)) == {dict} and self._add_all(
            partition, records, outcomes, sources
        ):
            return
        for record, outcome, source in zip(records, outcomes, sources, strict=True):
            self._add_one(record, outcome, source)

    def _add_all(
        self, partition: int, records: Sequence[Record], events: list[Scored], sources: list[Source]
    ) -> bool:
        """The usual case, a column at a time: all are scored, and none is near the limit."""
        for event, source in zip(events, sources, strict=True):
            event["source"] = source
        values, headers = dump_each(events), list(map(attrgetter("headers"), records))
        keys = list(map(attrgetter("key"), records))
        if not all(keys):
            keys = [
                key or str(event["id"]).encode() for key, event in zip(keys, events, strict=True)
            ]
        extra = max(map(_header_bytes, headers)) if any(headers) else 0
        if max(map(len, keys)) + max(map(len, values)) + extra > self._producer.max_bytes:
            return False
        outputs = self.outputs[self._scored.beside(partition)]
        outputs.keys += keys
        outputs.values += values
        outputs.headers += headers
        outputs.events += events
        outputs.timestamps += map(attrgetter("timestamp"), records)
        self.scored += events
        return True

    def _add_one(self, record: Record, outcome: Outcome, source: Source) -> None:
        if isinstance(outcome, Rejection):
            self._reject(record, source, outcome)
            return
        headers, value = list(record.headers), None
        if isinstance(outcome, Deletion):
            event = _marker(True, outcome.id, outcome.revision, source)
            headers.append((MARKER_HEADER, orjson.dumps(event)))
        else:
            event = outcome | {"source": source}
            [value] = dump_each([event])
        key = record.key or str(event["id"]).encode()
        if not self._producer.fits(key, value, headers):
            cause = f"the output is {self._producer.too_large}"
            self._reject(
                record, source, Rejection("too_large", cause, event["id"], event.get("revision"))
            )
            return
        self._put(self._scored, source, (key, value, headers), event, record)
        if value:
            self.scored.append(event)
        else:
            self.deletions += 1

    def _reject(self, record: Record, source: Source, rejection: Rejection) -> None:
        self.rejections[rejection.reason] += 1
        if not self._rejected:
            return
        # The entry would go on showing text that its author has since changed.
        id_ = rejection.id
        marker = None if id_ is None else _marker(False, id_, rejection.revision, source)
        ours = [(MARKER_HEADER, orjson.dumps(marker))]
        # A compacted topic refuses a record with no key.
        place = "{topic}:{partition}:{offset}".format_map(source).encode()
        # It holds less and less of the record, until it fits.
        for key, headers, most in [
            (record.key or place, [*record.headers, *ours], REJECTED_VALUE_BYTES),
            (place, ours, REJECTED_VALUE_BYTES),
            (place, ours, REJECTED_VALUE_BYTES // 8),
        ]:
            start = record.value and record.value[:most].decode(errors="backslashreplace")
            value = (start or "") if self._quotes and record.value is not None else None
            report = orjson.dumps({"source": source, "cause": rejection.cause, "value": value})
            if self._producer.fits(key, report, headers):
                break
        self._put(self._rejected, source, (key, report, headers), marker, record)

    def _put(
        self,
        route: Route,
        source: Source,
        message: tuple[bytes | None, bytes | None, Headers],
        event: Scored | None,
        record: Record,
    ) -> None:
        outputs = self.outputs[route.beside(source["partition"])]
        outputs.add(*message)
        outputs.events.append(event)
        outputs.timestamps.append(record.timestamp)


def _marker(deleted: bool, id_: str | int, revision: int | None, source: Source) -> Scored:
    """`deleted` is false for an eviction, which a mended event of the same revision undoes."""
    return {"deleted": deleted, "revision": revision, "id": id_, "source": source}


def _header_bytes(headers: Headers) -> int:
    return sum(4 * len(name) + len(value or b"") + 10 for name, value in headers)
