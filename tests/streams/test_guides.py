"""Each guide's commands, run as they are written."""

import os
import random
import re
import shutil
import sys
from pathlib import Path

import orjson
import pytest
from playwright.sync_api import expect

from load_tests import corpus
from load_tests.launch import ROOT
from streams.local.processes import Child, claim_port

pytestmark = pytest.mark.skipif(not (shutil.which("curl") or os.getenv("CI")), reason="needs curl")


@pytest.fixture
def follow(stack, tmp_path):
    def run(name):
        port, text = str(claim_port()), (ROOT / "docs/guides" / name).read_text()
        script = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("6066", port)
        variables = stack.services.environment | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "FEEDSCORE_GROUP": stack.group,
            "FEEDSCORE_HTTP_PORT": port,
            "FEEDSCORE_MODELS": str(tmp_path / "models"),
        }
        with Child("guide", ["bash", "-ec", script], tmp_path, variables) as shell:
            assert shell.process.wait(300) == 0, shell.tail()
        return shell.log.read_text()

    return run


def test_rank_a_feed(follow, tmp_path):
    follow("rank-a-feed.md")
    feed = orjson.loads((tmp_path / "feed.json").read_bytes())["posts"]
    assert [post["id"] for post in feed] == ["t3_b", "t3_a"]
    assert orjson.loads((tmp_path / "voted.json").read_bytes())["posts"][0]["id"] == "t3_a"


def test_mask_reviews(follow, tmp_path, page):
    follow("mask-reviews.md")
    page.goto((tmp_path / "reviews.html").as_uri())
    masks = page.locator(".spoiler")
    expect(masks).to_contain_text(["the killer", "The dog survives", "gardener"])
    expect(page.locator("p").nth(1)).to_contain_text("Five stars <3.")
    masks.first.click()
    expect(page.get_by_text("the killer")).to_be_visible()
    expect(page.get_by_text("gardener")).to_be_hidden()


@pytest.mark.usefixtures("encoder")
def test_own_model(follow, tmp_path):
    pytest.importorskip("torch", reason="needs the train extra")
    chance, lines = random.Random(0), []
    for post in corpus.posts(None, 3000):
        word, score = chance.choice([("kittens", 100), ("invoices", 2)])
        lines.append(orjson.dumps(post | {"title": f"{word} {post['title']}", "score": score}))
    (tmp_path / "earlier.jsonl").write_bytes(b"\n".join(lines[:2000]))
    (tmp_path / "later.jsonl").write_bytes(b"\n".join(lines[2000:]))
    assert 'name="candidate"' in follow("own-model.md")
    assert "pairwise accuracy" in (tmp_path / "report.html").read_text()


def test_postgres_feed(follow, tmp_path):
    follow("postgres-feed.md")
    [post] = orjson.loads((tmp_path / "feed.json").read_bytes())["posts"]
    assert (post["id"], post["score"]) == (1, 80)
