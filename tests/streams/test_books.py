"""The third kind, through the worker."""

import orjson
from playwright.sync_api import expect

from load_tests import corpus
from load_tests.parity import comparable
from streams.local.processes import claim_port

TEXT = corpus.books(None, 1)[0]["text"][:4000]
BOOK = {"id": "b", "title": "<i>A</i> Tale", "text": TEXT}


def test_every_way_in_gives_one_score(live, books, feedscore, tmp_path, page):
    [expected] = books.score([BOOK])
    [event] = live.deliver("books", [BOOK])
    assert live.entry("book:b") == event
    assert live.call("/v1/books/lookup", {"ids": ["b"]}) == (200, [event])
    [cached] = live.redis.keys("feedscore:cache:book:*")
    assert b"excerpt" not in live.redis.get(cached)
    assert comparable(live.call("/v1/books/score", BOOK)[1]) == comparable(event)
    assert (event["success"], event["passages"]) == (expected["success"], expected["passages"])

    (novel := tmp_path / "novel.txt").write_text(TEXT, encoding="utf-8")
    from_file = orjson.loads(feedscore("score", "books", novel).stdout)
    assert (from_file["id"], from_file["success"]) == ("novel", event["success"])

    page.goto(live.url)
    expect(page.locator("#books .text")).to_have_text([BOOK["title"]])
    page.get_by_text("Book", exact=True).click()
    page.fill("textarea", TEXT)
    page.click("button")
    expect(page.locator("#answer .score")).to_have_text(f"{event['success']:.2f}")


def test_without_the_encoder_books_wait_and_the_rest_go_on(stack, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{claim_port()}")
    worker = stack.start_worker()
    stack.client.send("books", [BOOK])
    worker.wait_for_log("set FEEDSCORE_ENCODER")
    status, probe = stack.call("/readyz")
    assert (status, probe["states"]["books"]) == (200, "waiting_for_encoder")
    assert stack.call("/v1/books/score", BOOK)[0] == 503
    assert "popularity" in stack.deliver("posts", corpus.posts(None, 1))[0]
    assert worker.stop() == 0
    assert (stack.lag("books"), stack.lag("posts")) == (1, 0)
