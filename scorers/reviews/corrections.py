"""Turn a moderator's correction of one text into decisions that outlast it."""

from scorers.events.corrections import Correction, Decision, Verdict, sentence_hash
from scorers.events.inputs import Review
from scorers.reviews.read_markup import read_review
from scorers.reviews.sentence_scores import sentence_spans
from scorers.text.spans import overlaps


def needs_text(correction: Correction) -> bool:
    return correction.start is not None or correction.action == "show"


def decisions(correction: Correction, review: Review | None, at: float) -> list[Decision]:
    """Showing a whole review shows each sentence that it has now, and none that an edit adds."""
    id_, found = str(correction.id), dict[str | None, Verdict]()
    if correction.start is None:
        found[None] = "hide" if correction.action == "hide" else "clear"
    if review and needs_text(correction):
        marked = read_review(review)
        first, last = correction.start or 0, correction.end or len(marked.text)
        for start, end in sentence_spans(marked.visible.text):
            begins, ends = marked.visible.sentence_in_original(start, end)
            if begins < last and first < ends:
                lifts_marks = correction.action == "show" and overlaps(
                    marked.hidden, max(begins, first), min(ends, last)
                )
                sentence = sentence_hash(id_, marked.visible.text[start:end])
                found[sentence] = "show_marked" if lifts_marks else correction.action
    return [
        {"id": id_, "sentence": sentence, "verdict": verdict, "at": at}
        for sentence, verdict in found.items()
    ]
