"""Corrections, the queue, and masks in a page."""

import time
import uuid

import orjson
import pytest
from confluent_kafka import TopicPartition
from playwright.sync_api import expect

from scorers.reviews.read_markup import PLACEHOLDER

CLEAN = "The writing is lovely."
SPOILER = "In the end it turns out that her father is the killer, and he dies."
TEXT = f"{CLEAN} {SPOILER}"
FIRST, SECOND = {"start": 0, "end": len(CLEAN)}, {"start": len(CLEAN) + 1, "end": len(TEXT)}
SWAPPED = f"{PLACEHOLDER} {SPOILER}"


@pytest.fixture
def id_():
    """Decisions outlive a test, as they outlive everything else."""
    return uuid.uuid4().hex


def correct(stack, id_, action, **fields):
    return stack.call("/v1/reviews/corrections", {"id": id_, "action": action} | fields)


def shown(stack, id_):
    return (stack.entry(f"review:{id_}") or {}).get("masked_text")


def swap(stack, id_):
    stack.deliver("reviews", [{"id": id_, "text": TEXT}])
    correct(stack, id_, "hide", **FIRST)
    return correct(stack, id_, "show", **SECOND)


def test_a_correction_is_republished_at_once_and_survives_an_edit(live, id_):
    status, answer = swap(live, id_)
    assert (status, answer["review"]["masked_text"], shown(live, id_)) == (200, SWAPPED, SWAPPED)
    first, *_, last = live.events(3)
    assert (last, last["source"]) == (answer["review"], first["source"])
    [edited] = live.deliver("reviews", [{"id": id_, "text": f"Read it. {TEXT}"}])
    assert edited["masked_text"] == f"Read it. {SWAPPED}"
    assert b"killer" not in b"".join(m.value() for m in live.client.read_all("reviews.decisions"))


def test_a_correction_outlives_a_flush_a_backfill_a_new_model_and_the_ttl(
    stack, id_, feedscore, candidates
):
    worker, started = stack.start_worker(), time.time()
    swap(stack, id_)
    stack.redis.flushall()
    worker.wait_until(lambda: shown(stack, id_) == SWAPPED)
    options = ["--model", candidates["reviews"], "--since", started, "--backfill"]
    assert feedscore("replay", "reviews", *options, **stack.services.environment).returncode == 0
    worker.wait_until(lambda: stack.entry(f"review:{id_}")["model"]["name"] == "candidate")
    assert shown(stack, id_) == SWAPPED

    options = ["--since", started, "--labels", "corrections", "--json"]
    found = orjson.loads(
        feedscore("replay", "reviews", *options, **stack.services.environment).stdout
    )
    assert (found["quality"][0]["count"], found["quality"][0]["model"]["value"]) == (2, 0)

    worker.stop()
    stack.start_worker(reviews_model=candidates["reviews"])
    stack.redis.delete(f"feedscore:review:{id_}")
    assert (
        stack.call("/v1/reviews/mask", [{"id": id_, "text": TEXT}])[1][0]["masked_text"] == SWAPPED
    )


def test_the_topic_takes_corrections_and_a_replayed_one_undoes_nothing(live, id_):
    live.deliver("reviews", [{"id": id_, "text": TEXT}])
    producer, hide = live.client.producer(), orjson.dumps({"id": id_, "action": "hide"})
    sent = int(time.time() * 1000)
    producer.produce("reviews.corrections", hide, timestamp=sent)
    producer.flush()
    live.workers[0].wait_until(lambda: shown(live, id_) == PLACEHOLDER)
    correct(live, id_, "show")
    producer.produce("reviews.corrections", hide, timestamp=sent)
    producer.produce(
        "reviews.corrections", orjson.dumps({"id": id_, "action": "ban", "text": TEXT})
    )
    producer.flush()
    live.workers[0].wait_until(lambda: any("cause" in event for event in live.events()))
    [rejection] = [event for event in live.events() if "cause" in event]
    assert (rejection["cause"][:7], rejection["value"], shown(live, id_)) == ("action:", None, TEXT)


