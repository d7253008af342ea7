"""One scorer shared by Kafka and HTTP. A batch is whatever is waiting; there is no timer."""

import asyncio
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple

from scorers import Kind
from scorers.events import Outcome
from scorers.scorer import Scorer
from streams import metrics


class Job(NamedTuple):
    values: list[bytes]
    size: int
    outcomes: asyncio.Future[list[Outcome]]


class Batcher:
    def __init__(self, kind: Kind, scorer: Scorer[Any]) -> None:
        self.kind, self.scorer = kind, scorer
        self.scoring_since: float | None = None
        self.waiting_bytes = 0
        self._waiting: deque[Job] = deque()
        self._arrived = asyncio.Event()
        self._thread = ThreadPoolExecutor(1, kind)

    async def score(self, values: list[bytes]) -> list[Outcome]:
        job = Job(values, sum(map(len, values)), asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        self.waiting_bytes += job.size
        self._arrived.set()
        return await job.outcomes

    async def run(self) -> None:
        """Until the device fails."""
        while await self._arrived.wait():
            self._arrived.clear()
            while self._waiting:
                await self._score_together(self._take())

    def _take(self) -> list[Job]:
        jobs = [self._waiting.popleft()]
        size = jobs[0].size
        while self._waiting and size + self._waiting[0].size <= self.scorer.batch_bytes:
            jobs.append(self._waiting.popleft())
            size += jobs[-1].size
        self.waiting_bytes -= size
        return jobs

    async def _score_together(self, jobs: list[Job]) -> None:
        values = [value for job in jobs for value in job.values]
        metrics.BATCH.labels(self.kind).observe(len(values))
        self.scoring_since = time.monotonic()
        loop = asyncio.get_running_loop()
        outcomes = iter(await loop.run_in_executor(self._thread, self.scorer.score_json, values))
        self.scoring_since = None
        for job in jobs:
            own = list(islice(outcomes, len(job.values)))
            if not job.outcomes.cancelled():
                job.outcomes.set_result(own)
