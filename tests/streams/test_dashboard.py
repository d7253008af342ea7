import re
import signal

import pytest
from playwright.sync_api import expect

from streams.local.processes import claim_port

HOSTILE = '😀 <img src=x onerror="alert(1)"> </li><script>alert(2)</script> &amp; cats'
SPOILER = "In the end it turns out that her father is the killer, and he dies."


def test_the_feed_is_live_and_markup_in_it_stays_text(live, page):
    page.goto(live.url)
    expect(page.locator("#state")).to_have_text("live")
    hostile = {"id": 1, "community": "<b>odd</b> & co", "title": HOSTILE}
    events = live.deliver("posts", [hostile, {"id": 2, "community": "a", "title": "Plain"}])
    expect(page.locator("#feed li")).to_have_count(2)
    expect(page.locator("#latency output")).to_contain_text("≤")
    expect(page.locator("#posts-rate output")).to_have_text(re.compile("[1-9]"))

    page.fill("#community", hostile["community"])
    expect(page.locator("#feed .text")).to_have_text([HOSTILE])
    [words] = [event["attention"] for event in events if event["id"] == 1]
    assert sorted(page.locator("#feed mark").all_inner_texts()) == sorted(w["text"] for w in words)
    assert page.locator("#feed img, #feed script, #feed b").count() == 0


def test_trying_your_own_text(live, page):
    page.goto(live.url)
    page.fill("textarea", f"😀 Lovely prose. {SPOILER}")
    page.click("#try button")
    expect(page.locator("#answer .flagged")).to_be_hidden()
    page.click("#answer .mask")
    expect(page.locator("#answer .flagged")).to_be_visible()
    expect(page.locator("#answer .flagged")).to_have_text([SPOILER])
    page.get_by_text("Title", exact=True).click()
    page.fill("textarea", HOSTILE)
    page.click("#try button")
    expect(page.locator("#answer .post .text")).to_have_text(HOSTILE)
    page.fill("textarea", " ")
    page.click("#try button")
    expect(page.locator("#answer")).to_have_text("There is no text to score.")


@pytest.mark.parametrize("style", ["placeholder", "reddit", "html"])
def test_a_review_shows_its_masks_until_it_is_deleted(stack, page, style):
    worker = stack.start_worker(mask_style=style, http_token="sesame")
    page.goto(stack.url.replace("//", "//anyone:sesame@"))
    stack.deliver("reviews", [{"id": 1, "text": f"<i>Lovely</i> C:\\*.txt prose. {SPOILER}"}])
    # On Reddit the backslash is Markdown's escape, so a reader does not see it.
    path = "C:*.txt" if style == "reddit" else "C:\\*.txt"
    expect(page.locator("#reviews .text")).to_have_text(f"<i>Lovely</i> {path} prose. SPOILER")
    assert "killer" not in page.content()
    stack.deliver("reviews", [{"id": 1, "deleted": True}])
    expect(page.locator("#reviews li")).to_have_count(0)
    worker.stop()
    expect(page.locator("#state")).to_have_text("worker unreachable")


def test_any_community_can_be_chosen_and_a_post_says_why_it_ranks(stack, page):
    stack.client.admin.list_topics().topics.get("votes") or stack.client.create("votes", 1)
    stack.start_worker()
    posts = [{"id": n, "community": f"c{n % 40}", "title": f"Number {n}"} for n in range(200)]
    stack.deliver("posts", posts)
    stack.client.send("votes", [{"id": 7, "score": 50}])
    page.goto(stack.url)
    expect(page.locator("#communities option")).to_have_count(40)
    page.fill("#community", "c7")
    notes = page.locator("#feed .note")
    expect(notes).to_have_count(5)
    expect(notes.first).to_contain_text(re.compile(r"just now · 50 votes · \d+% of its rank from"))
    expect(notes.last).to_contain_text("no votes · ranked by title and age")


def test_a_moderator_reads_a_sentence_and_shows_it(live, page):
    page.goto(live.url)
    live.deliver("reviews", [{"id": "doubtful", "text": SPOILER}])
    queue = page.locator("#queue")
    expect(queue.locator(".text")).to_have_text("SPOILER")
    queue.get_by_role("button", name="Read").click()
    expect(queue.locator(".sentence")).to_have_text(SPOILER)
    queue.get_by_role("button", name="Show").click()
    expect(queue.locator("li")).to_have_count(0)
    assert live.entry("review:doubtful")["masked_text"] == SPOILER
    live.deliver("reviews", [{"id": "long", "text": "Fine.\n\n" * 600}])
    expect(page.locator("#reviews li")).to_have_count(2)
    assert page.locator("#reviews li").first.bounding_box()["height"] < 300


def test_a_slow_answer_does_not_replace_a_later_one(live, page):
    held = []
    page.route("**/v1/books/score", lambda route: held.append(route))
    page.goto(live.url)
    page.fill("textarea", "A title")
    page.get_by_text("Book", exact=True).click()
    page.click("#try button")
    expect(page.locator("#answer")).to_have_text("Scoring…")
    page.get_by_text("Title", exact=True).click()
    page.click("#try button")
    expect(page.locator("#answer .text")).to_have_text("A title")
    with page.expect_event("requestfinished", lambda request: "books" in request.url):
        held[0].fulfill(status=503, json={"error": "late"})
    page.wait_for_timeout(200)
    assert page.locator("#answer .text").all_inner_texts() == ["A title"]


def test_it_follows_a_freeze_and_a_restart_as_two_processes(stack, page):
    port = claim_port()
    worker = stack.start_worker(kinds="reviews", http_port=port)
    page.goto(stack.url)
    stack.deliver("reviews", [{"id": 1, "text": "Lovely prose."}])
    expect(page.locator("#lag output")).to_have_text("0")
    worker.wait_until(lambda: b'["1"]' in b"".join(stack.redis.hvals("feedscore:workers")))
    worker.process.send_signal(signal.SIGSTOP)
    expect(page.locator("#state")).to_have_text("worker not answering")
    expect(page.locator("#figures output")).to_have_text(["–"] * 5)
    worker.process.send_signal(signal.SIGCONT)
    worker.stop()

    stack.start_worker(kinds="reviews", http_port=port)
    stack.start_worker(kinds="posts")
    expect(page.locator("#models")).to_contain_text(re.compile("2 processes.*posts: default"))
    expect(page.locator("#state")).to_have_text("live")
    expect(page.locator("#posts-rate output")).to_have_text(re.compile(r"\d"))
    expect(page.locator("#reviews .text")).to_have_text("Lovely prose.")
