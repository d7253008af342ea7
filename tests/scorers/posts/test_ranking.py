import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scorers.posts.ranking import Ranking, usual_score

HOUR = 3600
RANKING = Ranking(6 * HOUR, 1.5 * HOUR, 12 * HOUR)
totals = st.lists(
    st.tuples(st.integers(1, 20 * HOUR), st.integers(1, 10**6)),
    min_size=1,
    unique_by=lambda t: t[0],
).map(sorted)


def tallied(history):
    tally = None
    for at, score in history:
        tally = RANKING.tally(tally, 0, at, score, None) or tally
    return tally


@given(totals)
def test_repeats_and_late_totals_change_nothing(history):
    assert tallied(history + history) == tallied(history)
    assert (
        tallied(history).label
        == ([s for at, s in history if at <= 12 * HOUR] or [history[0][1]])[-1]
    )


def test_steady_votes_count_the_same_however_often_they_are_reported():
    often = tallied([(minute * 60, 1 + minute) for minute in range(1, 241)])
    assert often.votes == pytest.approx(tallied([(4 * HOUR, 241)]).votes)


@given(st.floats(0.01, 1), st.integers(2, 10**6), st.floats(1, 1000), st.integers(HOUR, 50 * HOUR))
def test_a_rank_orders_as_prior_plus_votes_does_at_any_moment(popularity, score, scale, now):
    tally = tallied([(HOUR, score)])
    weight = RANKING.prior_votes(0, popularity, scale, now) + RANKING.votes_now(tally, now)
    expected = now + 1.5 * HOUR * math.log2(weight / scale)
    assert RANKING.rank(0, popularity, tally, scale) == pytest.approx(expected, abs=0.01)


def test_a_scale_stands_until_it_is_well_off():
    assert [usual_score(scores, 10) for scores in ([11], [13, 15], [-9], [])] == [10, 14, 1, 10]