def test_a_decision_that_was_kept_but_not_republished_is_caught_up(live, id_):
    live.deliver("reviews", [{"id": id_, "text": TEXT}])
    live.client.send(
        "reviews.decisions", [{"id": id_, "sentence": None, "verdict": "hide", "at": 1}]
    )
    live.workers[0].wait_until(lambda: shown(live, id_) == PLACEHOLDER)


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"start": 1, "end": 5}, 409, "no sentence has 1"),
        ({"revision": 1}, 409, "now has 2"),
        ({"text": "Another."}, 409, "has been edited"),
        ({"start": 0}, 400, "both start and end"),
        ({"from": 0}, 400, "from"),
        ({"id": "absent"}, 404, "give the review's `text`"),
    ],
)
def test_a_correction_that_may_miss_is_refused(live, id_, fields, status, cause):
    live.deliver("reviews", [{"id": id_, "text": TEXT, "revision": 2}])
    given, answer = live.call("/v1/reviews/corrections", {"id": id_, "action": "show"} | fields)
    assert (given, cause in answer["error"]) == (status, True)
    assert shown(live, id_) == f"{CLEAN} {PLACEHOLDER}"


def test_a_review_that_retention_took_is_corrected_with_its_text(live, id_):
    [event] = live.deliver("reviews", [{"id": id_, "text": TEXT, "item_id": 5}])
    end = TopicPartition("reviews", event["source"]["partition"], event["source"]["offset"] + 1)
    [deleting] = live.client.admin.delete_records([end]).values()
    deleting.result()
    assert correct(live, id_, "show")[0] == 404
    review = correct(live, id_, "show", text=TEXT)[1]["review"]
    assert (review["masked_text"], review["item_id"]) == (TEXT, 5)


def test_the_queue_puts_doubt_first_and_drops_what_is_settled(live, id_):
    texts = [CLEAN, "She leaves him halfway through.", SPOILER, "They finally meet again."]
    events = live.deliver("reviews", [{"id": f"{id_}{n}", "text": t} for n, t in enumerate(texts)])

    def odds(chance):
        return chance / (1 - chance)

    def distance(event):
        ratio = odds(event["spoiler"]) / odds(event["threshold"])
        return max(ratio, 1 / ratio)

    def queue():
        return [each["id"] for each in live.call("/v1/reviews/queue")[1]["reviews"]]

    expected = [event["id"] for event in sorted(events, key=distance)]
    assert queue() == expected
    correct(live, expected[0], "hide")
    live.deliver("reviews", [{"id": expected[1], "deleted": True}])
    live.redis.delete(f"feedscore:review:{expected[2]}")
    assert queue() == expected[3:]


@pytest.mark.parametrize("forced_colors", ["none", "active"])
def test_a_mask_holds_until_a_click_or_a_key(live, page, tmp_path, forced_colors):
    mask = '<span class="spoiler">{}</span>'.format
    (file := tmp_path / "page.html").write_text(
        f'<link rel="stylesheet" href="{live.url}/spoilers.css">'
        f'<script src="{live.url}/spoilers.js"></script>'
        f"<p>Fine. {mask('Alpha')} {mask('Beta')}</p>"
    )
    page.emulate_media(forced_colors=forced_colors)
    page.goto(file.as_uri())
    page.evaluate("html => document.body.insertAdjacentHTML('beforeend', html)", mask("Gamma"))
    expect(page.get_by_role("button", name="Spoiler")).to_have_count(3)

    def exposed():
        page.keyboard.press("Control+a")
        ways = page.evaluate("getSelection().toString()"), page.locator("body").aria_snapshot()
        assert all("Fine" in way for way in ways)
        return [word for word in ("Alpha", "Beta", "Gamma") if any(word in way for way in ways)]

    assert exposed() == []
    expect(page.get_by_text("Alpha")).to_be_hidden()
    expect(page.locator(".spoiler").first).not_to_have_css("background-color", "rgba(0, 0, 0, 0)")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.locator(".spoiler").last.click()
    assert exposed() == ["Alpha", "Gamma"]
