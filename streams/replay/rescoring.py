"""Feed every record to each model, keep its numbers, and pass its results on if asked."""

import time
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from aiokafka import TopicPartition

from scorers import Kind
from scorers.evaluation.overlap import Overlap
from scorers.events.corrections import Corrections
from scorers.events.event_files import read_events
from scorers.events.files import DataSource
from scorers.events.inputs import Outcome
from scorers.reviews.dataset import sentence_labels
from scorers.reviews.scorer import ReviewScorer
from scorers.reviews.sentence_scores import as_received
from scorers.scorer import Scorer
from scorers.sizes import cut_by_size
from streams.kafka.backlog import Chunk, record_sizes
from streams.kafka.codecs import Codec
from streams.kafka.range_reader import TopicRange
from streams.kafka.records import LocalRecord
from streams.replay.ledger import Ledger

Sink = Callable[[Chunk, list[list[Outcome]]], None]


def topic_batches(topic_range: TopicRange, size: int) -> Iterator[Chunk]:
    for run in topic_range.runs():
        for part in cut_by_size(record_sizes(run.records), size):
            yield Chunk(run.where, run.records[part], topic_id=topic_range.topic_id)


def file_batches(source: DataSource, kind: Kind, scorer: Scorer[Any]) -> Iterator[Chunk]:
    read = 0
    for values in read_events(source, kind, scorer.parser, scorer.batch_bytes):
        numbers = range(read, read := read + len(values))
        yield Chunk(TopicPartition(source.name, 0), list(map(LocalRecord, numbers, values)))


class BatchCache(dict[str, bytes]):
    """Lets a batch's sentences be asked for again at no cost."""

    def get(self, keys: Sequence[str]) -> list[bytes | None]:  # type: ignore[override]
        return [dict.get(self, key) for key in keys]

    def put(self, entries: Mapping[str, bytes]) -> None:
        self.update(entries)


class Rescoring:
    def __init__(
        self,
        kind: Kind,
        scorers: list[Scorer[Any]],
        codec: Codec[Any],
        cache: BatchCache | None,
        corrections: Mapping[str, Corrections] | None = None,
    ) -> None:
        """With `cache`, which the scorers must share, sentences are labelled too.

        Their labels are the `corrections`, or else the authors' marks.
        """
        self.kind, self.scorers, self._cache = kind, scorers, cache
        self._corrections, self.codec = corrections, codec
        self.ledger = Ledger(scorers[0].score_field, scorers[0].group_field)
        self.overlaps = [Overlap(each.model.manifest.trained_on) for each in scorers]
        self.seconds = [0.0] * len(scorers)
        self.sentences = array("d")
        """For each: its record's number, its label, and both scores."""

    def run(self, batches: Iterator[Chunk], sinks: list[Sink]) -> None:
        for batch in batches:
            decoded = self.codec.decode(batch.records)
            for overlap in self.overlaps:
                overlap.add(e.get("text") or e.get("title") for e in decoded if isinstance(e, dict))
            outcomes, sentences = [], []
            for number, scorer in enumerate(self.scorers):
                started = time.perf_counter()
                scored = scorer.score_events(decoded)
                self.seconds[number] += time.perf_counter() - started
                outcomes.append(scored)
                if self._cache is not None and isinstance(scorer, ReviewScorer):
                    sentences.append(self._labelled_sentences(scorer, decoded, scored))
                    self._cache.clear()
            for at in sorted(sentences[0].keys() & sentences[-1].keys()) if sentences else ():
                for (label, first), (_, second) in zip(
                    sentences[0][at], sentences[-1][at], strict=True
                ):
                    self.sentences.extend([len(self.ledger) + at, label, first, second])
            self.ledger.add(outcomes, batch, self.codec)
            for sink in sinks:
                sink(batch, outcomes)

    def _labelled_sentences(
        self, scorer: ReviewScorer, decoded: list[Any], outcomes: list[Outcome]
    ) -> dict[int, list[tuple[float, float]]]:
        """Return a label and a score for each whole sentence, where events have only its parts."""
        scored = [at for at, outcome in enumerate(outcomes) if isinstance(outcome, dict)]
        found = {}
        for at, (marked, results) in zip(
            scored, scorer.first_look([decoded[at] for at in scored]), strict=True
        ):
            id_, corrections = str(decoded[at]["id"]), None
            if self._corrections is not None:
                corrections = self._corrections.get(id_, Corrections(id_))
            sentences = as_received(marked.visible, results)
            spans = [(each.start, each.end, each.text) for each in sentences]
            labels = sentence_labels(marked, spans, corrections)
            found[at] = list(zip(labels, (each.spoiler for each in sentences), strict=True))
        return found
