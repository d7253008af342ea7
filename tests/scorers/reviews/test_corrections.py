import pytest

from scorers.events.corrections import Correction, Corrections
from scorers.reviews.corrections import decisions
from scorers.reviews.read_markup import PLACEHOLDER
from scorers.reviews.scorer import ReviewScorer
from scorers.scorer import LiveState, ScorerOptions

CLEAN = "The writing is lovely."
SPOILER = "In the end it turns out that her father is the killer, and he dies."
TEXT = f"{CLEAN} {SPOILER}"
FIRST, SECOND = {"start": 0, "end": len(CLEAN)}, {"start": len(CLEAN) + 1, "end": len(TEXT)}


def corrected(reviews, text, asked, now=None, id_=1):
    state = Corrections("1")
    for correction in asked:
        for decision in decisions(Correction(id=1, **correction), {"id": 1, "text": text}, 0):
            state = state.after(decision, state.number + 1)
    scorer = ReviewScorer(reviews.model, ScorerOptions(live=LiveState(corrections={"1": state})))
    return scorer.score([{"id": id_, "text": now or text}])[0]


@pytest.mark.parametrize(
    ("asked", "masked_by"),
    [
        ([{"action": "hide"} | FIRST], ["moderator", "model"]),
        ([{"action": "show"} | SECOND], [None, None]),
        ([{"action": "hide"}], ["moderator", "moderator"]),
        ([{"action": "hide"}, {"action": "show"} | FIRST], [None, "moderator"]),
        ([{"action": "show"} | FIRST, {"action": "hide"}], ["moderator", "moderator"]),
        ([{"action": "hide"}, {"action": "show"}], [None, None]),
        ([{"action": "show"}, {"action": "clear"}], [None, "model"]),
        ([{"action": "show"}, {"action": "clear"} | SECOND], [None, "model"]),
    ],
)
def test_the_later_correction_wins(reviews, asked, masked_by):
    assert [p.get("masked_by") for p in corrected(reviews, TEXT, asked)["sentences"]] == masked_by


def test_an_edit_keeps_the_corrections_of_unchanged_sentences(reviews):
    added = "Then her mother is revealed as the traitor and is shot dead in the last chapter."
    edited = f"New start.\n\n**{SPOILER}** {added}"
    result = corrected(reviews, TEXT, [{"action": "show"}], edited)
    assert result["masked_text"] == f"New start.\n\n**{SPOILER}** {PLACEHOLDER}"


def test_only_marks_that_the_moderator_saw_are_lifted(reviews):
    marked = f"{CLEAN} ||{SPOILER}||"
    assert corrected(reviews, marked, [{"action": "show"}])["masked_text"] == TEXT
    later = corrected(reviews, TEXT, [{"action": "show"}], marked)
    assert later["masked_text"] == f"{CLEAN} {PLACEHOLDER}"


def test_another_review_with_the_same_text_is_untouched(reviews):
    result = corrected(reviews, TEXT, [{"action": "show"}], id_=2)
    assert (result["masked_text"], "correction" in result) == (f"{CLEAN} {PLACEHOLDER}", False)
