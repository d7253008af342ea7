import tracemalloc

import orjson
import pytest

from scorers.errors import DataError
from scorers.evaluation.datasets import ReadOptions
from scorers.events.files import DataSource
from scorers.posts import dataset as posts
from scorers.reviews import dataset as reviews


def source(rows):
    return DataSource("rows", lambda *_: ([orjson.dumps(row)] for row in rows))


def test_posts_split_by_time_and_rank_within_their_community():
    rows = [
        {"subreddit": name, "title": "t", "created_utc": second, "score": scale * second}
        for second in reversed(range(20))
        for name, scale in [("Big", 1000), ("small", 1)]
    ]
    table = posts.read(source(rows), ReadOptions()).sort_values("created_at")
    big, small = (table[table.community == name] for name in ("big", "small"))
    assert big.split.tolist() == ["train"] * 16 + ["dev"] * 2 + ["test"] * 2
    assert big.label.tolist() == small.label.tolist()


def test_only_the_latest_revision_is_learnt_and_late_scores_join_by_id():
    rows = [
        {"id": 1, "title": "new", "revision": 2},
        {"id": "1", "title": "old", "revision": 1},
        {"id": 2, "title": "gone"},
        {"id": 2, "deleted": True},
    ]
    outcomes = source([{"id": "1", "score": 5}, {"id": 1, "score": 9}])
    table = posts.read(source(rows), ReadOptions(labels=outcomes))
    assert table[["text", "score"]].to_numpy().tolist() == [["new", 9]]


def test_a_wrong_cell_is_named():
    with pytest.raises(DataError, match="row 2: score is 'many'; write a number"):
        posts.read(
            source([{"title": "a", "score": 1}, {"title": "b", "score": "many"}]), ReadOptions()
        )


def test_marks_are_labels_and_do_not_reach_the_model():
    table = reviews.read(source([{"text": "Fine book. Then ||he dies|| sadly."}]), ReadOptions())
    assert table.text.tolist() == ["Fine book.", "Then he dies sadly."]
    assert table.label.tolist() == [0, 1]


def goodreads(count):
    pairs = [[0, "I liked it. " * 5], [1, "He dies."]]
    return source(
        {"review_id": n, "book_id": n % 50, "user_id": n % 7, "review_sentences": pairs}
        for n in range(count)
    )


def test_no_item_lies_in_two_splits():
    table = reviews.read(goodreads(500), ReadOptions())
    assert table.groupby("item_id").split.nunique().max() == 1
    assert table.split.value_counts().to_dict() == {"train": 800, "dev": 100, "test": 100}


def test_a_large_file_is_sampled_in_bounded_memory():
    peaks = []
    for count in 3000, 30_000:
        tracemalloc.start()
        assert 700 < len(reviews.read(goodreads(count), ReadOptions(most_rows=1000))) <= 1000
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_votes_label_a_post_with_its_total_at_one_age():
    rows = [{"id": id_, "title": "t", "created_at": 1000} for id_ in "abc"]
    totals = [("a", 1050, 5), ("a", 9000, 99), ("a", 1010, 1), ("b", 5000, 8), ("b", 3000, 7)]
    votes = source([{"id": id_, "at": at, "score": score} for id_, at, score in totals])
    table = posts.read(source(rows), ReadOptions(labels=votes, label_age=100))
    assert table.score.fillna(-1).tolist() == [5, 7, -1]


def test_a_revision_sent_again_after_its_delete_is_not_learnt():
    first = {"id": 1, "title": "gone", "revision": 1}
    rows = [
        first,
        {"id": 1, "deleted": True},
        first,
        {"id": 2, "title": "kept"},
        {"id": 2, "score": 4},
    ]
    assert posts.read(source(rows), ReadOptions())[["text", "score"]].to_numpy().tolist() == [
        ["kept", 4]
    ]
