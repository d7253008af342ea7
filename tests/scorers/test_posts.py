import datetime
import doctest

import pytest

import scorers
from load_tests import corpus
from load_tests.parity import comparable, distance
from scorers.errors import DeviceError
from scorers.events.inputs import Deletion, Rejection

POST = {"id": 1, "community": "hackernews", "title": "Why we moved our queue back to Postgres"}


def test_the_example_in_the_docstring():
    assert doctest.testmod(scorers) == (0, 3)


def test_a_scored_post(posts):
    extras = {"created_at": "2026-05-01T10:00:00+02:00", "revision": 3}
    [result] = posts.score([POST | extras | {"unknown": [1]}])
    assert result.items() >= (POST | extras | {"known_community": True}).items()
    assert "unknown" not in result
    assert result["model"] == {"name": "default", "version": posts.model.manifest.version}
    assert datetime.datetime.fromisoformat(result["scored_at"]).tzinfo
    weights = [word["weight"] for word in result["attention"]]
    assert len(weights) == 3
    assert weights == sorted(weights, reverse=True)
    for word in result["attention"]:
        assert POST["title"][word["start"] : word["end"]] == word["text"]
        assert word["text"] in POST["title"].split()


def test_the_community_matters_and_unknown_ones_share_a_fallback(posts):
    names = ["hackernews", "HackerNews", "nottheonion", "knitting", "chess"]
    results = posts.score([POST | {"community": name} for name in names])
    news, shouted, onion, knitting, chess = (result["popularity"] for result in results)
    assert [result["known_community"] for result in results] == [True] * 3 + [False] * 2
    assert (news, knitting) == (shouted, chess)
    assert len({news, onion, knitting}) == 3


def test_a_score_does_not_depend_on_its_neighbours(posts):
    events = [*corpus.posts(None, 300), POST | {"title": "word " * 700}, POST | {"title": "?"}]
    for event, together in zip(events, posts.score(events), strict=True):
        assert distance(comparable(posts.score([event])[0]), comparable(together)) < 0.001


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"{", "Invalid JSON"),
        (b"null", "object"),
        (b'{"id":1,"community":"a","title":"\xff"}', "Invalid JSON"),
        (rb'{"id":1,"community":"a","title":"\ud800"}', "Invalid JSON"),
        (b'{"x":' + b"[" * 100_000, "recursion limit"),
        (b'{"id":1,"community":"a"}', "title: Field required"),
        (b'{"id":1,"community":"a","title":" "}', "title: is blank"),
        (b'{"id":1,"community":"a","title":7}', "title: Input should be a valid string"),
        (b'{"id":true,"community":"a","title":"a"}', "id: should be"),
        (b'{"id":99999999999999999999,"community":"a","title":"a"}', "id: should be"),
        (b'{"id":1,"community":"a","title":"a","created_at":NaN}', "created_at: should be"),
        (b'{"id":1,"community":"a","title":"a","created_at":"soon"}', "created_at: should be"),
        (b'{"id":1,"community":"a","title":"' + b"a" * 4001 + b'"}', "4001 characters"),
        (b" " * 8_000_001, "the limit is 8000000"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_record_is_named_and_its_neighbours_are_scored(posts, value, cause):
    good = b'{"id":"a","community":"a","title":"fine"}'
    before, bad, after = posts.score_json([good, value, good])
    assert cause in bad.cause
    assert before["popularity"] == after["popularity"]


def test_a_delete_needs_only_its_id(posts):
    assert posts.score_json([b'{"id":1,"deleted":true,"revision":2}']) == [Deletion(1, 2)]
    assert posts.score([POST | {"deleted": True}]) == [{"id": 1, "deleted": True}]


def test_python_values_are_taken_or_named(posts):
    dated, broken, empty = posts.score(
        [POST | {"created_at": datetime.date(2026, 1, 2)}, POST | {"title": "\ud800"}, None]
    )
    assert dated["created_at"] == "2026-01-02"
    assert "error" in broken
    assert "error" in empty
    assert posts.score([]) == []


def test_a_record_that_breaks_the_model_is_rejected_alone(posts, monkeypatch):
    read = posts.model.tokenize
    monkeypatch.setattr(
        posts.model,
        "tokenize",
        lambda texts: 1 / 0 if "poison" in texts else read(texts),
    )
    values = [b'{"id":%d,"community":"a","title":"%s"}' % (n, b"fine") for n in range(9)]
    values[5] = values[5].replace(b"fine", b"poison")
    outcomes = posts.score_json(values)
    assert outcomes.pop(5) == Rejection(
        "model", "the model failed on this event (ZeroDivisionError)", 5
    )
    assert [outcome["id"] for outcome in outcomes] == [0, 1, 2, 3, 4, 6, 7, 8]


def test_a_failed_device_rejects_nothing(posts, monkeypatch):
    run = posts.model.session.run
    monkeypatch.setattr(
        posts.model.session, "run", lambda *feed: [each * float("nan") for each in run(*feed)]
    )
    with pytest.raises(DeviceError, match="wrongly"):
        posts.score([POST])
