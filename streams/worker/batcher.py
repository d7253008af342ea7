"""One scorer shared by Kafka and HTTP. A batch is whatever is waiting; there is no timer."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from scorers import Kind
from scorers.events.inputs import Outcome
from scorers.runtime.cancellation import Abandoned, is_abandoned
from scorers.scorer import Scorer
from scorers.sizes import SizedQueue
from streams import metrics

T = TypeVar("T")
Decode = Callable[[], Sequence[Any]]
Finish = Callable[[list[Outcome]], T]

INLINE_BYTES = 100_000
"""A small model scores this much in about 10 ms.

In a thread, it would compete with the event loop, which would go on fetching a few at a time.
"""


class ScoringJob(NamedTuple):
    decode: Decode
    finish: Finish[Any]
    result: asyncio.Future[Any]


class ScoringThread:
    def __init__(self, name: str) -> None:
        self.executor = ThreadPoolExecutor(1, name)
        self.waiting = SizedQueue[ScoringJob]()
        self.arrived = asyncio.Event()
        self.busy_since: float | None = None


class Batcher:
    def __init__(self, kind: Kind, scorer: Scorer[Any]) -> None:
        self.kind, self.scorer = kind, scorer
        """It may be replaced at any time. A batch is scored by one scorer."""
        self._usual, self._large = ScoringThread(kind), ScoringThread(f"large {kind}")

    @property
    def scoring_since(self) -> float | None:
        return min(filter(None, [self._usual.busy_since, self._large.busy_since]), default=None)

    def waiting_bytes(self, large: bool) -> int:
        return (self._large if large else self._usual).waiting.size

    async def open(self) -> None:
        if not (model := self.scorer.model).is_open:
            await asyncio.wrap_future(self._usual.executor.submit(model.open))

    async def score(self, decode: Decode, size: int, finish: Finish[T], large: bool = False) -> T:
        """Decode, score and finish in a scoring thread. Cancelling this stops the work.

        A `large` job has a thread of its own, so that the others pass it.
        """
        thread = self._large if large else self._usual
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        thread.waiting.put(ScoringJob(decode, finish, result), size)
        thread.arrived.set()
        return await result

    async def score_at_once(
        self, decode: Decode, size: int, finish: Finish[T], large: bool = False
    ) -> T:
        """Score as `score` does, but on the event loop if that is quick and cannot block."""
        light = self.scorer.model.small and self.scorer.cache is None and not self.scoring_since
        if light and size < INLINE_BYTES:
            return self._score_together([decode], [finish])[0]
        return await self.score(decode, size, finish, large)

    async def run(self) -> None:
        """Score queued jobs forever. Raises `DeviceError` if inference breaks."""
        await asyncio.gather(self._run(self._usual), self._run(self._large))

    async def _run(self, thread: ScoringThread) -> None:
        while await thread.arrived.wait():
            thread.arrived.clear()
            while thread.waiting:
                taken = thread.waiting.take(self.scorer.batch_bytes)
                if jobs := [job for job in taken if not job.result.cancelled()]:
                    thread.busy_since = time.monotonic()
                    results = await asyncio.wrap_future(thread.executor.submit(self._attempt, jobs))
                    thread.busy_since = None
                    for job, result in zip(jobs, results, strict=False):
                        if not job.result.cancelled():
                            job.result.set_result(result)

    def _attempt(self, jobs: list[ScoringJob]) -> list[Any]:
        is_abandoned.set(lambda: all(job.result.cancelled() for job in jobs))
        try:
            return self._score_together([job.decode for job in jobs], [job.finish for job in jobs])
        except Abandoned:
            return []

    def _score_together(self, decodes: list[Decode], finishes: list[Finish[T]]) -> list[T]:
        decoded = [decode() for decode in decodes]
        events = list(chain.from_iterable(decoded))
        metrics.BATCH.labels(self.kind).observe(len(events))
        outcomes = iter(self.scorer.score_events(events))
        pairs = zip(finishes, decoded, strict=True)
        return [finish(list(islice(outcomes, len(own)))) for finish, own in pairs]
