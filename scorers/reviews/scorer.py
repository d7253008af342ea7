"""Spoilers: a probability for each sentence of a review, and the text with its spoilers hidden."""

from collections.abc import Mapping

from model_store.errors import FeedscoreError
from scorers.events.inputs import Outcome, Review, Scored
from scorers.reviews.masking import Masking, Policy
from scorers.reviews.read_markup import Marked, read_marks
from scorers.reviews.sentence_scores import Judge, Sentence
from scorers.runtime.model import Model
from scorers.scorer import Scorer, ScorerOptions

MAX_SECOND_LOOKS = 8
NOT_ECHOED = {"text", "markup", "item_title", "user_id"}


class ReviewScorer(Scorer[Review]):
    schema = Review
    score_field = "spoiler"
    group_field = "item_id"
    hides = True
    cpu_batch_bytes = 32_000

    def __init__(self, model: Model, options: ScorerOptions) -> None:
        super().__init__(model, options)
        threshold = self.threshold if options.threshold is None else options.threshold
        if threshold is None or not 0 <= threshold <= 1:
            raise FeedscoreError(f"the threshold is {threshold}: give one from 0 to 1")
        self.threshold = threshold
        self.policy = Policy(threshold, options.mask_style, options.hide_out_of_scope)

    def first_look(
        self, reviews: list[Review], judge: Judge | None = None
    ) -> list[tuple[Marked, list[Sentence]]]:
        """Each review's marks, and the model's verdict on its sentences with those taken out."""
        marked = [read_marks(review["text"], review.get("markup")) for review in reviews]
        plains = [
            (each.plain, self._metadata(review))
            for each, review in zip(marked, reviews, strict=True)
        ]
        return list(zip(marked, (judge or Judge(self.model, self.cache))(plains), strict=True))

    def _metadata(self, review: Review) -> tuple[str, ...]:
        return tuple(_side(review, field) for field in self.model.metadata.fields)

    def _score(self, events: list[Review], stamp: Scored) -> list[Outcome]:
        judge = Judge(self.model, self.cache)
        maskings = [Masking(*each, self.policy) for each in self.first_look(events, judge)]
        # Judging what is left until it is clean is what makes masking twice equal masking once.
        unsettled = [at for at, masking in enumerate(maskings) if masking.masks]
        for _ in range(MAX_SECOND_LOOKS):
            if unsettled:
                remainders = judge(
                    [(maskings[at].remainder(), self._metadata(events[at])) for at in unsettled]
                )
                looks = zip(unsettled, remainders, strict=True)
                unsettled = [at for at, remaining in looks if maskings[at].hide_more(remaining)]
        return [
            {name: value for name, value in review.items() if name not in NOT_ECHOED}
            | masking.fields()
            | stamp
            for review, masking in zip(events, maskings, strict=True)
        ]


def _side(review: Mapping[str, object], field: str) -> str:
    """With no `item_id`, its title names the item."""
    value = review.get(field)
    if value is None and field == "item_id":
        value = review.get("item_title")
    return "" if value is None else str(value)
