"""Prometheus metrics. Each is updated once for a batch, never for an event."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike, NDArray
from prometheus_client import REGISTRY, Counter, Gauge, Histogram, disable_created_metrics
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

disable_created_metrics()  # type: ignore[no-untyped-call]


class BulkHistogram(Collector):
    """A histogram by kind that takes a whole array at a time."""

    def __init__(self, name: str, help_: str, bounds: Sequence[float]) -> None:
        self._name, self._help, self.bounds = name, help_, list(bounds)
        self.counts: dict[str, NDArray[np.int64]] = {}
        self._sums: dict[str, float] = {}
        REGISTRY.register(self)

    def observe(self, kind: str, values: ArrayLike) -> None:
        values = np.asarray(values, np.float64)
        counts = np.bincount(np.searchsorted(self.bounds, values), minlength=len(self.bounds) + 1)
        self._sums[kind] = self._sums.get(kind, 0.0) + values.sum()
        self.counts[kind] = self.counts.get(kind, 0) + counts

    def collect(self) -> Iterator[HistogramMetricFamily]:
        family = HistogramMetricFamily(self._name, self._help, labels=["kind"])
        edges = [*map(str, self.bounds), "+Inf"]
        for kind, counts in list(self.counts.items()):
            buckets = list(zip(edges, accumulate(counts.tolist()), strict=True))
            family.add_metric([str(kind)], buckets, self._sums[kind])
        yield family


SECONDS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 15.0, 60.0]

EVENTS = Counter("feedscore_events", "Kafka records delivered", ["kind", "outcome"])
REJECTIONS = Counter("feedscore_rejections", "Kafka records rejected", ["kind", "cause"])
SKIPPED = Counter("feedscore_skipped_records", "Offsets that retention removed unread", ["topic"])
CORRECTIONS = Counter("feedscore_corrections", "Corrections by moderators", ["action"])
LABELS = Gauge("feedscore_labels_learnt", "Posts that the online learner has seen")
LEARNT_COMMUNITIES = Gauge("feedscore_communities_learnt", "Those in which the learner is in use")
REDIS_EVICTED = Gauge(
    "feedscore_redis_evicted_keys", "Keys that Redis has evicted since it started"
)
CACHE = Counter("feedscore_cache_lookups", "Texts looked up in the cache", ["kind", "result"])
REQUESTS = Counter("feedscore_http_requests", "HTTP requests", ["route", "status"])
LAG = Gauge("feedscore_lag", "Records not yet delivered, in this worker's partitions", ["kind"])
MODEL = Gauge("feedscore_model", "The model in use", ["kind", "name", "version", "device"])
MODEL_STALE = Gauge("feedscore_model_stale", "1 while a promoted model fails to load", ["kind"])
REDIS_UP = Gauge("feedscore_redis_up", "0 while Redis takes no writes", ["kind"])
REDIS_MISSING = Gauge("feedscore_redis_missing", "Outputs that Redis is known to lack", ["kind"])
SHADOW = Counter("feedscore_shadow_events", "Events sampled for the candidate", ["kind", "outcome"])
SHADOW_MASKS = Counter("feedscore_shadow_masks_differ", "Reviews that it masks otherwise", ["kind"])
SHADOW_FAILURES = Counter("feedscore_shadow_failures", "Times that the shadow stopped", ["kind"])
STAGE = Histogram(
    "feedscore_stage_seconds", "Time of a batch in each stage", ["kind", "stage"], buckets=SECONDS
)
BATCH = Histogram(
    "feedscore_batch_size", "Events scored together", ["kind"], buckets=[4**n for n in range(8)]
)
AGE = BulkHistogram(
    "feedscore_event_age_seconds",
    "From a record's Kafka timestamp to its confirmed output",
    [*SECONDS, 600.0, 3600.0],
)
SCORES = BulkHistogram(
    "feedscore_score", "Each kind's score", [0.01, 0.02, 0.05, *(n / 10 for n in range(1, 11))]
)
SHADOW_DIFFERENCE = BulkHistogram(
    "feedscore_shadow_difference",
    "How far the candidate's score lies from the live one",
    [0.0, 0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5],
)
