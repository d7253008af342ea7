import orjson
import pytest

from model_store.errors import FeedscoreError
from scorers.events.inputs import Deletion, Post, Review
from scorers.events.parsing import Parser
from scorers.events.timestamps import epoch_seconds


def test_a_reddit_submission():
    parser = Parser(Post, {"community": "subreddit", "created_at": "created_utc"})
    submission = {"id": "a1", "subreddit": "books", "title": "Hi", "created_utc": 1.7e9, "ups": 3}
    expected = {"id": "a1", "community": "books", "title": "Hi", "created_at": 1.7e9}
    assert parser.parse(orjson.dumps(submission)) == expected
    assert parser.parse(orjson.dumps(expected)) == expected
    assert parser.parse(b'{"id":1,"title":"Hi"}').cause == "subreddit: Field required"


def test_a_goodreads_export_with_a_nested_field():
    parser = Parser(Review, {"id": "review_id", "text": "review_text", "item_id": "book.id"})
    review = {"id": "not this", "review_id": "r", "review_text": "Hi", "book": {"id": 5}}
    assert parser.parse(orjson.dumps(review)) == {"id": "r", "text": "Hi", "item_id": 5}
    assert parser.parse(b'{"review_id":"r","deleted":true}') == Deletion("r")
    assert parser.parse(b'{"review_id":"r","review_text":1}').id == "r"


def test_a_mapping_of_no_field_of_ours_is_refused():
    with pytest.raises(FeedscoreError, match="cannot map the field 'subreddit'"):
        Parser(Post, {"subreddit": "community"})


@pytest.mark.parametrize(
    "time",
    [1_700_000_000, 1.7e12, "1700000000.0", "2023-11-14 22:13:20", "2023-11-15T00:13:20+02:00"],
)
def test_spellings_of_one_moment(time):
    assert epoch_seconds(time) == 1_700_000_000
