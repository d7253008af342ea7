"""What every kind's scorer does: validate, score in a batch, and keep a bad record to itself."""

import json
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import Any, ClassVar, Generic, cast

import orjson

from scorers.errors import UnscorableError
from scorers.events.corrections import Corrections
from scorers.events.inputs import Event, Outcome, Rejection, Scored, Unscored, as_result
from scorers.events.json_lines import dump_each
from scorers.events.parsing import E, Parser
from scorers.options import MaskStyle
from scorers.runtime.cache import Cache
from scorers.runtime.model import Model
from scorers.sizes import cut_by_size

log = logging.getLogger("feedscore")

GPU_BATCH_BYTES = 500_000
RECORDS_AT_A_TIME = 4096


@dataclass(frozen=True)
class LiveState:
    """What a worker keeps up to date while its scorers run."""

    cache: Cache | None = None
    corrections: Mapping[str, Corrections] = field(default_factory=dict)
    learnt: Callable[[], Any] = lambda: None
    """Returns what has been learnt from votes so far."""


@dataclass(frozen=True)
class ScorerOptions:
    fields: Mapping[str, str] = field(default_factory=dict)
    """The producer's names for our fields."""
    live: LiveState = field(default_factory=LiveState)
    threshold: float | None = None
    """Replaces the bundle's masking threshold."""
    mask_style: MaskStyle = MaskStyle.PLACEHOLDER
    hide_out_of_scope: bool = True


class Scorer(ABC, Generic[E]):
    schema: type[E]
    score_field: ClassVar[str]
    group_field: ClassVar[str]
    """Of a scored event: what reports slice by."""
    cpu_batch_bytes: ClassVar[int]
    """So much JSON spreads the costs of a batch, and is still soon done."""
    large_bytes: ClassVar[float] = math.inf
    """A larger event takes so long that a worker scores it aside, and lets the others pass."""
    hides: ClassVar[bool] = False
    """Whether its threshold masks text."""

    def __init__(self, model: Model, options: ScorerOptions) -> None:
        self.model, self.live, self.cache = model, options.live, options.live.cache
        self.threshold = model.manifest.threshold
        self.parser = Parser(self.schema, options.fields)
        self.identity = {"name": model.manifest.name, "version": model.manifest.version}

    @property
    def device(self) -> str | None:
        """`None` until the model is open."""
        return self.model.session.device if self.model.is_open else None

    @property
    def batch_bytes(self) -> int:
        return max(self.cpu_batch_bytes, GPU_BATCH_BYTES * self.model.on_gpu)

    def score(self, records: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Return one result for each record, in order: a scored event, or `{"error": cause}`."""
        if isinstance(records, Mapping | str):
            raise TypeError("score() takes a list of records")
        results: list[dict[str, Any]] = []
        unread = iter(records)
        while some := list(islice(unread, RECORDS_AT_A_TIME)):
            try:
                values = dump_each(some)
            except orjson.JSONEncodeError:
                values = list(map(_as_json, some))
            for part in cut_by_size(map(len, values), self.batch_bytes):
                results += map(as_result, self.score_json(values[part]))
        return results

    def score_json(self, values: Sequence[bytes]) -> list[Outcome]:
        return self.score_events(self.parser.parse_all(values))

    def score_events(self, decoded: Sequence[E | Unscored]) -> list[Outcome]:
        """Score the upserts, and pass the rest through. Raises only if the device has failed."""
        if set(map(type, decoded)) == {dict}:
            return self._score_or_bisect(cast(list[E], decoded))
        events = [each for each in decoded if not isinstance(each, Unscored)]
        scored = iter(self._score_or_bisect(events) if events else [])
        return [each if isinstance(each, Unscored) else next(scored) for each in decoded]

    @abstractmethod
    def _score(self, events: list[E], stamp: Scored) -> list[Outcome]:
        """Score valid events, and add `stamp` to each."""

    def _score_or_bisect(self, events: list[E]) -> list[Outcome]:
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        try:
            return self._score(events, {"model": self.identity, "scored_at": now})
        except UnscorableError as error:
            reason, cause = error.reason, str(error)
        except Exception as error:
            # If the references fail too, the fault is the device's and no record is to blame.
            self.model.session.check()
            reason, cause = "model", f"the model failed on this event ({type(error).__name__})"
            if len(events) == 1:
                log.exception("could not score the event with id %r", events[0]["id"])
        if len(events) == 1:
            culprit: Event = events[0]
            return [Rejection(reason, cause, culprit["id"], culprit.get("revision"))]
        half = len(events) // 2
        return self._score_or_bisect(events[:half]) + self._score_or_bisect(events[half:])


def _as_json(record: Mapping[str, Any]) -> bytes:
    try:
        return orjson.dumps(record, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError:
        # What orjson refuses, such as a lone surrogate, must reach validation to be named.
        return json.dumps(record, default=_plain, skipkeys=True).encode()


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else str(value)
