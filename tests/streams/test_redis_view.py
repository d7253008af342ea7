"""Deletes stay deleted, whatever happens to the topics and to Redis."""

import asyncio
import time
from contextlib import suppress
from types import SimpleNamespace

import orjson
import pytest
import redis
from aiokafka import TopicPartition

from load_tests.drills.rig import Rig
from scorers import Kind
from streams.kafka.range_reader import Run
from streams.kafka.records import LocalRecord
from streams.local.processes import LOOPBACK
from streams.local.redis_servers import local_redis
from streams.redis_view.refill import Refiller
from streams.redis_view.write_behind import MAX_UNWRITTEN, WriteBehind
from streams.settings import Settings


def post(id_, title="A title", **fields):
    return {"id": id_, "community": "a", "title": title} | fields


def test_posts_and_their_deletes_with_no_keys(live):
    producer, sent = live.client.producer(), int(time.time() * 1000)
    for id_ in range(200):
        for shift, event in enumerate([post(id_), {"id": id_, "deleted": True}]):
            producer.produce(
                "posts", orjson.dumps(event), partition=(id_ + shift) % 4, timestamp=sent
            )
    producer.flush()
    live.wait_for(400)
    assert live.redis.keys("feedscore:post:*") == live.redis.zrange("feedscore:feed", 0, -1) == []


def test_a_key_deletes_only_the_review_that_it_names(live):
    reviews = [("book-1", 42), (b'{"id":8}', 8), (b'"r9"', "r9"), ((7).to_bytes(8), 7)]
    live.client.send_raw(
        "reviews", [(key, orjson.dumps({"id": id_, "text": "Fine."})) for key, id_ in reviews]
    )
    live.wait_for(4)
    live.client.send_raw(
        "reviews",
        [("42", b'{"text": "No id."}'), ("42", None), *((key, None) for key, _ in reviews[1:])],
    )
    live.wait_for(9)
    assert live.redis.keys("feedscore:review:*") == [b"feedscore:review:42"]


def test_an_edit_does_not_make_an_old_post_young_after_it_has_left_its_feed(stack):
    stack.start_worker(feed_size=1)
    stack.client.send("posts", [post("new")])
    producer = stack.client.producer()
    producer.produce(
        "posts", orjson.dumps(post("old")), "old", timestamp=int(time.time() - 72 * 3600) * 1000
    )
    producer.flush()
    stack.wait_for(2)
    for title in "Edited", "Edited again":
        stack.deliver("posts", [post("old", title)])
        assert stack.redis.zrange("feedscore:feed", 0, -1) == [b"new"]


def test_a_topic_that_is_created_anew_under_a_running_worker(stack):
    with Rig(stack.services, full=False, inputs=1) as rig:
        worker = rig.worker()
        rig.client.send(rig.topic, [post(id_, "Old") for id_ in range(50)])
        worker.wait_until(lambda: rig.lag() == 0)
        deleting = rig.client.admin.delete_topics([rig.topic])
        deleting[rig.topic].result()
        with suppress(Exception):  # The broker may have created it for the worker already.
            rig.client.create(rig.topic, 1)
        rig.client.send(rig.topic, [post(48, "New"), {"id": 49, "deleted": True}])

        def is_current():
            kept, edited, deleted = rig.redis.mget(
                [f"{rig.topic}:post:{id_}" for id_ in (47, 48, 49)]
            )
            return kept and b"New" in (edited or b"") and not deleted

        worker.wait_until(is_current)
        rig.redis.flushall()
        worker.wait_until(is_current)


def test_set_ups_that_cannot_be_right_are_refused(stack, feedscore):
    with Rig(stack.services, full=False) as rig:
        options = ["--kinds", "posts", "--posts-topic", rig.topic, "--http-port", 0]

        def refusal():
            done = feedscore("worker", *options, **stack.services.environment)
            assert done.returncode == 1
            return done.stderr.decode().splitlines()[-1]

        stack.start_worker(kinds="posts")
        rig.client.configure(rig.scored, "cleanup.policy", "compact")
        assert "set its min.compaction.lag.ms to 604800000" in refusal()
        rig.client.configure(rig.scored, "min.compaction.lag.ms", 604_800_000)
        assert "own FEEDSCORE_REDIS_PREFIX" in refusal()


def test_a_demoted_primary_is_left_for_the_one_at_its_address(stack, tmp_path):
    for name in "old", "new":
        (tmp_path / name).mkdir()
    with (
        local_redis("single", 0, tmp_path / "old", False) as old,
        local_redis("single", 0, tmp_path / "new", False) as new,
    ):
        (address := tmp_path / "primary").symlink_to(tmp_path / "old/redis.sock")
        worker = stack.start_worker(redis=f"unix://{address}", kinds="posts")
        [old_port], [new_port] = old.by_port, new.by_port
        address.unlink()
        address.symlink_to(tmp_path / "new/redis.sock")
        old.command(old_port, "REPLICAOF", LOOPBACK, new_port)
        stack.client.send("posts", [post("after")])
        worker.wait_until(lambda: new.command(new_port, "EXISTS", "feedscore:post:after"))


class FakeWriter:
    def __init__(self, *answers):
        self.answers = list(answers)
        self.calls = []
        self.available = True
        self.gap = asyncio.Event()

    async def write(self, parts):
        self.calls.append([part.offsets for part in parts])
        if isinstance(answer := self.answers.pop(0), Exception):
            raise answer
        return answer

    async def lost(self, _):
        self.available = False


def test_small_batches_share_a_write_and_a_large_one_waits_for_it():
    async def run():
        behind.add("p", range(2), 2, [])
        behind.add("p", range(2, 6), 3, [])
        await behind.make_room()
        assert writer.calls == []
        behind.add("p", range(6, 6 + MAX_UNWRITTEN), MAX_UNWRITTEN, [])
        await behind.make_room()

    behind = WriteBehind(writer := FakeWriter(True))
    asyncio.run(run())
    # Another worker's record lies among the second batch, which so cannot count as progress.
    assert writer.calls == [[range(2), range(0), range(6, 6 + MAX_UNWRITTEN)]]
    assert not writer.gap.is_set()


@pytest.mark.parametrize(("answer", "calls"), [(False, 2), (redis.ConnectionError(), 1)])
def test_a_missed_write_is_left_to_the_refill(answer, calls):
    async def run():
        for start in 0, 1:
            behind.add("p", range(start, start + 1), 1, [])
            await behind.flush()

    behind = WriteBehind(writer := FakeWriter(answer, True))
    asyncio.run(run())
    assert (writer.gap.is_set(), len(writer.calls)) == (True, calls)


def test_a_refill_covers_every_offset_with_true_ages_and_skips_what_is_not_ours(posts):
    [event] = posts.score([post(1)])
    value = orjson.dumps(event | {"source": {"topic": "posts", "partition": 0, "offset": 0}})
    now = time.time() * 1000
    records = [
        LocalRecord(3, value, timestamp=now - 200_000),
        LocalRecord(5, b"{}", timestamp=now - 100_000),
        LocalRecord(6, value, timestamp=now),
    ]
    writer = SimpleNamespace(prepare=lambda outputs: [bool(each) for each in outputs.events])
    refiller = Refiller(Kind.POSTS, Settings.read(ttl_seconds=300), writer)
    found = refiller._prepared(Run(TopicPartition("posts.scored", 0), range(2, 9), records))
    assert [(part.offsets, part.writes, round(age, -1)) for part, age in found] == [
        (range(2, 4), [True], 200),
        (range(4, 6), [False], 100),
        (range(6, 7), [True], 0),
        (range(7, 9), [], 0),
    ]
