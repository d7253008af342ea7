import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scorers.runtime.batching import Budget, Pieces, Windows, plan_batches
from scorers.sizes import SizedQueue, cut_by_size


@given(st.lists(st.integers(1, 128)), st.integers(1, 500), st.integers(0, 100))
def test_batches_hold_each_row_once_sorted_and_within_budget(lengths, tokens, padding):
    lengths = np.array(lengths, np.int64)
    batches = plan_batches(lengths, Budget(tokens, padding))
    order = [index for batch in batches for index in batch]
    assert sorted(order) == list(range(len(lengths)))
    assert lengths[order].tolist() == sorted(lengths)
    for batch in batches:
        padded = len(batch) * lengths[batch].max()
        assert len(batch) == 1 or padded <= tokens
        assert padded - lengths[batch].sum() <= padding


def test_like_lengths_share_a_batch():
    batches = plan_batches(np.array([10, 90, 11, 10]), Budget(tokens=1000, padding=8))
    assert [batch.tolist() for batch in batches] == [[0, 3, 2], [1]]


def test_runs_are_as_long_as_the_limit_allows():
    sizes = [3, 3, 9, 1, 5, 1]
    assert [sizes[part] for part in cut_by_size(sizes, 6)] == [[3, 3], [9], [1, 5], [1]]
    assert list(cut_by_size([], 6)) == []


@given(st.lists(st.integers(0, 40), min_size=1), st.integers(3, 12))
def test_pieces_hold_every_token_in_order(posts, sizes, window):
    tokenizer = posts.model.tokenizer
    pieces = Pieces(tokenizer, [" ".join(map(str, range(size))) for size in sizes], window)
    rows, places = pieces.rows(np.arange(len(pieces.text)))
    assert rows.shape[1] <= window
    assert set(pieces.text) == set(range(len(sizes)))
    assert rows[places >= 0].tolist() == pieces.tokens.ids.tolist()
    for row, length in zip(rows, pieces.lengths, strict=True):
        assert (row[0], row[length - 1], row[length:].any()) == (
            tokenizer.cls,
            tokenizer.sep,
            False,
        )


@given(st.lists(st.lists(st.integers(1, 25), min_size=1, max_size=9), min_size=1, max_size=4))
def test_windows_hold_whole_pieces_of_one_document(posts, documents):
    texts = [" ".join(["a"] * size) for sizes in documents for size in sizes]
    pieces = Pieces(posts.model.tokenizer, texts, 12)
    bounds = [0, *np.cumsum(list(map(len, documents)))]
    windows = Windows(pieces, bounds, 20)
    feed, places = windows.feed(np.arange(len(windows.lengths)))
    assert feed["tokens"].shape[1] <= 20
    assert places[places >= 0].tolist() == list(range(len(pieces.tokens.ids)))
    assert set(windows.starts) <= set(pieces.starts)
    for row, numbers, length in zip(places, feed["sentences"], windows.lengths, strict=True):
        its_pieces = windows.piece_of_token[row[row >= 0]]
        assert len(set(np.searchsorted(bounds, pieces.text[its_pieces], "right"))) <= 1
        assert np.array_equal(np.diff(numbers[1 : length - 1]) > 0, np.diff(its_pieces) > 0)
        assert (numbers[0], numbers[length - 1]) == (numbers[1], numbers[length - 2])
        assert numbers[:length].all()
        assert not numbers[length:].any()


def test_a_queue_gives_its_oldest_items_up_to_a_size():
    queue = SizedQueue()
    for size in 3, 3, 9, 1:
        queue.put(str(size), size)
    assert [(queue.take(6), queue.size) for _ in range(4)] == [
        (["3", "3"], 10),
        (["9"], 1),
        (["1"], 0),
        ([], 0),
    ]
