"""Promote, roll back and shadow, on a running worker."""

from itertools import groupby

import orjson
import pytest

import scorers
from load_tests.drills.audit import number
from load_tests.drills.rig import Rig, get
from model_store.store import ModelStore

REVIEW = {"id": 1, "text": "A fine book."}


def test_a_swap_under_load_loses_nothing_and_each_event_names_its_model(
    stack, feedscore, candidates, tmp_path
):
    def models(*arguments):
        assert feedscore("models", *arguments, "--models", tmp_path).returncode == 0

    with Rig(stack.services, full=False) as rig:
        worker = rig.worker(models=tmp_path)
        with rig.flowing(500):
            rig.wait_for_output(worker, 100)
            models("promote", "posts", candidates["posts"])
            worker.wait_for_log("model candidate@")
            rig.wait_for_output(worker, 200)
            assert 'name="default"' not in get(worker, "/metrics")
            models("rollback", "posts")
            worker.wait_until(lambda: 'name="default"' in get(worker, "/metrics"))
            rig.wait_for_output(worker, 200)
        worker.wait_until(lambda: rig.lag() == 0)
        outputs = rig.client.read_all(rig.scored)
    assert sorted(map(number, outputs)) == list(range(rig.sent))
    events = [
        orjson.loads(each.value()) for each in outputs if each.value() and not each.partition()
    ]
    runs = [(name, list(run)) for name, run in groupby(events, lambda e: e["model"]["name"])]
    assert [name for name, _ in runs] == ["default", "candidate", "default"]
    for name, run in runs:
        expected = scorers.load("posts", candidates["posts"] if name != "default" else name)
        assert [e["popularity"] for e in run] == pytest.approx(
            [e["popularity"] for e in expected.score(run)], abs=0.001
        )


def test_a_broken_bundle_is_passed_over_and_no_cached_score_crosses_versions(
    stack, candidates, tmp_path
):
    store, worker = ModelStore(tmp_path), stack.start_worker(models=tmp_path)
    [before] = stack.deliver("reviews", [REVIEW])
    bundle = store.add(store.find("reviews", str(candidates["reviews"])))
    (bundle.folder / "weights.bin").write_bytes(b"cut short")
    (tmp_path / "reviews/default").mkdir()
    (tmp_path / "reviews/default/history").write_text(f"candidate@{bundle.manifest.version}\n")
    worker.wait_for_log("goes on serving")
    worker.wait_until(
        lambda: 'feedscore_model_stale{kind="reviews"} 1.0' in get(worker, "/metrics")
    )
    assert stack.deliver("reviews", [REVIEW])[0]["model"] == before["model"]

    store.promote(store.find("reviews", str(candidates["reviews"])), "default")
    worker.wait_for_log("reviews: model candidate@")
    [after] = stack.deliver("reviews", [REVIEW])
    assert after["model"]["name"] == "candidate"
    assert after["spoiler"] > before["spoiler"]


def test_a_shadow_scores_its_share_to_its_own_topic(stack, candidates):
    with Rig(stack.services, full=False) as rig:
        worker = rig.worker(posts_shadow_model=candidates["posts"], shadow_share=0.25)
        rig.send(2000)
        worker.wait_until(lambda: rig.lag() == 0)
        worker.wait_until(lambda: "shadow_events_total{" in get(worker, "/metrics"))
        worker.wait_until(lambda: rig.client.count(f"{rig.topic}.shadow") > 400)
        events = [orjson.loads(each.value()) for each in rig.client.read_all(f"{rig.topic}.shadow")]
        assert 'feedscore_shadow_difference_bucket{kind="posts",le="0.01"} 0.0' in get(
            worker, "/metrics"
        )
        assert rig.finish(worker).passed
    assert 400 < len(events) < 550
    for event in events:
        assert (event["model"]["name"], event["live"]["model"]["name"]) == ("candidate", "default")
        assert event["popularity"] > event["live"]["popularity"]


def test_a_failing_shadow_leaves_live_scoring_alone(stack):
    with Rig(stack.services, full=False) as rig:
        worker = rig.worker(posts_shadow_model="absent", shadow_share=1)
        worker.wait_for_log("the shadow model failed")
        rig.send(2000)
        assert rig.finish(worker).passed
