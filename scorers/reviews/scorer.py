"""Spoilers: a probability for each sentence of a review, and the text with its spoilers hidden."""

from collections.abc import Mapping

from model_store.errors import FeedscoreError
from scorers.events.inputs import Outcome, Review, Scored
from scorers.reviews.masking import Masking, Policy, scored_fields
from scorers.reviews.read_markup import Marked, read_review
from scorers.reviews.sentence_scores import Result, as_received, score_sentences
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

    def first_look(self, reviews: list[Review]) -> list[tuple[Marked, list[Result]]]:
        """Return each review's marks, and the model's scores for its sentences without them."""
        marked = list(map(read_review, reviews))
        scores = self._score_sentences([each.visible for each in marked], reviews)
        return list(zip(marked, scores, strict=True))

    def _score_sentences(
        self, texts: list[VisibleText], reviews: list[Review]
    ) -> list[list[Result]]:
        fields = self.model.metadata.fields
        inputs = [
            (visible.text, tuple(_metadata(review, field) for field in fields) if fields else ())
            for visible, review in zip(texts, reviews, strict=True)
        ]
        return score_sentences(self.model, self.cache, inputs)

    def _score(self, events: list[Review], stamp: Scored) -> list[Outcome]:
        looks, maskings = self.first_look(events), dict[int, Masking]()
        for at, (marked, results) in enumerate(looks):
            corrections = self.corrections.get(str(events[at]["id"]))
            # Most reviews have no markup and nothing to hide, so their sentences stand as they are.
            is_plain = marked.visible.is_as_received and not (marked.hidden or corrections)
            if not (is_plain and self.policy.shows_all(results)):
                sentences = as_received(marked.visible, results)
                will_reread = len(marked.text) <= MAX_REREAD_CHARACTERS
                maskings[at] = Masking(marked, sentences, self.policy, corrections, will_reread)
        self._look_again(maskings, events)
        fields = (
            maskings[at].fields() if at in maskings else scored_fields(*look, [], self.policy)
            for at, look in enumerate(looks)
        )
        return [
            {name: value for name, value in review.items() if name not in NOT_ECHOED} | its | stamp
            for review, its in zip(events, fields, strict=True)
        ]

    def _look_again(self, maskings: dict[int, Masking], events: list[Review]) -> None:
        """Score what is left until it is clean, which makes masking twice equal masking once."""
        unsettled = [at for at, masking in maskings.items() if masking.masks]
        for look in range(1, MAX_SECOND_LOOKS + 1):
            unsettled = [
                at for at in unsettled if look * len(events[at]["text"]) <= MAX_REREAD_CHARACTERS
            ]
            if not unsettled:
                return
            texts = [maskings[at].remainder() for at in unsettled]
            scores = self._score_sentences(texts, [events[at] for at in unsettled])
            unsettled = [
                at
                for at, visible, results in zip(unsettled, texts, scores, strict=True)
                if maskings[at].may_change_with(results)
                and maskings[at].reread(as_received(visible, results))
            ]


def _metadata(review: Mapping[str, object], field: str) -> str:
    """With no `item_id`, its title names the item."""
    value = review.get(field)
    if value is None and field == "item_id":
        value = review.get("item_title")
    return "" if value is None else str(value)
