import random
import time

import pytest

HOUR = 3600


def post(id_, age=0.0, community="hackernews", **fields):
    title = f"The {random.Random(id_).choice(['secret', 'boring', 'new'])} history of {id_}"
    return {
        "id": id_,
        "community": community,
        "title": title,
        "created_at": time.time() - age,
    } | fields


def feed(stack, community=None):
    key = "feedscore:feed" if community is None else f"feedscore:feed:{community}"
    return [id_.decode() for id_ in stack.redis.zrevrange(key, 0, -1)]


def by_decayed_popularity(events, half_life):
    now = time.time()

    def decayed(event):
        return event["popularity"] * 0.5 ** ((now - event["created_at"]) / half_life)

    return [event["id"] for event in sorted(events, key=decayed, reverse=True)]


def test_feeds_rank_by_decayed_popularity(live):
    chance = random.Random(0)
    posts = [post(f"p{n}", chance.uniform(1, 9 * HOUR), chance.choice("ab")) for n in range(200)]
    events = live.deliver("posts", posts[:100]) + live.deliver("posts", posts[100:])
    assert feed(live) == by_decayed_popularity(events, 6 * HOUR)
    in_a = [event for event in events if event["community"] == "a"]
    assert feed(live, "a") == by_decayed_popularity(in_a, 6 * HOUR)


@pytest.mark.parametrize("created_at", ["2200-01-01", None])
def test_a_future_or_missing_date_counts_as_the_time_of_sending(live, created_at):
    live.deliver("posts", [post("early", title="Same", created_at=created_at)])
    live.deliver("posts", [post("later", title="Same")])
    assert feed(live) == ["later", "early"]
    live.deliver("posts", [post("early", title="Same", created_at=created_at)])
    assert feed(live) == ["later", "early"]


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(
    ("change", "in_a", "in_b"),
    [
        ({"community": "b", "revision": 3}, [], ["1"]),
        ({"community": "b", "revision": 1}, ["1"], []),
        ({"deleted": True, "revision": 3}, [], []),
        ({"title": " ", "revision": 3}, [], []),
    ],
)
def test_edits_and_deletes_reach_the_feeds(live, change, in_a, in_b, together):
    first = post("1", community="a", revision=2)
    history = [first, first | change, first | {"revision": 0}]
    for events in [history] if together else [[event] for event in history]:
        live.deliver("posts", events)
    assert (feed(live, "a"), feed(live, "b"), feed(live)) == (in_a, in_b, in_a + in_b)


def test_size_age_and_half_life_are_settings(stack):
    worker = stack.start_worker(feed_size=5, feed_half_life_seconds=60, feed_max_age_seconds=300)
    posts = [post(f"p{n}", age=n * 7 % 100) for n in range(40)]
    events = stack.deliver("posts", posts[:20]) + stack.deliver("posts", posts[20:])
    assert feed(stack) == by_decayed_popularity(events, 60)[:5]
    assert stack.redis.zcard("feedscore:feed-times") == 5
    assert 0 < stack.redis.ttl("feedscore:feed:hackernews") <= 300

    stack.deliver("posts", [post("old", 301, "quiet"), post("ageing", 294, "quiet")])
    assert feed(stack, "quiet") == ["ageing"]
    worker.wait_until(lambda: stack.call("/v1/feed?community=quiet")[1]["posts"] == [])
    assert feed(stack, "quiet") == []


def test_pages_skip_and_repeat_nothing_while_posts_arrive(live):
    tied = {"title": "Same", "created_at": int(time.time()) - 2 * 86_400}
    live.deliver("posts", [post(f"p {n}é", **tied) for n in range(23)])
    expected, seen, query = feed(live), [], ""
    for turn in range(5):
        _, page = live.call(f"/v1/feed?limit=5{query}")
        seen += [each["id"] for each in page["posts"]]
        query = f"&cursor={page['next']}"
        live.deliver("posts", [post(f"new{turn}")])
    assert (seen, page["next"]) == (expected, None)


def test_paging_goes_on_after_the_last_post_seen_is_deleted(live):
    live.deliver("posts", [post(f"p{n}", n * HOUR, title="Same") for n in range(4)])
    _, page = live.call("/v1/feed?limit=2")
    live.deliver("posts", [{"id": "p1", "deleted": True}])
    _, page = live.call(f"/v1/feed?cursor={page['next']}")
    assert [each["id"] for each in page["posts"]] == ["p2", "p3"]


@pytest.mark.parametrize("community", ["", "*", "a:b", "-times", "a\r\nb\0"])
def test_a_community_name_is_only_a_name(live, community):
    live.deliver("posts", [post("odd", community=community), post("usual")])
    assert feed(live, community) == ["odd"]
    assert sorted(feed(live)) == ["odd", "usual"]
