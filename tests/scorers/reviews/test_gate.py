from dataclasses import replace

import pytest

from load_tests import corpus
from model_store.store import BUNDLED, ModelStore
from scorers.options import Device
from scorers.reviews.scorer import ReviewScorer
from scorers.runtime.model import Model
from scorers.runtime.session import Session
from scorers.scorer import ScorerOptions
from streams.local.traffic import SAMPLES

PRAISE = "The writing is lovely and I recommend it. "
SPOILER = "In the end it turns out that her father is the killer, and he dies."


@pytest.fixture(scope="module")
def ungated():
    bundle = ModelStore(BUNDLED).find("reviews", "default")
    bundle = replace(bundle, manifest=bundle.manifest.model_copy(update={"gate": None}))
    return ReviewScorer(Model(bundle, Device.CPU).open(), ScorerOptions())


def test_the_encoder_reads_only_the_window_that_may_spoil(reviews, ungated, monkeypatch):
    event, run, rows = {"id": 1, "text": PRAISE * 100 + SPOILER}, Session.run, []
    [expected] = ungated.score([event])
    monkeypatch.setattr(Session, "run", lambda s, feed: rows.extend(feed["tokens"]) or run(s, feed))
    [result] = reviews.score([event])
    assert len(rows) == 1
    assert result["sentences"][-3:] == expected["sentences"][-3:]
    assert result["masked_text"] == expected["masked_text"] == PRAISE * 100 + "[spoiler hidden]"

    skipped = result["sentences"][0]
    assert skipped["outcome"] <= skipped["spoiler"] < 0.02
    assert len(skipped["attention"]) == 3


def test_the_gate_changes_no_mask_of_the_samples(reviews, ungated):
    events = corpus.read(SAMPLES / "reviews.jsonl", "text")
    gated, whole = ([r["masked_text"] for r in each.score(events)] for each in (reviews, ungated))
    assert gated == whole


@pytest.mark.parametrize("empty", ["\0", "\u0301"])
def test_a_sentence_with_no_words_is_harmless_and_moves_no_other_score(reviews, empty):
    alone, *beside = reviews.score(
        {"id": 1, "text": text} for text in (PRAISE, f"{empty}\n\n{PRAISE}\n\n{empty}", empty)
    )
    scores = [[part["spoiler"] for part in result["sentences"]] for result in beside]
    assert scores[0][1] == alone["spoiler"]
    assert max(scores[0] + scores[1]) < 0.05
