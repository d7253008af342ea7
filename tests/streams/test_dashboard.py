import re

import pytest
from playwright.sync_api import expect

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

    page.select_option("#community", hostile["community"])
    expect(page.locator("#feed .text")).to_have_text([HOSTILE])
    [words] = [event["attention"] for event in events if event["id"] == 1]
    assert sorted(page.locator("#feed mark").all_inner_texts()) == sorted(w["text"] for w in words)
    assert page.locator("#feed img, #feed script, #feed b").count() == 0


def test_trying_your_own_text(live, page):
    page.goto(live.url)
    page.fill("textarea", f"😀 Lovely prose. {SPOILER}")
    page.click("button")
    expect(page.locator("#answer .flagged")).to_have_text([SPOILER])
    page.get_by_text("Title", exact=True).click()
    page.fill("textarea", HOSTILE)
    page.click("button")
    expect(page.locator("#answer .post .text")).to_have_text(HOSTILE)
    page.fill("textarea", " ")
    page.click("button")
    expect(page.locator("#answer")).to_have_text("title: is blank")


@pytest.mark.parametrize("style", ["placeholder", "reddit", "html"])
def test_a_review_shows_its_masks_until_it_is_deleted(stack, page, style):
    worker = stack.start_worker(mask_style=style, http_token="sesame")
    page.goto(stack.url.replace("//", "//anyone:sesame@"))
    stack.deliver("reviews", [{"id": 1, "text": f"<i>Lovely</i> prose. {SPOILER}"}])
    expect(page.locator("#reviews .text")).to_have_text("<i>Lovely</i> prose. SPOILER")
    assert "killer" not in page.content()
    stack.deliver("reviews", [{"id": 1, "deleted": True}])
    expect(page.locator("#reviews li")).to_have_count(0)
    worker.stop()
    expect(page.locator("#state")).to_have_text("worker unreachable")
