"""What every kind's scorer does: validate, score in a batch, and keep a bad record to itself."""

import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar, Generic

import orjson

from scorers.batching import cut_by_size
from scorers.errors import OverLimitError
from scorers.events import Deletion, Event, Outcome, Rejection, Scored, as_result
from scorers.model import Model
from scorers.parsing import E, Parser

log = logging.getLogger("feedscore")


class Scorer(ABC, Generic[E]):
    schema: type[E]
    score_field: ClassVar[str]
    batch_bytes: ClassVar[int]
    """So much JSON spreads the costs of a batch, and is still soon done."""
    threshold: float | None = None

    def __init__(self, model: Model, fields: Mapping[str, str]) -> None:
        self.model = model
        self.parser = Parser(self.schema, fields)
        self.identity = {"name": model.manifest.name, "version": model.manifest.version}

    @property
    def device(self) -> str:
        return self.model.session.device

    def score(self, records: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """One result for each record, in order: a scored event, or `{"error": cause}`."""
        if isinstance(records, Mapping | str):
            raise TypeError("score() takes a list of records")
        values = [_as_json(record) for record in records]
        return [
            as_result(outcome)
            for part in cut_by_size(map(len, values), self.batch_bytes)
            for outcome in self.score_json(values[part])
        ]

    def score_json(self, values: Sequence[bytes]) -> list[Outcome]:
        """One outcome for each JSON document. It raises only if the device has failed."""
        parsed = list(map(self.parser.parse, values))
        events = [event for event in parsed if isinstance(event, dict)]
        outcomes = self._score_or_bisect(events) if events else []  # type: ignore[arg-type]
        if len(events) == len(parsed):
            return outcomes
        scored = iter(outcomes)
        return [each if isinstance(each, Deletion | Rejection) else next(scored) for each in parsed]

    @abstractmethod
    def _score(self, events: list[E], stamp: Scored) -> list[Outcome]:
        """Score valid events, and add `stamp` to each."""

    def _score_or_bisect(self, events: list[E]) -> list[Outcome]:
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        try:
            return self._score(events, {"model": self.identity, "scored_at": now})
        except OverLimitError as error:
            reason, cause = "too_large", str(error)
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
