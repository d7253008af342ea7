"""Votes, feeds for a site, moderation and learning, on a running worker."""

import random
import time
from urllib.parse import urlencode

import orjson
import pytest

from load_tests.drills.rig import Rig, get

HOUR = 3600


@pytest.fixture(scope="module", autouse=True)
def _votes_topic(services, feedscore):
    assert feedscore("topics", "create", **services.environment).returncode == 0


def post(id_, community="a", age=HOUR, **fields):
    return {
        "id": id_,
        "community": community,
        "title": "Same",
        "created_at": int(time.time()) - age,
    } | fields


def page(stack, **query):
    status, content = stack.call(f"/v1/feed?{urlencode(query, doseq=True)}")
    assert status == 200, content
    return content


def ids(stack, **query):
    return [each["id"] for each in page(stack, **query)["posts"]]


def vote(stack, **scores):
    stack.client.send("votes", [{"id": id_, "score": score} for id_, score in scores.items()])
    wait(
        stack,
        lambda: all(stack.redis.zscore("feedscore:feed-top", i) == s for i, s in scores.items()),
    )


def wait(stack, ready):
    stack.workers[-1].wait_until(ready)


def test_votes_take_over_show_their_parts_and_rank_as_in_python(live):
    live.deliver("posts", [post("p", age=10), post("q"), post("r")])
    starts = live.client.ends("posts.ranked")
    vote(live, q=50, r=500)
    assert ids(live) == ids(live, community="a") == ["r", "q", "p"]
    assert (ids(live, sort="top"), ids(live, sort="new")[0]) == (["r", "q"], "p")
    vote(live, r=-5)
    posts = page(live)["posts"]
    assert [(each["id"], each.get("score")) for each in posts] == [
        ("q", 50),
        ("p", None),
        ("r", -5),
    ]
    assert posts[0]["ranking"]["votes"] > posts[0]["ranking"]["prior"] > 0
    assert posts[0]["ranking"]["age_seconds"] == pytest.approx(HOUR, abs=60)
    wait(
        live,
        lambda: all(
            live.redis.zscore("feedscore:feed", p["id"])
            == pytest.approx(p["ranking"]["rank"], abs=0.01)
            for p in page(live)["posts"]
        ),
    )
    published = [orjson.loads(message.value()) for message in live.client.read(starts)]
    assert {"id", "community", "rank", "prior", "votes", "age_seconds"} <= published[0].keys()


def test_totals_may_be_early_late_repeated_or_among_the_posts(live):
    now = time.time()
    live.client.send(
        "votes",
        [
            {"id": "p", "score": 7, "at": now - 5},
            {"id": "p", "score": 3, "at": now - 9},
            {"id": "p"},
        ],
    )
    [rejection] = live.events(1)
    assert rejection["cause"] == "score: Field required"
    live.deliver(
        "posts",
        [post("p"), post("q", score=9, comments=2), post("gone"), {"id": "gone", "deleted": True}],
    )
    live.client.send("votes", [{"id": "p", "score": 1, "at": now - 7}, {"id": "gone", "score": 99}])

    def totals():
        return [(p["id"], p["score"], p.get("comments")) for p in page(live, sort="top")["posts"]]

    wait(live, lambda: totals() == [("q", 9, 2), ("p", 7, None)])
    live.client.send("posts", [{"id": "p", "score": 500}])
    wait(live, lambda: totals() == [("p", 500, None), ("q", 9, 2)])
    assert (ids(live), live.entry("post:p")["title"]) == (["p", "q"], "Same")


def test_a_page_mixes_communities_fairly(live):
    chance = random.Random(0)
    large, small = [f"L{n}" for n in range(200)], [f"s{n}" for n in range(10)]
    live.deliver("posts", [post(id_, id_[0]) for id_ in [*large, *small, "other"]])
    vote(
        live,
        **{id_: chance.randint(100, 9000) for id_ in large},
        **{id_: chance.randint(1, 20) for id_ in small},
        other=50,
    )
    mixed = [id_[0] for id_ in ids(live, community=["L", "s"], limit=10)]
    assert (3 <= mixed.count("s") <= 7, set(mixed)) == (True, {"L", "s"})


