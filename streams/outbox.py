"""Turn a batch's outcomes into what Redis and the output topics receive."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import islice

import numpy as np
import orjson
from numpy.typing import NDArray

from scorers.events import MAX_NAME_CHARACTERS, Deletion, Outcome, Rejection, Scored, epoch_seconds
from scorers.lines import dump_each
from scorers.outputs import Source
from streams.chunks import Chunk, Record
from streams.publisher import Batches, Message, Publisher
from streams.settings import REJECTED_TOPIC
from streams.store import About, Writes

DELETED_HEADER = "feedscore.deleted"
REJECTED_VALUE_BYTES = 8192
SURELY_FITS_BYTES = 50_000
LAST_IDS = 12


@dataclass(frozen=True)
class Parcel:
    """A batch in a few large objects, so that the event loop does nothing for each record."""

    writes: Writes
    batches: Batches
    scores: NDArray[np.float64]
    timestamps: NDArray[np.float64]
    last_ids: list[str]
    deletions: int
    rejections: Counter[str]


class Outbox:
    def __init__(self, publisher: Publisher, topic: str, score_field: str) -> None:
        self._publisher, self._topic, self._score_field = publisher, topic, score_field
        self._about: list[About] = []
        self._values: list[bytes] = []
        self._scored: dict[int, list[Message]] = defaultdict(list)
        self._rejected: dict[int, list[Message]] = defaultdict(list)
        self._scores: list[float] = []
        self._deletions = 0
        self._rejections: Counter[str] = Counter()

    def pack(self, chunks: list[Chunk], outcomes: list[Outcome]) -> Parcel:
        remaining = iter(outcomes)
        for chunk in chunks:
            self._add(chunk, list(islice(remaining, len(chunk.records))))
        pack = self._publisher.pack
        return Parcel(
            writes=Writes.of(self._about, self._values),
            batches=pack(self._topic, self._scored) | pack(REJECTED_TOPIC, self._rejected),
            scores=np.array(self._scores, np.float64),
            timestamps=np.array([r.timestamp for each in chunks for r in each.records], np.float64),
            last_ids=[about[0] for about in self._about[-LAST_IDS:]],
            deletions=self._deletions,
            rejections=self._rejections,
        )

    def _add(self, chunk: Chunk, outcomes: list[Outcome]) -> None:
        topic, partition = chunk.tp
        sources: list[Source] = [
            {"topic": topic, "partition": partition, "offset": record.offset}
            for record in chunk.records
        ]
        for outcome, source in zip(outcomes, sources, strict=True):
            if isinstance(outcome, dict):
                outcome["source"] = source
        scored = self._scored[partition]
        for record, source, outcome, value in zip(
            chunk.records, sources, outcomes, dump_each(outcomes), strict=True
        ):
            if not isinstance(outcome, dict):
                self._add_unscored(record, source, outcome)
                continue
            id_ = str(outcome["id"])
            message = key, _, headers = record.key or id_.encode(), value, record.headers
            small = len(value) + len(key) < SURELY_FITS_BYTES and not headers
            if small or self._publisher.fits(message):
                scored.append(message)
                self._about.append(
                    _place(id_, outcome, record) if "popularity" in outcome else (id_,)
                )
                self._values.append(value)
                self._scores.append(outcome[self._score_field])
            else:
                self._reject(record, source, self._too_large(id_, outcome.get("revision")))

    def _add_unscored(self, record: Record, source: Source, outcome: Deletion | Rejection) -> None:
        if record.value is None:
            keyless = Rejection("invalid", "a tombstone needs the id as its key")
            outcome = Deletion(id_) if (id_ := _id_in_key(record)) else keyless
        if isinstance(outcome, Rejection):
            self._reject(record, source, outcome)
            return
        marker = self._mark(True, outcome.id, outcome.revision, source)
        headers = [*record.headers, (DELETED_HEADER, marker)]
        tombstone = record.key or str(outcome.id).encode(), None, headers
        if self._publisher.fits(tombstone):
            self._scored[source["partition"]].append(tombstone)
            self._deletions += 1
        else:
            self._reject(record, source, self._too_large(outcome.id, outcome.revision))

    def _too_large(self, id_: str | int, revision: int | None) -> Rejection:
        cause = (
            f"the output is over {self._publisher.max_bytes} bytes even compressed: raise the "
            "topic's max.message.bytes and FEEDSCORE_MAX_MESSAGE_BYTES"
        )
        return Rejection("too_large", cause, id_, revision)

    def _reject(self, record: Record, source: Source, rejection: Rejection) -> None:
        # The entry would go on showing text that its author has since changed.
        if (id_ := _id_in_key(record) if rejection.id is None else rejection.id) is not None:
            self._mark(False, id_, rejection.revision, source)
        value = record.value
        start = (
            None
            if value is None
            else value[:REJECTED_VALUE_BYTES].decode(errors="backslashreplace")
        )
        report = orjson.dumps({"source": source, "cause": rejection.cause, "value": start})
        message = record.key, report, record.headers
        fitting = message if self._publisher.fits(message) else (None, report, [])
        self._rejected[source["partition"]].append(fitting)
        self._rejections[rejection.reason] += 1

    def _mark(self, deleted: bool, id_: str | int, revision: int | None, source: Source) -> bytes:
        """`deleted` is false for an eviction, which a mended event of the same revision undoes."""
        marker = orjson.dumps(
            {"deleted": deleted, "revision": revision, "id": id_, "source": source}
        )
        self._about.append((str(id_),))
        self._values.append(marker)
        return marker


def _place(id_: str, post: Scored, record: Record) -> About:
    created_at = post.get("created_at")
    created = None if created_at is None else epoch_seconds(created_at)
    return id_, post["community"], post["popularity"], created, record.timestamp


def _id_in_key(record: Record) -> str | None:
    try:
        id_ = (record.key or b"").decode()
    except UnicodeDecodeError:
        return None
    return id_ if 0 < len(id_) <= MAX_NAME_CHARACTERS else None
