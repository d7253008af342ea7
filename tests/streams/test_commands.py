"""`models`, `explain`, `doctor` and `resend`."""

import time
from importlib import metadata

import orjson
import pytest

from load_tests import corpus
from model_store.errors import FeedscoreError
from streams.commands import doctor
from streams.local.processes import claim_port


def test_a_model_is_imported_shown_promoted_and_verified(feedscore, candidates, tmp_path):
    def models(*arguments, status=0):
        done = feedscore("models", *arguments, "--models", tmp_path)
        assert done.returncode == status, done.stderr.decode()
        return done.stdout.decode()

    name = models("import", candidates["posts"]).strip()
    assert models("show", "posts", "candidate").startswith(f"# posts model {name}")
    models("promote", "posts", "candidate")
    listed = {row["model"]: row["current_for"] for row in orjson.loads(models("list", "--json"))}
    assert listed[name] == ["candidate", "default"]
    (tmp_path / "posts" / name.replace("@", "/") / "weights.bin").write_bytes(b"")
    verdicts = models("verify", "posts", status=1)
    assert f"FAIL  posts {name}: " in verdicts
    assert "ok    posts default@" in verdicts
    models("rollback", "posts")
    assert models("show", "posts").startswith("# posts model default@")


def test_explain(feedscore, tmp_path):
    posts = [post | {"score": len(post["title"])} for post in corpus.posts(None, 500)]
    (file := tmp_path / "posts.jsonl").write_bytes(b"\n".join(map(orjson.dumps, posts)))
    options = ["--title", "Rust in the kernel", "--report", tmp_path / "a.html", "--json"]
    found = orjson.loads(feedscore("explain", "posts", file, *options).stdout)
    assert {"hackernews", "(unknown)"} < {row["community"] for row in found["communities"]}
    assert [row["texts"] for row in found["quartiles"]] == [125] * 4
    assert len(found["top_words"]) >= 20
    assert all(
        any(row["attended_word"] in p["title"].lower() for p in posts) for row in found["top_words"]
    )
    assert found["faithfulness"][0]["difference"]["low"] > 0
    assert (tmp_path / "a.html").read_text().count("<img") > 3
    assert "Attention proved faithful" in (tmp_path / "a.html").read_text()
    assert "uses 500 of 500 rows" in (tmp_path / "a.html").read_text()
    for row in found["top_words"]:
        assert sum(row["attended_word"] in p["title"].lower() for p in posts) >= 3


def test_the_doctor_names_each_fault_with_its_fix(feedscore, services):
    assert feedscore("doctor", **services.environment).returncode == 0
    faults = ["--posts-topic", "absent", "--posts-model", "absent"]
    faults += ["--redis", f"redis://127.0.0.1:{claim_port()}"]
    done = feedscore("doctor", *faults, **services.environment)
    failed = [line for line in done.stdout.decode().splitlines() if line.startswith("FAIL")]
    fixes = ["feedscore topics create", "Set FEEDSCORE_REDIS", "choose from"]
    assert [fix in line for fix, line in zip(fixes, failed, strict=True)] == [True] * 3
    assert done.returncode == 1


def test_the_doctor_sees_both_runtime_wheels(monkeypatch):
    monkeypatch.setattr(metadata, "version", lambda _: "1.31")
    with pytest.raises(FeedscoreError, match="overwrite each other"):
        doctor._runtime()


def test_rejections_are_sent_again_whole_unless_their_id_has_moved_on(stack, feedscore):
    theirs = {"subreddit": "books", "title": "Hi", "selftext": "long " * 5000}
    edit = {"id": 2, "community": "a", "title": "Edited"}
    worker, started = stack.start_worker(), time.time()
    stack.deliver("posts", [theirs | {"id": 1}, theirs | {"id": 2}, edit])
    worker.stop()
    stack.start_worker(posts_fields="community=subreddit")
    done = feedscore("resend", "posts", "--since", started, **stack.services.environment)
    assert orjson.loads(done.stdout) == {"sent": 1, "replaced": 1, "gone": 0}
    stack.wait_for(4)
    assert [stack.entry(f"post:{id_}")["title"] for id_ in (1, 2)] == ["Hi", "Edited"]
