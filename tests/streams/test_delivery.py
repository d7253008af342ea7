"""At least once: one test for each way that a step can fail."""

import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from load_tests import corpus

POSTS = corpus.posts(None, 150_000)


def times_scored(stack):
    return Counter(event["id"] for event in stack.events())


def drain(stack, worker):
    worker.wait_until(lambda: stack.lag() == 0)
    assert worker.stop() == 0


def test_sigterm_in_a_backlog_repeats_nothing(stack):
    stack.client.send("posts", POSTS)
    first = stack.start_worker()
    stack.wait_for(5000)
    assert first.stop() == 0
    assert stack.lag() > 0
    drain(stack, stack.start_worker())
    assert times_scored(stack) == {post["id"]: 1 for post in POSTS}


def test_sigkill_in_a_backlog_loses_nothing(stack):
    stack.client.send("posts", POSTS)
    first = stack.start_worker()
    first.wait_until(lambda: stack.lag() < len(POSTS))
    first.stop(signal.SIGKILL)
    assert stack.lag() > 0
    drain(stack, stack.start_worker())
    assert times_scored(stack).keys() == {post["id"] for post in POSTS}
    assert stack.redis.dbsize() >= len(POSTS)


def test_workers_join_and_leave_under_load_and_nothing_is_lost_or_repeated(stack):
    sent = 0

    def keep_sending_until(done):
        nonlocal sent
        while not done():
            stack.client.send("posts", POSTS[sent : sent + 200])
            sent = min(sent + 200, len(POSTS))

    first = stack.start_worker()
    with ThreadPoolExecutor(1) as background:
        joining = background.submit(stack.start_worker)
        keep_sending_until(joining.done)
        leaving = background.submit(first.stop)
        keep_sending_until(leaving.done)
    assert leaving.result() == 0
    drain(stack, joining.result())
    assert times_scored(stack) == {post["id"]: 1 for post in POSTS[:sent]}


@pytest.fixture
def limit_output(services):
    admin = AdminClient({"bootstrap.servers": services.kafka})

    def limit(size):
        entry = ConfigEntry(
            "max.message.bytes", str(size), incremental_operation=AlterConfigOpType.SET
        )
        topic = ConfigResource("topic", "posts.scored", incremental_configs=[entry])
        admin.incremental_alter_configs([topic])[topic].result()

    yield limit
    limit(1_048_588)


def test_a_failed_produce_commits_nothing(stack, limit_output):
    limit_output(100)
    worker = stack.start_worker()
    stack.client.send("posts", POSTS[:10])
    assert worker.process.wait(60) == 1
    assert "MessageSizeTooLarge" in worker.log.read_text()
    assert stack.lag() == 10

    limit_output(1_048_588)
    drain(stack, stack.start_worker())
    assert len(times_scored(stack)) == 10


LOSES_ITS_DEVICE = """
from scorers.model import Model
from streams import cli

def predict(self, *_):
    self.session.run = lambda *_: 1 / 0
    self.session.run()
Model.predict = predict
cli.main()
"""


def test_a_lost_device_stops_the_worker_and_rejects_nothing(stack):
    worker = stack.start_worker([sys.executable, "-c", LOSES_ITS_DEVICE, "worker"])
    stack.client.send("posts", POSTS[:10])
    assert worker.process.wait(60) == 1
    assert (stack.lag(), stack.events()) == (10, [])


def test_nothing_is_committed_while_redis_refuses_writes(stack):
    worker = stack.start_worker()
    stack.redis.config_set("maxmemory", 1)
    try:
        stack.client.send("posts", POSTS[:10])
        worker.wait_for_log("waits for Redis")
        worker.wait_until(lambda: stack.call("/readyz")[0] == 503)
        assert stack.call("/livez") == (
            200,
            {"ok": True, "states": {"posts": "waiting_for_redis", "reviews": "idle"}},
        )
        assert 'feedscore_lag{kind="posts"} 10.0' in stack.call("/metrics")[1]
        assert stack.lag() == 10
    finally:
        stack.redis.config_set("maxmemory", 0)
    drain(stack, worker)
    assert all(stack.entry(f"post:{post['id']}") for post in POSTS[:10])
    assert POSTS[0]["title"] not in worker.log.read_text()


def test_posts_pass_a_backlog_of_reviews(stack):
    stack.client.send("reviews", corpus.reviews(None, 20_000))
    worker = stack.start_worker()
    stack.wait_for(1)
    stack.client.send("posts", POSTS[:10])
    worker.wait_until(lambda: stack.lag("posts") == 0)
    assert stack.lag("reviews") > 10_000
