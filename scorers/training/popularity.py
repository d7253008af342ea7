"""Train the popularity model: a title's expected percentile in its community."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional

from model_store.bundle import Bundle
from model_store.manifest import Calibration, Manifest
from scorers.tokens import Floats, Ints
from scorers.training import fitting, tables
from scorers.training.export import export
from scorers.training.fitting import Examples, Schedule
from scorers.training.networks import PopularityNetwork
from scorers.training.pretrained import Pretrained

EPOCHS = 6
FALLBACK_SHARE = 0.1
"""So many titles train as from an unknown community."""
PERIOD_SECONDS = 90 * 86_400
"""Scores drift as a community grows, so a post is ranked among those of its own period."""
PAIR_SECONDS = 1800
FEWEST_PAIRS = 100


def train(job: tables.Job) -> Bundle:
    torch.manual_seed(job.seed)
    posts = pd.concat(
        [read_posts(path) for path in job.files]
        + [read_posts(path).assign(split="test") for path in job.test_files]
    )
    parts = tables.by_split(posts)
    train_posts, dev_posts, test_posts = parts
    communities = sorted(set(train_posts.community))
    number = {community: index for index, community in enumerate(communities, 1)}
    pretrained = Pretrained.load(job.base_model)
    training, dev, test = (
        Examples(
            pretrained.tokenizer,
            part.title.tolist(),
            np.array([number.get(community, 0) for community in part.community]),
        )
        for part in parts
    )

    vectors = pretrained.encoder.embeddings.word_embeddings.weight.detach()
    network = PopularityNetwork(vectors, len(communities))
    percentiles = torch.tensor(train_posts.percentile.to_numpy(), dtype=torch.float32)

    def loss(inputs: dict[str, Tensor], texts: Ints) -> Tensor:
        community = inputs["community"] * (torch.rand(len(texts)) >= FALLBACK_SHARE)
        logit, _ = network(inputs["tokens"], community)
        return functional.binary_cross_entropy_with_logits(logit, percentiles[texts])

    def dev_quality() -> float:
        return float(np.corrcoef(fitting.logits(network, dev), dev_posts.percentile)[0, 1])

    schedule = Schedule(job.epochs or EPOCHS, batch_size=256, learning_rate=2e-3, seed=job.seed)
    fitting.fit(network, training, schedule, loss, dev_quality)

    served = network.for_serving()
    dev_logits = fitting.logits(served, dev)
    as_unknown = Examples(pretrained.tokenizer, test.texts, np.zeros(len(test.texts), np.int64))
    manifest = Manifest(
        kind="posts",
        name=job.name,
        architecture="self-attention and convolution",
        base_model=pretrained.name,
        window=fitting.WINDOW,
        communities=communities,
        calibration=calibrate(dev_logits, dev_posts.percentile.to_numpy()),
        metrics={
            "dev, torch fp32": measure(dev_posts, dev_logits),
            "test, torch fp32, community withheld": measure(
                test_posts, fitting.logits(served, as_unknown)
            ),
        },
        data=job.datasets(posts),
    )
    return export(
        served, manifest, pretrained, dev, test, lambda s: measure(test_posts, s), job.store
    )


def read_posts(path: Path) -> pd.DataFrame:
    posts = tables.read_table(path, ["community", "title", "score", "created_utc"])
    posts["community"] = posts.community.str.casefold()
    posts["score"] = tables.numbers(posts, "score")
    posts["created_utc"] = tables.numbers(posts, "created_utc")
    if "stickied" in posts:
        posts = posts[~posts.stickied.str.lower().isin(["true", "1"])]
    if "split" not in posts:
        posts["split"] = tables.split_at(posts.groupby("community").created_utc.rank(pct=True))
    peers = posts.groupby(["community", "split", posts.created_utc // PERIOD_SECONDS]).score
    posts["percentile"] = (peers.rank() - 0.5) / peers.transform("size")
    return posts


def calibrate(logits: Floats, percentiles: np.ndarray) -> Calibration:
    """Logistic regression on a fraction: each post counts as part success, part failure."""
    fitted = LogisticRegression(C=100).fit(
        np.tile(logits, 2)[:, None],
        np.repeat([1, 0], len(logits)),
        sample_weight=np.concatenate([percentiles, 1 - percentiles]),
    )
    return Calibration(slope=fitted.coef_[0, 0], intercept=fitted.intercept_[0])


def contests(posts: pd.DataFrame) -> list[tuple[int, int]]:
    """(winner, loser) among one community's posts, as Weissburg et al. pair them."""
    posts = posts[posts.score >= 2].sort_values("created_utc", kind="stable")
    rows, times, scores = posts.index, posts.created_utc.tolist(), posts.score.tolist()
    pairs, used = [], set()
    for first in range(len(rows)):
        for second in range(first + 1, len(rows)):
            if first in used or times[second] - times[first] > PAIR_SECONDS:
                break
            loser, winner = sorted((first, second), key=scores.__getitem__)
            clear = scores[winner] > 2 * scores[loser] and scores[winner] >= scores[loser] + 20
            if clear and second not in used:
                used |= {first, second}
                pairs.append((rows[winner], rows[loser]))
    return pairs


def measure(posts: pd.DataFrame, scores: np.ndarray) -> dict[str, float]:
    metrics = {"spearman": posts.percentile.corr(pd.Series(scores), method="spearman")}
    accuracies = []
    for community, its_posts in posts.groupby("community"):
        if len(pairs := np.array(contests(its_posts))) >= FEWEST_PAIRS:
            accuracies.append((np.sign(scores[pairs[:, 0]] - scores[pairs[:, 1]]).mean() + 1) / 2)
            metrics[f"pairwise accuracy, {community}"] = accuracies[-1]
            metrics[f"pairs, {community}"] = len(pairs)
    if accuracies:
        metrics["pairwise accuracy, mean"] = np.mean(accuracies)
    return {name: round(float(value), 4) for name, value in metrics.items() if np.isfinite(value)}
