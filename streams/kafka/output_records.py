"""Turn a batch's outcomes into records for the output topics."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import repeat
from operator import attrgetter, contains
from typing import Any, NamedTuple

import orjson
from aiokafka import TopicPartition

from scorers.events.inputs import Deletion, Outcome, Rejection, Scored, Totals
from scorers.events.json_lines import dump_each
from scorers.events.outputs import Source
from streams.kafka.backlog import Chunk
from streams.kafka.codecs import Codec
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
    """What each means to Redis: a scored event, a rank, a marker or nothing."""


class OutputRecords:
    def __init__(
        self,
        producer: Producer,
        codec: Codec[Any],
        scored: Route,
        rejected: Route | None,
        quotes: bool = False,
    ) -> None:
        """With `quotes`, a rejection holds the start of its record's value."""
        self._producer, self._codec, self._quotes = producer, codec, quotes
        self._scored, self._rejected = scored, rejected
        self.outputs: dict[TopicPartition, Outputs] = defaultdict(Outputs)
        self.scored: list[Scored] = []
        self.totals: list[tuple[Record, Totals]] = []
        """The running totals that came in the posts' own records."""
        self.deletions = 0
        self.rejections: Counter[str] = Counter()

    def add(self, chunk: Chunk, outcomes: list[Any]) -> None:
        (topic, partition), records, topic_id = chunk.tp, chunk.records, chunk.topic_id
        sources: list[Source] = [
            {
                "topic": topic,
                "partition": partition,
                "offset": record.offset,
                "timestamp": record.timestamp,
                "topic_id": topic_id,
            }
            for record in records
        ]
        if set(map(type, outcomes)) != {dict} or not self._add_all(
            partition, records, outcomes, sources
        ):
            for record, outcome, source in zip(records, outcomes, sources, strict=True):
                self._add_one(record, outcome, source)
        elif any(map(contains, outcomes, repeat("score"))):
            for record, event in zip(records, outcomes, strict=True):
                self._note_totals(record, event)

    def _note_totals(self, record: Record, event: Scored) -> None:
        if "score" in event:
            self.totals.append((record, Totals(event["id"], event["score"], event.get("comments"))))

    def _note_key(self, record: Record, id_: object, source: Source) -> None:
        if id_ is not None and self._codec.has_unrelated_key(record, id_):
            source["unrelated_key"] = True

    def _add_all(
        self, partition: int, records: Sequence[Record], events: list[Scored], sources: list[Source]
    ) -> bool:
        """Add the usual batch a column at a time: all are scored, and none is near the limit."""
        for event, source in zip(events, sources, strict=True):
            event["source"] = source
        keys = list(map(attrgetter("key"), records))
        ids = [str(each["id"]).encode() for each in events]
        if keys != ids:
            for record, event in zip(records, events, strict=True):
                self._note_key(record, event["id"], event["source"])
            keys = [key or id_ for key, id_ in zip(keys, ids, strict=True)]
        values, headers = dump_each(events), list(map(attrgetter("headers"), records))
        extra = max(map(_header_bytes, headers)) if any(headers) else 0
        if max(map(len, keys)) + max(map(len, values)) + extra > self._producer.max_bytes:
            return False
        outputs = self.outputs[self._scored.beside(partition)]
        outputs.keys += keys
        outputs.values += values
        outputs.headers += headers
        outputs.events += events
        self.scored += events
        return True

    def _add_one(self, record: Record, outcome: Outcome, source: Source) -> None:
        if isinstance(outcome, Totals):
            self.totals.append((record, outcome))
            return
        self._note_key(record, outcome["id"] if isinstance(outcome, dict) else outcome.id, source)
        if isinstance(outcome, Rejection):
            self._reject(record, source, outcome)
            return
        headers, value = list(record.headers), None
        if isinstance(outcome, Deletion):
            event = _marker(outcome, source)
            headers.append((MARKER_HEADER, orjson.dumps(event)))
        else:
            event, outcome["source"] = outcome, source
            [value] = dump_each([event])
            self._note_totals(record, event)
        key = record.key or str(event["id"]).encode()
        if not self._producer.fits(key, value, headers):
            cause = f"the output is {self._producer.too_large}"
            self._reject(
                record, source, Rejection("too_large", cause, event["id"], event.get("revision"))
            )
            return
        self._put(self._scored, source, (key, value, headers), event)
        if value:
            self.scored.append(event)
        else:
            self.deletions += 1

    def _reject(self, record: Record, source: Source, rejection: Rejection) -> None:
        self.rejections[rejection.reason] += 1
        if not self._rejected:
            return
        # The entry would go on showing text that its author has since changed.
        marker = None if rejection.id is None else _marker(rejection, source)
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
        self._put(self._rejected, source, (key, report, headers), marker)

    def _put(
        self,
        route: Route,
        source: Source,
        message: tuple[bytes | None, bytes | None, Headers],
        event: Scored | None,
    ) -> None:
        outputs = self.outputs[route.beside(source["partition"])]
        outputs.add(*message)
        outputs.events.append(event)


def _marker(removal: Deletion | Rejection, source: Source) -> Scored:
    """`deleted` is false for an eviction, which a mended event of the same revision undoes."""
    marker = {"deleted": isinstance(removal, Deletion), "revision": removal.revision}
    return (
        marker | {"id": removal.id, "source": source} | ({"by_key": True} if removal.by_key else {})
    )


def _header_bytes(headers: Headers) -> int:
    return sum(4 * len(name) + len(value or b"") + 10 for name, value in headers)
