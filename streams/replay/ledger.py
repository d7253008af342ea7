"""A few numbers for each record of a replay, and which records are the latest for their id."""

import heapq
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from scorers.evaluation.report import Row
from scorers.events.inputs import Deletion, Outcome, Rejection, Scored, Totals
from scorers.events.ordering import Effect, Latest, Version
from scorers.events.timestamps import epoch_seconds
from streams.kafka.backlog import Chunk
from streams.kafka.codecs import Codec

SCORED, REJECTED, DELETED, SUPERSEDED, VOTE = range(5)
EFFECTS = {SCORED: Effect.UPSERT, REJECTED: Effect.EVICT, DELETED: Effect.DELETE}
STATES = ["scored", "rejected", "deleted", "superseded", "votes"]
VERSION = ["state", "revision", "partition", "offset", "timestamp", "by_key", "unrelated_key"]
NO_REVISION = -1
SHOWN_CHARACTERS = 300
KEPT_DISAGREEMENTS = 500
"""More than are shown, since some will turn out to be superseded."""

ENTRY = np.dtype(
    [
        ("id", np.int64),
        ("revision", np.int64),
        ("time", np.float64),
        ("scores", np.float32, 2),
        ("group", np.int32),
        ("masks", np.uint16, 2),
        ("state", np.uint8),
        ("partition", np.int32),
        ("offset", np.int64),
        ("timestamp", np.int64),
        ("by_key", np.bool_),
        ("unrelated_key", np.bool_),
    ]
)
"""`id` is a hash, and `masks` counts the sentences that the second model gains and loses."""


class Ledger:
    def __init__(self, score_field: str, group_field: str) -> None:
        self._score_field, self._group_field = score_field, group_field
        self._entries = bytearray()
        self._disagreements: list[tuple[float, int, Row]] = []
        self.groups: dict[str, int] = {}
        self.causes: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._entries) // ENTRY.itemsize

    def add(self, outcomes: Sequence[list[Outcome]], chunk: Chunk, codec: Codec[Any]) -> None:
        """`outcomes` has a list for each model."""
        rows = [
            (
                *self._entry(first, second, record.timestamp / 1000),
                *codec.version(chunk.tp.partition, record, first)[1][2:],
            )
            for first, second, record in zip(outcomes[0], outcomes[-1], chunk.records, strict=True)
        ]
        entries = np.array(rows, ENTRY)
        gaps = np.abs(np.diff(entries["scores"])[:, 0])
        bar = self._disagreements[0][0] if len(self._disagreements) >= KEPT_DISAGREEMENTS else 0
        widest = np.argsort(-gaps, kind="stable")[:KEPT_DISAGREEMENTS]
        for at in widest[gaps[widest] > bar].tolist():
            [event] = codec.decode([chunk.records[at]])
            shown = self._shown(event, outcomes[0][at], outcomes[-1][at])
            found = float(gaps[at]), len(self) + at, shown
            full = len(self._disagreements) >= KEPT_DISAGREEMENTS
            (heapq.heappushpop if full else heapq.heappush)(self._disagreements, found)
        self._entries += entries.tobytes()

    def _entry(self, first: Outcome, second: Outcome, time: float) -> tuple[Any, ...]:
        if isinstance(first, dict) and isinstance(second, dict):
            created, revision = first.get("created_at"), first.get("revision")
            name = first.get(self._group_field)
            return (
                hash(str(first["id"])),
                NO_REVISION if revision is None else revision,
                time if created is None else epoch_seconds(created),
                (first[self._score_field], second[self._score_field]),
                self.groups.setdefault("" if name is None else str(name), len(self.groups)),
                _masks_gained_and_lost(first, second) if "sentences" in first else (0, 0),
                SCORED,
            )
        if isinstance(first, Totals):
            return 0, NO_REVISION, time, (0, 0), 0, (0, 0), VOTE
        # What either model rejects is out of the comparison.
        unscored: Deletion | Rejection = second if isinstance(first, dict) else first  # type: ignore[assignment]
        if isinstance(unscored, Rejection):
            self.causes[unscored.reason] = self.causes.get(unscored.reason, 0) + 1
        # Rejections with no id share this one, which is harmless: none of them was scored.
        id_ = 0 if unscored.id is None else hash(str(unscored.id))
        revision = NO_REVISION if unscored.revision is None else unscored.revision
        state = DELETED if isinstance(unscored, Deletion) else REJECTED
        return id_, revision, time, (0, 0), 0, (0, 0), state

    def _shown(self, event: Any, first: Any, second: Any) -> Row:
        row = {name: first.get(name) for name in ("id", self._group_field)}
        scores = {"model": first[self._score_field], "against": second[self._score_field]}
        if "sentences" not in first:
            return row | {"title": first.get("title")} | scores
        # A review's score is its highest sentence's, so that is the one to judge.
        top = max([*first["sentences"], *second["sentences"]], key=itemgetter("spoiler"))
        return (
            row | {"sentence": event["text"][top["start"] : top["end"]][:SHOWN_CHARACTERS]} | scores
        )

    def settle(self) -> np.ndarray:
        """Return the entries, with each scored one that is not its id's latest marked as
        superseded.
        """
        entries = np.frombuffer(self._entries, ENTRY)
        order = np.argsort(entries["id"], kind="stable")
        ids = entries["id"][order]
        repeats = ids[1:] == ids[:-1]
        contested = np.append(repeats, False) | np.append(False, repeats)
        for _, rows in groupby(order[contested[: len(order)]], entries["id"].__getitem__):
            _supersede(entries, list(rows))
        return entries

    def disagreements(self, entries: np.ndarray, most: int) -> list[Row]:
        ranked = heapq.nlargest(KEPT_DISAGREEMENTS, self._disagreements)
        return [row for _, at, row in ranked if entries["state"][at] == SCORED][:most]


def _supersede(entries: np.ndarray, rows: list[int]) -> None:
    """Mark all of one id's scored records but the latest."""
    latest = Latest[int]()
    for row, entry in zip(rows, entries[rows][VERSION].tolist(), strict=True):
        state, revision, *position = entry
        if state != VOTE:
            latest.add(
                Version(EFFECTS[state], None if revision == NO_REVISION else revision, *position),
                row,
            )
    for row in rows:
        if row != latest.item and entries["state"][row] == SCORED:
            entries["state"][row] = SUPERSEDED


def _masks_gained_and_lost(first: Scored, second: Scored) -> tuple[int, int]:
    one, other = (
        {(part["start"], part["end"]) for part in event["sentences"] if part["masked"]}
        for event in (first, second)
    )
    return min(len(other - one), 65_535), min(len(one - other), 65_535)
