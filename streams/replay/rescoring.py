"""Feed every record to each model, keep its numbers, and pass its results on if asked."""

import time
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aiokafka import TopicPartition

from scorers import Kind
from scorers.events.files import Columns, DataSource
from scorers.events.inputs import Outcome
from scorers.reviews.dataset import marked_labels
from scorers.reviews.scorer import ReviewScorer
from scorers.runtime.batching import cut_by_size
from scorers.scorer import Scorer
from streams.kafka.output_records import settled
from streams.kafka.range_reader import TopicRange
from streams.kafka.records import Record
from streams.replay.ledger import Ledger


class Batch(NamedTuple):
    where: TopicPartition
    records: Sequence[Record]


@dataclass(slots=True)
class FileRecord:
    """A file's record, as if it lay in a topic of one partition."""

    offset: int
    value: bytes | None
    key: bytes | None = None
    timestamp: int = 0
    headers: list[tuple[str, bytes]] = field(default_factory=list)


Sink = Callable[[Batch, list[list[Outcome]]], None]


def topic_batches(topic_range: TopicRange, size: int) -> Iterator[Batch]:
    for run in topic_range.runs():
        for part in cut_by_size((len(record.value or b"") + 40 for record in run.records), size):
            yield Batch(run.where, run.records[part])


def file_batches(source: DataSource, columns: Columns, size: int) -> Iterator[Batch]:
    read = 0
    for values in source.batches(columns, size):
        numbers = range(read, read := read + len(values))
        yield Batch(TopicPartition(source.name, 0), list(map(FileRecord, numbers, values)))


class BatchCache(dict[str, bytes]):
    """Lets a batch's sentences be asked for again at no cost."""

    def get(self, keys: Sequence[str]) -> list[bytes | None]:  # type: ignore[override]
        return [dict.get(self, key) for key in keys]

    def put(self, entries: Mapping[str, bytes]) -> None:
        self.update(entries)


class Rescoring:
    def __init__(self, kind: Kind, scorers: list[Scorer[Any]], cache: BatchCache | None) -> None:
        """With `cache`, which the scorers must share, authors' marks are kept as labels."""
        self.kind, self.scorers, self._cache = kind, scorers, cache
        self.ledger = Ledger(scorers[0].score_field, scorers[0].group_field)
        self.seconds = [0.0] * len(scorers)
        self.sentences = array("d")
        """For each: its record's number, whether its author marked it, and both scores."""

    def run(self, batches: Iterator[Batch], sinks: list[Sink]) -> None:
        for batch in batches:
            values = [record.value or b"" for record in batch.records]
            outcomes, sentences = [], []
            for number, scorer in enumerate(self.scorers):
                started = time.perf_counter()
                scored = scorer.score_json(values)
                self.seconds[number] += time.perf_counter() - started
                if set(map(type, scored)) != {dict}:
                    scored = list(map(settled, batch.records, scored))
                outcomes.append(scored)
                if self._cache is not None and isinstance(scorer, ReviewScorer):
                    sentences.append(_marked_sentences(scorer, values, scored))
                    self._cache.clear()
            for at in sorted(sentences[0].keys() & sentences[-1].keys()) if sentences else ():
                for (label, first), (_, second) in zip(
                    sentences[0][at], sentences[-1][at], strict=True
                ):
                    self.sentences.extend([len(self.ledger) + at, label, first, second])
            self.ledger.add(outcomes, [record.timestamp / 1000 for record in batch.records])
            for sink in sinks:
                sink(batch, outcomes)


def _marked_sentences(
    scorer: ReviewScorer, values: list[bytes], outcomes: list[Outcome]
) -> dict[int, list[tuple[float, float]]]:
    """A label and a score for each sentence. Published parts will not do: marks have cut them."""
    scored = [at for at, outcome in enumerate(outcomes) if isinstance(outcome, dict)]
    reviews: list[Any] = [scorer.parser.parse(values[at]) for at in scored]
    found = {}
    for at, (marked, sentences) in zip(scored, scorer.first_look(reviews), strict=True):
        labels = marked_labels(marked, [(each.start, each.end) for each in sentences])
        found[at] = list(zip(labels, (each.spoiler for each in sentences), strict=True))
    return found
