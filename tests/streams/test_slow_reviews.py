"""What goes on while reviews take long to score.

The encoder is slowed by a sleep, so that no test depends on the speed of the machine.
"""

import http.client
import sys
from contextlib import closing

import orjson
import pytest

from load_tests import corpus
from scorers.reviews.read_markup import PLACEHOLDER

CLEAN = "The writing is lovely."
SPOILER = "In the end it turns out that her father is the killer, and he dies."
SHORT = {"id": "short", "text": f"{CLEAN} {SPOILER}"}
HUGE = {"id": "huge", "text": f"{CLEAN} {f'{SPOILER} ' * 2500}"}
"""The gate passes all of it to the encoder, which needs over a hundred calls."""

CRAWLS = """
import pathlib, sys, threading, time
from scorers.runtime.session import Session
from streams import cli

released, thread, run = pathlib.Path(sys.argv.pop()), sys.argv.pop(), Session.run
def crawl(self, feed):
    if threading.current_thread().name.startswith(thread) and not released.exists():
        print("slow call", flush=True)
        time.sleep(0.5)
    return run(self, feed)
Session.run = crawl
cli.main()
"""


@pytest.fixture
def released(tmp_path):
    """The encoder runs at full speed once this file exists."""
    return tmp_path / "released"


@pytest.fixture
def start_slow_worker(stack, released):
    def start(thread="large reviews", **settings):
        command = [sys.executable, "-c", CRAWLS, "worker", thread, released]
        return stack.start_worker(command, threads=1, **settings)

    return start


def state(stack):
    return stack.call("/livez")[1]["states"]["reviews"]


def test_a_long_review_is_not_a_wedged_scorer(stack, start_slow_worker, released):
    worker, states = start_slow_worker(wedged_seconds=3), set()
    stack.client.send("reviews", [HUGE])
    worker.wait_for_log("slow call")
    worker.wait_until(
        lambda: states.add(state(stack)) or worker.log.read_text().count("slow call") > 8
    )
    assert states == {"scoring"}
    released.touch()
    worker.wait_until(lambda: stack.entry("review:huge"))


def test_work_stops_when_its_client_leaves_and_short_reviews_never_wait_for_it(
    stack, start_slow_worker
):
    worker = start_slow_worker()
    with closing(http.client.HTTPConnection(stack.url.removeprefix("http://"))) as connection:
        connection.request("POST", "/v1/reviews/score", orjson.dumps(HUGE))
        worker.wait_for_log("slow call")
        assert stack.call("/v1/reviews/score", SHORT)[0] == 200
        assert state(stack) == "scoring"
    worker.wait_until(lambda: state(stack) == "idle")
    # Had it been scored to its end, it would be in the cache too.
    stack.deliver("reviews", [SHORT])
    assert max(map(stack.redis.strlen, stack.redis.keys("feedscore:cache:*"))) < 10_000


def test_a_page_gets_an_answer_for_every_review(stack, start_slow_worker):
    start_slow_worker()
    status, answers = stack.call("/v1/reviews/mask?timeout=3", [HUGE, SHORT, {"id": 3}, 4])
    assert (status, [each["id"] for each in answers]) == (200, ["huge", "short", 3, None])
    assert [each["masked_text"] for each in answers] == [
        PLACEHOLDER,
        f"{CLEAN} {PLACEHOLDER}",
        PLACEHOLDER,
        PLACEHOLDER,
    ]
    assert ["error" in each for each in answers] == [True, False, True, True]


def test_short_reviews_pass_a_huge_one_and_its_key_keeps_its_order(
    stack, start_slow_worker, released
):
    start_slow_worker()
    producer = stack.client.producer()
    for review in HUGE, SHORT, HUGE | {"text": "Edited."}:
        producer.produce("reviews", orjson.dumps(review), review["id"], partition=0)
    producer.flush()
    assert [event["id"] for event in stack.events(1)] == ["short"]
    released.touch()
    _, first, edited = stack.events(3)
    assert (len(first["sentences"]), edited["masked_text"]) == (2501, "Edited.")


def test_posts_pass_a_backlog_of_reviews(stack, start_slow_worker):
    reviews = [{"id": number, "text": f"Book {number}. {SPOILER}"} for number in range(5000)]
    stack.client.send("reviews", reviews)
    worker = start_slow_worker(thread="reviews")
    worker.wait_for_log("slow call")
    stack.client.send("posts", corpus.posts(None, 10))
    worker.wait_until(lambda: stack.lag("posts") == 0)
    assert stack.lag("reviews") > 4000
