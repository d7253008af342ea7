"""Spoilers: a probability for each sentence of a review, and the text with its spoilers hidden."""

from collections.abc import Mapping

from model_store.errors import FeedscoreError
from scorers.events.inputs import Outcome, Review, Scored
from scorers.reviews.masking import Masking, Policy
from scorers.reviews.read_markup import Marked, read_review
from scorers.reviews.sentence_scores import Sentence, score_sentences
from scorers.reviews.visible_text import VisibleText
from scorers.runtime.model import Model
from scorers.scorer import Scorer, ScorerOptions

MAX_SECOND_LOOKS = 8
MAX_REREAD_CHARACTERS = 200_000
"""Bounds the second looks at one review, so that a huge one is not read nine times."""
NOT_ECHOED = {"text", "markup", "contains_spoilers", "item_title", "user_id"}


class ReviewScorer(Scorer[Review]):
    schema = Review
    score_field = "spoiler"
    group_field = "item_id"
    hides = True
    cpu_batch_bytes = large_bytes = 32_000

    def __init__(self, model: Model, options: ScorerOptions) -> None:
        super().__init__(model, options)
        threshold = self.threshold if options.threshold is None else options.threshold
        if threshold is None or not 0 <= threshold <= 1:
            raise FeedscoreError(f"the threshold is {threshold}: give one from 0 to 1")
        self.threshold, self.corrections = threshold, options.live.corrections
        self.policy = Policy(threshold, options.mask_style, options.hide_out_of_scope)

    def first_look(self, reviews: list[Review]) -> list[tuple[Marked, list[Sentence]]]:
        """Return each review's marks, and the model's scores for its sentences without them."""
        marked = list(map(read_review, reviews))
        scores = self._score_sentences([each.visible for each in marked], reviews)
        return list(zip(marked, scores, strict=True))

    def _score_sentences(
        self, texts: list[VisibleText], reviews: list[Review]
    ) -> list[list[Sentence]]:
        fields = self.model.metadata.fields
        metadata = [tuple(_metadata(review, field) for field in fields) for review in reviews]
        return score_sentences(self.model, self.cache, list(zip(texts, metadata, strict=True)))

    def _score(self, events: list[Review], stamp: Scored) -> list[Outcome]:
        maskings = [
            Masking(*look, self.policy, self.corrections.get(str(review["id"])))
            for review, look in zip(events, self.first_look(events), strict=True)
        ]
        # Scoring what is left until it is clean is what makes masking twice equal masking once.
        unsettled = [at for at, masking in enumerate(maskings) if masking.masks]
        for look in range(1, MAX_SECOND_LOOKS + 1):
            unsettled = [
                at for at in unsettled if look * len(events[at]["text"]) <= MAX_REREAD_CHARACTERS
            ]
            if unsettled:
                remainders = self._score_sentences(
                    [maskings[at].remainder() for at in unsettled], [events[at] for at in unsettled]
                )
                looks = zip(unsettled, remainders, strict=True)
                unsettled = [at for at, remaining in looks if maskings[at].hide_more(remaining)]
        return [
            {name: value for name, value in review.items() if name not in NOT_ECHOED}
            | masking.fields()
            | stamp
            for review, masking in zip(events, maskings, strict=True)
        ]


def _metadata(review: Mapping[str, object], field: str) -> str:
    """With no `item_id`, its title names the item."""
    value = review.get(field)
    if value is None and field == "item_id":
        value = review.get("item_title")
    return "" if value is None else str(value)
