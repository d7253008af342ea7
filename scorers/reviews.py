"""Spoilers: a probability for each sentence of a review, and the text with its spoilers hidden."""

from collections.abc import Mapping

from scorers.events import Outcome, Review, Scored
from scorers.judging import Cache, Judge
from scorers.markup import read_marks
from scorers.masking import Masking, Policy
from scorers.model import Model
from scorers.scorer import Scorer

MOST_SECOND_LOOKS = 4


class ReviewScorer(Scorer[Review]):
    schema = Review
    score_field = "spoiler"
    batch_bytes = 32_000

    def __init__(
        self, model: Model, fields: Mapping[str, str], policy: Policy, cache: Cache | None = None
    ) -> None:
        super().__init__(model, fields)
        self.policy, self._cache = policy, cache

    def _score(self, events: list[Review], stamp: Scored) -> list[Outcome]:
        judge = Judge(self.model, self._cache)
        marked = [read_marks(review["text"], review.get("markup")) for review in events]
        maskings = [
            Masking(each, sentences, self.policy)
            for each, sentences in zip(marked, judge([each.plain for each in marked]), strict=True)
        ]
        # Judging what is left until it is clean is what makes masking twice equal masking once.
        unsettled = [masking for masking in maskings if masking.masks]
        for _ in range(MOST_SECOND_LOOKS):
            if unsettled:
                looks = zip(unsettled, judge([each.remainder() for each in unsettled]), strict=True)
                unsettled = [
                    masking for masking, remaining in looks if masking.hide_more(remaining)
                ]
        return [
            {name: value for name, value in review.items() if name not in ("text", "markup")}
            | masking.fields()
            | stamp
            for review, masking in zip(events, maskings, strict=True)
        ]
