import random

import orjson
import pytest
from playwright.sync_api import expect

from load_tests.drills.rig import Rig

HOUR = 3600
START = 1_700_000_000


def history():
    """Readers like kittens, and vote for a few hours after a post appears."""
    chance, posts, votes = random.Random(0), [], []
    for id_ in range(600):
        word, born = chance.choice(["kittens", "invoices"]), START + id_ * 1200
        posts.append({"id": id_, "community": "a", "title": f"About {word}", "created_at": born})
        final = chance.uniform(1, 2) * (200 if word == "kittens" else 10)
        votes += [
            {"id": id_, "score": int(final * (1 - 0.85**n)), "at": born + n * HOUR}
            for n in range(1, 14)
        ]
    return posts, votes


@pytest.fixture
def replay(feedscore, tmp_path):
    def run(posts, votes, *options):
        for name, rows in ("posts", posts), ("votes", votes):
            (tmp_path / name).write_bytes(b"\n".join(map(orjson.dumps, rows)))
        files = [
            "--posts",
            tmp_path / "posts",
            "--votes",
            tmp_path / "votes",
            "--output",
            tmp_path / "out",
        ]
        done = feedscore("replay", "feed", *files, "--json", *options)
        assert done.returncode == 0, done.stderr.decode()
        return orjson.loads(done.stdout), list(
            map(orjson.loads, (tmp_path / "out").read_bytes().splitlines())
        )

    return run


def test_it_judges_the_feed_learns_and_never_sees_the_future(replay, tmp_path, page):
    posts, votes = history()
    found, whole = replay(posts, votes, "--report", tmp_path / "report.html")
    last = {
        row["ranking"]: row["ndcg"]["value"]
        for row in found["ndcg"]
        if row["period"] == "last fifth"
    }
    ours, best = last.pop("feedscore"), max(last, key=last.get)
    assert ours > max(last["newest first"], last["top"], last["Reddit's hot"])
    assert f"{best}: the difference in NDCG is {ours - last[best]:.3f}" in found["verdict"]
    assert found["at_birth"][1]["served"] > 0.7
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#verdict")).to_have_text(found["verdict"])
    expect(page.locator("#learning_curve img")).to_be_visible()

    cut = START + 130 * HOUR
    _, short = replay(
        [p for p in posts if p["created_at"] < cut], [v for v in votes if v["at"] < cut]
    )
    feeds, scores = ([line for line in short if name in line] for name in ("at", "popularity"))
    assert (len(feeds), len(scores)) == (129, 390)
    assert feeds == whole[: len(feeds)]
    assert scores == [line for line in whole if "popularity" in line][: len(scores)]


def test_topics_give_what_files_give(replay, stack, feedscore):
    posts, votes = history()
    with Rig(stack.services, full=False) as rig:
        rig.client.create(rig.votes, 2)
        rig.client.send(rig.topic, posts)
        rig.client.send(rig.votes, votes)
        options = ["--posts-topic", rig.topic, "--votes-topic", rig.votes, "--json"]
        done = feedscore("replay", "feed", *options, **stack.services.environment)
    assert orjson.loads(done.stdout) == replay(posts, votes)[0]
