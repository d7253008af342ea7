import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn import metrics

from scorers.evaluation.bootstrap import Scores, compare, estimate
from scorers.posts import metrics as popularity
from scorers.reviews import metrics as spoilers


@pytest.mark.parametrize("seed", range(5))
def test_weighted_areas_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    labels, weights = random.integers(0, 2, 300) * 1.0, random.integers(0, 4, 300) * 1.0
    values = (random.random(300) + labels / 3).round(1)
    for ours, theirs in [
        (spoilers.roc_auc, metrics.roc_auc_score),
        (spoilers.pr_auc, metrics.average_precision_score),
    ]:
        expected = theirs(labels, values, sample_weight=weights)
        assert ours(Scores(values), labels)(weights) == pytest.approx(expected)


def test_spearman_and_ndcg_agree_with_the_libraries():
    random = np.random.default_rng(0)
    posts = pd.DataFrame(
        {"label": random.random(50), "community": "a", "created_at": 0, "score": 1}
    )
    values = posts.label.to_numpy() + random.random(50)
    found = {
        each.measure: each.value for each in estimate(popularity.measures(posts), Scores(values))
    }
    assert found == {
        "Spearman": round(spearmanr(values, posts.label).statistic, 4),
        "NDCG@10": round(metrics.ndcg_score([posts.label], [values], k=10), 4),
    }


def test_posts_are_paired_as_the_study_pairs_them():
    posts = pd.DataFrame(
        {"created_at": [0, 5, 10, 20, 30, 2000], "score": [10, 1, 25, 31, 50, 900]}
    )
    assert popularity.contests(posts).tolist() == [[3, 0]]


def sentences(repeats):
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 200) * 1.0
    table = pd.DataFrame({"label": labels, "cluster": range(200), "source": "a"})
    table["value"] = labels / 3 + random.random(200)
    return table.loc[table.index.repeat(repeats)].reset_index(drop=True)


def test_more_sentences_from_the_same_reviews_do_not_narrow_an_interval():
    one, many = (
        estimate(spoilers.measures(table), Scores(table.value.to_numpy(), 0.5))[0]
        for table in map(sentences, (1, 10))
    )
    assert one.low < one.value < one.high
    assert (one.low, one.high) == (many.low, many.high)


def test_a_difference_is_paired():
    table = sentences(1)
    values = table.value.to_numpy()
    found, *_ = compare(
        spoilers.measures(table),
        Scores(values, 0.5),
        Scores(values + table.label.to_numpy() / 50, 0.5),
    )
    assert found.against.low < found.model.high
    assert found.difference.low > 0
