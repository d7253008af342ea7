"""What a healthy worker does with events, on Apache Kafka and Redis."""

import random
from unittest.mock import ANY

import orjson
import pytest

from load_tests import corpus, parity


def post(id_, title="A title", **fields):
    return {"id": id_, "community": "hackernews", "title": title} | fields


@pytest.mark.parametrize(("kind", "size"), [("posts", 20_000), ("reviews", 200)])
def test_kafka_and_redis_give_what_score_gives(live, kind, size):
    events = [*getattr(corpus, kind)(None, size), {"id": "bad"}]
    found = parity.compare(live.services, live.workers[0], kind, events)
    assert (found["rejected"], found["missing_from_redis"], found["beyond_tolerance"]) == (1, 0, 0)


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_every_codec_is_read(live, codec):
    live.client.send("posts", [post(n) for n in range(200)], **{"compression.type": codec})
    assert sorted(event["id"] for event in live.events(200)) == list(range(200))


def test_the_key_the_headers_and_the_source_are_kept(live):
    producer, delivered = live.client.producer(), []
    headers = [("traceparent", b"00-abc-def-01"), ("empty", None)]
    producer.produce(
        "posts",
        orjson.dumps(post(1)),
        b"\xffkey",
        2,
        lambda _, m: delivered.append(m),
        headers=headers,
    )
    producer.flush()
    [message] = live.messages(1)
    assert (message.key(), message.headers(), message.partition()) == (b"\xffkey", headers, 2)
    source = {"topic": "posts", "partition": 2, "offset": delivered[0].offset()}
    source |= {"timestamp": delivered[0].timestamp()[1], "unrelated_key": True}
    assert orjson.loads(message.value())["source"] == source | {"topic_id": ANY}
    assert 0 < live.redis.ttl("feedscore:post:1") <= 7 * 86_400


def test_each_key_keeps_its_order(live):
    live.client.send("posts", [post(n % 7, str(n)) for n in range(10_000)])
    events = live.events(10_000)
    for id_ in range(7):
        sent = [str(n) for n in range(id_, 10_000, 7)]
        assert [event["title"] for event in events if event["id"] == id_] == sent
        assert live.entry(f"post:{id_}")["title"] == sent[-1]


def test_bad_records_are_rejected_and_their_neighbours_scored(live):
    good = orjson.dumps(post("good"))
    values = [good, b"{", b"null", b"\xff", b"", b"\0" * 900_000, good]
    live.client.send_raw("posts", [*(("k", value) for value in values), (None, None)])
    events = live.events(8)
    rejections = [event for event in events if "cause" in event]
    assert len(rejections) == 6
    assert all(event.keys() == {"source", "cause", "value"} for event in rejections)
    assert {event["value"] for event in rejections} == {"{", "null", r"\xff", "", "\0" * 8192, None}
    assert [event["id"] for event in events if "popularity" in event] == ["good", "good"]


DELETE = {"id": 1, "deleted": True}


@pytest.mark.parametrize("apart", [False, True], ids=["one batch", "apart"])
@pytest.mark.parametrize(
    ("history", "title"),
    [
        ([post(1, "old"), post("1", "new")], "new"),
        ([post(1, "new", revision=2), post(1, "old", revision=1)], "new"),
        ([post(1, "new", revision=2**53), post(1, "old", revision=2**53 - 1)], "new"),
        ([post(1, "old", revision=2), post(1, "new", revision=None)], "new"),
        ([post(1), None], None),
        ([post(1), DELETE, post(1, "again")], "again"),
        ([post(1, revision=1), DELETE | {"revision": 2}, post(1, revision=1)], None),
        ([post(1, revision=1), None, post(1, revision=1)], None),
        ([post(1, "kept", revision=3), DELETE | {"revision": 2}], "kept"),
        ([post(1), post(1, " ")], None),
        ([post(1, " ", revision=2), post(1, "mended", revision=2)], "mended"),
    ],
)
def test_the_latest_revision_wins(live, history, title, apart):
    records = [("1", event and orjson.dumps(event)) for event in history]
    sent = 0
    for some in [[record] for record in records] if apart else [records]:
        live.client.send_raw("posts", some)
        live.wait_for(sent := sent + len(some))
    assert (live.entry("post:1") or {}).get("title") == title


def test_a_delete_is_forwarded_as_a_tombstone(live):
    live.client.send_raw("reviews", [(None, orjson.dumps(DELETE))])
    [message] = live.messages(1)
    assert (message.topic(), message.key(), message.value()) == ("reviews.scored", b"1", None)


def test_repeated_review_text_comes_from_the_cache(live):
    live.client.send("reviews", [{"id": 1, "text": "A fine book."}])
    live.wait_for(1)
    [key] = live.redis.keys("feedscore:cache:review:*")
    live.redis.set(key, b"[[0, 12, 0.987, 0.5, null, []]]")
    live.client.send("reviews", [{"id": 2, "text": "A fine book."}])
    live.wait_for(2)
    assert live.entry("review:2")["spoiler"] == 0.987


def test_posts_reach_redis_in_batches(live):
    live.redis.config_resetstat()
    live.client.send("posts", corpus.posts(None, 5000), **{"linger.ms": 1000})
    live.wait_for(5000)
    # A slower machine makes smaller batches, down to about 400 posts.
    assert live.redis.info("commandstats")["cmdstat_evalsha"]["calls"] < 50


def test_an_output_larger_than_the_broker_allows_goes_compressed(live):
    live.client.send("reviews", [{"id": 1, "text": "I liked this book. " * 5000}])
    [message] = live.messages(1)
    assert len(message.value()) > 1_048_588
    assert len(orjson.loads(message.value())["sentences"]) == 5000


def test_a_tombstone_with_huge_headers_does_not_stop_the_worker(live):
    producer = live.client.producer(**{"message.max.bytes": 1_048_000})
    producer.produce("posts", None, "1", headers=[("h", random.Random(0).randbytes(1_040_000))])
    producer.flush()
    [rejection] = live.events(1)
    assert "even compressed" in rejection["cause"]


def test_aborted_records_are_not_scored(live):
    producer = live.client.producer(**{"transactional.id": "test"})
    producer.init_transactions()
    for id_, end in ("aborted", producer.abort_transaction), ("kept", producer.commit_transaction):
        producer.begin_transaction()
        producer.produce("posts", orjson.dumps(post(id_)), "same key")
        producer.flush()
        end()
    assert [event["id"] for event in live.events(1)] == ["kept"]


def test_send_and_tail(live, feedscore):
    lines = b"\n".join(orjson.dumps(post(f"sent-{n}")) for n in range(20))
    assert feedscore("send", "posts", stdin=lines, **live.services.environment).returncode == 0
    by_send = {message.key(): message.partition() for message in live.messages(20)}
    live.forget_outputs()
    live.client.send("posts", map(orjson.loads, lines.splitlines()), partitioner="murmur2")
    assert {message.key(): message.partition() for message in live.messages(20)} == by_send

    shown = feedscore("tail", "posts", "--from-start", "--count", 3, **live.services.environment)
    assert ["id" in orjson.loads(line) for line in shown.stdout.splitlines()] == [True] * 3


def test_a_rejected_review_leaves_no_text_in_the_rejected_topic(live):
    [rejection] = live.deliver("reviews", [{"id": 1, "text": ">!He dies.!<", "revision": "x"}])
    assert (rejection["value"], "dies" in repr(rejection)) == (None, False)
