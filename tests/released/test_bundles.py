"""The files beside this one were written by feedscore 0.1.0, commit 48d3aaf."""

from pathlib import Path

import orjson

import scorers
from load_tests.parity import TOLERANCE, comparable, distance

HERE = Path(__file__).parent


def test_a_reviews_bundle_of_format_1_gives_the_same_events():
    scorer = scorers.load("reviews", HERE / "reviews-bundle")
    cases = list(map(orjson.loads, (HERE / "reviews-bundle.jsonl").read_bytes().splitlines()))
    assert (scorer.model.manifest.format_version, len(cases)) == (1, 3)
    for case in cases:
        [result] = scorer.score([case["event"]])
        for part in result["sentences"]:
            assert part.pop("outcome") is None
            assert (part.pop("masked_by", None) is not None) == part["masked"]
        # Another CPU rounds 8-bit products a little differently.
        assert distance(comparable(result), comparable(case["result"])) < 10 * TOLERANCE
