"""How well scores order posts."""

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from scorers.evaluation import inference
from scorers.evaluation.bootstrap import Measure, Numbers, Scores, Statistic, mean_of
from scorers.posts.dataset import percentiles
from scorers.runtime.tokenizers.tokens import Ints

HEADLINE = "pairwise accuracy"
PAIR_SECONDS = 1800
MIN_PAIRS = 100
MAX_SLICES = 20
TOP = 10
DAY_SECONDS = 86_400

predict = inference.predict


def measures(posts: pd.DataFrame) -> Iterator[Measure]:
    """Measure each source that has both spoilers and clean text. The index counts from 0."""
    posts = posts[posts.label.notna()]
    if "contest" in posts:
        for source, headlines in posts[posts.contest.notna()].groupby("source"):
            yield from _headline_measures(source, headlines)
        posts = posts[posts.contest.isna()]
    if posts.empty:
        return
    communities = dict(list(posts.groupby("community", observed=True)))
    pairs = {name: contests(some) for name, some in communities.items()}
    busy = {name: some for name, some in pairs.items() if len(some) >= MIN_PAIRS}
    if len(busy) > 1:
        yield _pairwise("mean of communities", list(busy.values()))
    elif any(map(len, pairs.values())):
        yield _pairwise("all", [np.concatenate(list(pairs.values()))])
    yield _spearman("all", posts)
    yield from _ndcg("all", posts)
    largest = sorted(communities, key=lambda name: -len(communities[name]))[:MAX_SLICES]
    for name in sorted(largest) if len(communities) > 1 else ():
        if name in busy:
            yield _pairwise(name, [busy[name]])
        yield _spearman(name, communities[name])


def late_measures(outcomes: pd.DataFrame) -> Iterable[Measure]:
    times = outcomes.time.replace(0, np.nan)
    posts = pd.DataFrame(
        {"community": outcomes.group, "score": outcomes.value, "created_at": times}
    )
    return measures(posts.assign(label=percentiles(posts, [posts.community])))


def contests(posts: pd.DataFrame) -> Ints:
    """Return (winner, loser) rows among one community's posts, as Weissburg et al. pair them."""
    posts = posts[(posts.score >= 2) & posts.created_at.notna()]
    posts = posts.sort_values("created_at", kind="stable")
    times, scores = posts.created_at.to_numpy(), posts.score.to_numpy()
    ends = np.searchsorted(times, times + PAIR_SECONDS, "right")
    # An unused post's score, and NaN once it is paired, which fails every comparison.
    unused = scores.astype(np.float64)
    pairs = []
    for first, (score, end) in enumerate(zip(scores.tolist(), ends.tolist(), strict=True)):
        start, step = first + 1, 64
        while start < end and unused[first] == score:
            later = unused[start : min(start + step, end)]
            high, low = np.maximum(later, score), np.minimum(later, score)
            clear = (high > 2 * low) & (high >= low + 20)
            if clear[place := clear.argmax()]:
                second = start + place
                unused[first] = unused[second] = np.nan
                pairs.append((first, second) if score > scores[second] else (second, first))
            start, step = start + step, step * 8
    return posts.index.to_numpy()[np.array(pairs, np.int64).reshape(-1, 2)]


def _right(scores: Scores, pairs: Ints) -> Numbers:
    """A tie counts as half."""
    return (np.sign(scores.values[pairs[:, 0]] - scores.values[pairs[:, 1]]) + 1) / 2


def _pairwise(name: str, groups: list[Ints]) -> Measure:
    pairs = np.concatenate(groups)
    group = np.repeat(np.arange(len(groups)), list(map(len, groups)))

    def of(scores: Scores) -> Statistic:
        right = _right(scores, pairs)
        return lambda drawn: (np.bincount(group, drawn * right) / np.bincount(group, drawn)).mean()

    return Measure(HEADLINE, name, np.arange(len(pairs)), of)


def _spearman(name: str, posts: pd.DataFrame) -> Measure:
    """Correlate with the percentile in the community. Resamples keep the whole's ranks."""
    rows, truth = posts.index.to_numpy(), posts.label.rank(pct=True).to_numpy()

    def of(scores: Scores) -> Statistic:
        ranks = pd.Series(scores.values[rows]).rank(pct=True).to_numpy()
        moments = np.array([ranks, truth, ranks * truth, ranks**2, truth**2])

        def correlation(weights: Numbers) -> float:
            x, y, xy, xx, yy = moments @ weights / weights.sum()
            return float((xy - x * y) / np.sqrt((xx - x * x) * (yy - y * y)))

        return correlation

    return Measure("Spearman", name, np.arange(len(rows)), of)


def _ndcg(name: str, posts: pd.DataFrame) -> Iterator[Measure]:
    """Measure each community's posts on each day, with the percentile as the gain."""
    days = posts.groupby(
        [posts.community, posts.created_at.fillna(0) // DAY_SECONDS], observed=True
    )
    feed = days.ngroup()[days.label.transform("size") > TOP]
    if feed.empty:
        return
    gains = posts.label[feed.index]

    def discounted(values: pd.Series) -> Numbers:
        place = values.groupby(feed).rank(method="first", ascending=False)
        return (gains * (place <= TOP) / np.log2(place + 1)).groupby(feed).sum().to_numpy()

    best = discounted(gains)

    def of(scores: Scores) -> Statistic:
        return mean_of(discounted(pd.Series(scores.values[feed.index], feed.index)) / best)

    yield Measure(f"NDCG@{TOP}", name, np.arange(len(best)), of)


def _headline_measures(source: str, headlines: pd.DataFrame) -> Iterator[Measure]:
    """Measure every pair in a contest, and those whose click rates differ at p < 0.05."""
    rate, shown = headlines.label.to_dict(), headlines.impressions.to_dict()
    rows = []
    for contest, arms in enumerate(headlines.groupby("contest").groups.values()):
        for winner, loser in combinations(sorted(arms, key=rate.get, reverse=True), 2):
            variance = sum(rate[arm] * (1 - rate[arm]) / shown[arm] for arm in (winner, loser))
            if gap := rate[winner] - rate[loser]:
                rows.append((winner, loser, contest, gap**2 > 1.96**2 * variance))
    every = np.array(rows, np.int64).reshape(-1, 4)
    for name, pairs in (source, every), (f"{source}, clear winners", every[every[:, 3] == 1]):
        if len(pairs):
            clusters = pd.factorize(pairs[:, 2])[0]
            yield Measure(HEADLINE, name, clusters, lambda s, p=pairs: mean_of(_right(s, p)))  # type: ignore[misc]
