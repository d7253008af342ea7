"""One scorer shared by Kafka and HTTP. A batch is whatever is waiting; there is no timer."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from scorers import Kind
from scorers.events.inputs import Outcome
from scorers.scorer import Scorer
from streams import metrics

T = TypeVar("T")

INLINE_BYTES = 8000
"""A small model scores so much in about a millisecond, which is not worth a change of thread."""


class ScoringJob(NamedTuple):
    values: list[bytes]
    size: int
    finish: Callable[[list[Outcome]], Any]
    result: asyncio.Future[Any]


class Batcher:
    def __init__(self, kind: Kind, scorer: Scorer[Any]) -> None:
        self.kind, self.scorer = kind, scorer
        """May be replaced at any time. A batch is scored by one scorer."""
        self.scoring_since: float | None = None
        self.waiting_bytes = 0
        self._waiting: deque[ScoringJob] = deque()
        self._arrived = asyncio.Event()
        self._thread = ThreadPoolExecutor(1, kind)

    async def open(self) -> None:
        if not (model := self.scorer.model).is_open:
            await asyncio.wrap_future(self._thread.submit(model.open))

    async def score_at_once(self, values: list[bytes], finish: Callable[[list[Outcome]], T]) -> T:
        """As `score`, but on the event loop if that is quick and cannot block."""
        light = self.scorer.model.small and self.scorer.cache is None and not self.scoring_since
        if light and sum(map(len, values)) < INLINE_BYTES:
            metrics.BATCH.labels(self.kind).observe(len(values))
            return finish(self.scorer.score_json(values))
        return await self.score(values, finish)

    async def score(self, values: list[bytes], finish: Callable[[list[Outcome]], T]) -> T:
        """`finish` runs in the scoring thread, while the outcomes are still in its CPU's cache."""
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        job = ScoringJob(values, sum(map(len, values)), finish, result)
        self._waiting.append(job)
        self.waiting_bytes += job.size
        self._arrived.set()
        return await result

    async def run(self) -> None:
        """Until the device fails."""
        loop = asyncio.get_running_loop()
        while await self._arrived.wait():
            self._arrived.clear()
            while self._waiting:
                jobs, self.scoring_since = self._take(), time.monotonic()
                results = await loop.run_in_executor(self._thread, self._score_together, jobs)
                self.scoring_since = None
                for job, result in zip(jobs, results, strict=True):
                    if not job.result.cancelled():
                        job.result.set_result(result)

    def _take(self) -> list[ScoringJob]:
        jobs = [self._waiting.popleft()]
        size = jobs[0].size
        while self._waiting and size + self._waiting[0].size <= self.scorer.batch_bytes:
            jobs.append(self._waiting.popleft())
            size += jobs[-1].size
        self.waiting_bytes -= size
        return jobs

    def _score_together(self, jobs: list[ScoringJob]) -> list[Any]:
        values = list(chain.from_iterable(job.values for job in jobs))
        metrics.BATCH.labels(self.kind).observe(len(values))
        outcomes = iter(self.scorer.score_json(values))
        return [job.finish(list(islice(outcomes, len(job.values)))) for job in jobs]