def test_tags_filter_and_reposts_fold(live):
    story = "Goose steals a police badge"
    live.deliver(
        "posts",
        [
            post("a", age=1, url="https://www.example.com/goose/?utm_source=x", tags=["Birds"]),
            post("b", age=9 * HOUR, url="http://example.com/goose", title=story),
            post("c", age=40 * HOUR, title=f"{story.upper()}!", tags=["birds", "crime"]),
            post("d", age=80 * HOUR, url="https://example.com/goose?page=2"),
        ],
    )
    assert [(p["id"], p["ranking"]["reposts"]) for p in page(live)["posts"]] == [
        ("a", ["b", "c"]),
        ("d", []),
    ]
    assert ids(live, fold=False) == ["a", "b", "c", "d"]
    assert (ids(live, tag="birds"), ids(live, tag="crime", limit=1)) == (["a", "c"], ["c"])


def test_paging_neither_repeats_nor_skips_while_votes_move_posts(live):
    everyone, chance = [f"p{n}" for n in range(30)], random.Random(0)
    live.deliver("posts", list(map(post, everyone)))
    seen, query = [], {}
    while query.get("cursor", True):
        vote(live, **{id_: chance.randint(0, 1000) for id_ in everyone})
        found = page(live, limit=7, **query)
        seen, query = seen + [each["id"] for each in found["posts"]], {"cursor": found["next"]}
    assert sorted(seen) == sorted(everyone)


def test_moderation_and_ranks_hold_against_edits_votes_and_a_flush(stack):
    def act(id_, action):
        assert stack.call("/v1/posts/moderation", {"id": id_, "action": action})[0] == 200

    def own():
        return ids(stack, community="moderated")

    stack.start_worker(feed_size=2)
    stack.deliver("posts", [post(id_, "moderated", n * HOUR) for n, id_ in enumerate("wxyz")])
    assert own() == ["w", "x"]
    stack.client.send("votes", [{"id": "z", "score": 900}, {"id": "w", "score": 300}])
    wait(stack, lambda: own() == ["z", "w"])
    act("z", "remove")
    act("y", "pin")
    stack.deliver("posts", [post("z", "moderated", 0, title="Edited", score=5000)])
    wait(stack, lambda: b"5000" in stack.redis.get("feedscore:rank:post:z"))
    assert own()[:2] == ["y", "w"]
    assert "z" not in own() + ids(stack) + ids(stack, sort="top") + ids(stack, sort="new")
    stack.redis.flushall()
    wait(
        stack,
        lambda: (
            b"removed" in (stack.redis.get("feedscore:rank:post:z") or b"")
            and own()[:2] == ["y", "w"]
        ),
    )
    assert "z" not in own()
    act("z", "restore")
    act("y", "unpin")
    assert own()[0] == "z"


def test_a_promotion_gives_the_whole_feed_the_new_models_priors(
    stack, feedscore, candidates, tmp_path
):
    stack.start_worker(models=tmp_path)
    [before] = stack.deliver("posts", [post("p")])
    rank = stack.redis.zscore("feedscore:feed", "p")
    feedscore("models", "promote", "posts", candidates["posts"], "--models", tmp_path)
    wait(stack, lambda: page(stack)["posts"][0]["model"]["name"] == "candidate")
    assert page(stack)["posts"][0]["popularity"] > before["popularity"] + 0.1
    assert stack.redis.zscore("feedscore:feed", "p") > rank + HOUR


def test_a_community_is_learnt_once_its_votes_topic_appears(stack):
    with Rig(stack.services, full=False) as rig:
        stack.workers.append(rig.worker(label_age_seconds=1))
        chance, sent, totals = random.Random(0), [], []
        for id_ in range(400):
            word, score = chance.choice([("invoices", 100), ("kittens", 1)])
            sent.append(
                post(id_, "clerks", 0, title=f"{chance.choice(['Ten', 'My', 'Free'])} {word} today")
            )
            totals.append({"id": id_, "score": score + chance.randrange(9)})
        rig.client.create(rig.votes, 2)
        rig.client.send(rig.topic, sent)
        rig.client.send(rig.votes, totals)
        wait(
            stack,
            lambda: (
                (stack.call("/v1/communities")[1]["communities"] or [{}])[0].get("learning")
                and "learnt 400.0" in get(stack.workers[0], "/metrics")
            ),
        )
        [found] = stack.call("/v1/communities")[1]["communities"]
        assert found["learning"]["in_use"]
        assert found["learning"]["learnt"] > max(found["learning"]["bundled"], 0.7)
        asked = [
            post(1, "Clerks", title="More invoices please"),
            post(2, "clerks", title="More kittens please"),
            post(3, "others"),
        ]
        liked, disliked, other = stack.call("/v1/posts/score", asked)[1]
        assert liked["popularity"] > 0.55 > 0.45 > disliked["popularity"]
        assert (liked["learnt"], "learnt" in other) == (400, False)
        assert liked["attention"][0]["text"] == "invoices"
