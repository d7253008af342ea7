import random

import pytest

from scorers.posts.features import features
from scorers.posts.learning import Learner
from scorers.posts.scorer import PostScorer
from scorers.scorer import LiveState, ScorerOptions

BORN = 1_700_000_000
POSTS = [
    {"id": 1, "community": "A", "title": f"About {word}", "author": author, "created_at": BORN}
    for author in ("read", "ignored")
    for word in ("kittens", "invoices")
]
SCORES = [100, 0, 1, 1]
"""Readers vote on one author's posts, up or down by the title, and never see the other's."""


@pytest.fixture(scope="module")
def rows(posts):
    readings, bundled, _ = posts.read(POSTS)
    found = features(POSTS, readings.tokens, [BORN] * len(POSTS), bundled).by_post(len(POSTS))
    return [("A", *row, popularity) for row, popularity in zip(found, bundled, strict=True)]


def teach(learner, rows, labels):
    for at in random.Random(0).choices(range(len(POSTS)), k=labels):
        learner.learn(*rows[at], SCORES[at])
    return learner


def test_a_title_counts_for_little_in_a_post_that_nobody_sees(rows):
    learner = teach(Learner(), rows, 2000)
    liked, disliked, *unseen = (learner.popularity(*row) for row in rows)
    # A sum of weights would put the two unseen posts as far apart as the two others.
    assert liked - disliked > 3 * abs(unseen[0] - unseen[1])
    assert liked > max(unseen) >= min(unseen) > disliked


def test_a_worker_scores_a_batch_as_a_replay_scores_each_post(posts, rows):
    learner = teach(Learner(), rows, 600)
    scorer = PostScorer(posts.model, ScorerOptions(live=LiveState(learnt=learner.frozen)))
    other = POSTS[0] | {"community": "other"}
    expected = [posts.score([other])[0]["popularity"], *(learner.popularity(*r) for r in rows)]
    found = [event["popularity"] for event in scorer.score([other, *POSTS])]
    assert found == pytest.approx(expected, abs=0.0002)


def test_a_loaded_learner_goes_on_as_the_dumped_one_does(rows):
    first = teach(Learner(), rows, 610)
    second = Learner.load(first.dump())
    for labels in 0, 50:
        both = [teach(each, rows, labels) for each in (first, second)]
        assert [both[0].popularity(*r) for r in rows] == [both[1].popularity(*r) for r in rows]
