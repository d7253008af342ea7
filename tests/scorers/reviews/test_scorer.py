import re
from contextvars import copy_context

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from load_tests import corpus
from load_tests.parity import comparable, distance
from scorers.reviews.read_markup import PLACEHOLDER, read_marks
from scorers.reviews.scorer import ReviewScorer
from scorers.runtime.cancellation import Abandoned, is_abandoned
from scorers.runtime.model import Model
from scorers.scorer import LiveState, ScorerOptions
from scorers.text import sentences

CLEAN = "The writing is lovely and I recommend it."
SPOILER = "In the end it turns out that her father is the killer, and he dies."


def score(reviews, text, **fields):
    return reviews.score([{"id": 1, "text": text} | fields])[0]


def test_a_spoiler_is_hidden_and_appears_nowhere(reviews):
    result = score(reviews, f"{CLEAN} {SPOILER}\r\n{CLEAN}", item_id=7)
    assert result["masked_text"] == f"{CLEAN} {PLACEHOLDER}\r\n{CLEAN}"
    assert [part["masked"] for part in result["sentences"]] == [False, True, False]
    assert result["spoiler"] == result["sentences"][1]["spoiler"] >= result["threshold"]
    assert [part.get("masked_by") for part in result["sentences"]] == [None, "model", None]
    clean, spoiler, _ = result["sentences"]
    assert clean["outcome"] < 0.05 < 0.5 < spoiler["outcome"] <= spoiler["spoiler"]
    assert result["item_id"] == 7
    assert b"killer" not in orjson.dumps(result)


@pytest.mark.parametrize("text", [f"  {CLEAN}\n", "", " \n"])
def test_with_nothing_to_hide_the_text_is_unchanged(reviews, text):
    assert score(reviews, text)["masked_text"] == text


def test_what_the_author_marked_is_hidden_and_the_marks_do_not_move_the_score(reviews):
    marked = score(reviews, "The writing is >!lovely!< and I recommend it.")
    assert marked["masked_text"] == f"The writing is {PLACEHOLDER} and I recommend it."
    assert marked["spoiler"] == score(reviews, CLEAN)["spoiler"]


def test_the_words_beside_a_mark_are_judged_without_the_marked_ones(reviews):
    result = score(reviews, "Spoiler for season 2: >!her father is the killer, and he dies!<.")
    assert result["masked_text"] == f"Spoiler for season 2: {PLACEHOLDER}."
    label, marked, _ = result["sentences"]
    assert 0 < label["outcome"] <= label["spoiler"] < result["threshold"] <= marked["spoiler"]
    assert "killer" not in score(reviews, SPOILER.replace("her", ">!her!<", 1))["masked_text"]


def test_a_review_too_long_to_reread_hides_the_words_beside_a_mark(reviews, monkeypatch):
    monkeypatch.setattr("scorers.reviews.scorer.MAX_REREAD_CHARACTERS", 10)
    assert score(reviews, SPOILER.replace("her", ">!her!<", 1))["masked_text"] == PLACEHOLDER


def test_the_last_of_5000_sentences_is_scored(reviews):
    result = score(reviews, "I liked it. " * 4999 + SPOILER)
    assert len(result["sentences"]) == 5000
    assert result["masked_text"].endswith(f"I liked it. {PLACEHOLDER}")


def test_the_end_of_an_endless_sentence_is_scored(reviews):
    filler = "the writing is lovely and the jokes are good and " * 100
    ending = "her father turns out to be the killer and dies and " * 10
    [before], [after] = (score(reviews, text)["sentences"] for text in (filler, filler + ending))
    assert (before["masked"], after["masked"]) == (False, True)
    assert after["attention"][0]["start"] > len(filler) - 100


TOLD = [
    "the soundtrack is gorgeous",
    "at the end her father turns out to be the killer",
    "go and see this one on a big screen",
]


@pytest.mark.parametrize("between", ["\n", "... ", "…", "!!! ", " 😭 ", "❤️ ", " :) "])
def test_in_a_casual_review_only_the_spoiler_is_hidden(reviews, between):
    before, _, after = score(reviews, between.join(TOLD))["masked_text"].partition(PLACEHOLDER)
    assert (before, after.strip()) == (TOLD[0] + between, TOLD[2])


def test_a_sentence_scores_the_same_without_its_full_stop(reviews):
    bare, stopped = (score(reviews, f"{end}\n".join(TOLD) + end) for end in ("", "."))
    assert [p["spoiler"] for p in bare["sentences"]] == [p["spoiler"] for p in stopped["sentences"]]


@pytest.mark.parametrize("small_a", "𝐚𝙖𝓪ａⓐ")
def test_styled_letters_are_read_as_plain_ones(reviews, small_a):
    styled = {ord("a") + n: ord(small_a) + n for n in range(26)}
    result = score(reviews, f"{CLEAN} {SPOILER}".translate(styled))
    assert result["masked_text"] == f"{CLEAN.translate(styled)} {PLACEHOLDER}"
    assert result["spoiler"] == score(reviews, f"{CLEAN} {SPOILER}")["spoiler"]


def test_too_many_sentences_are_refused_alone(reviews):
    long, short = reviews.score([{"id": 1, "text": "A\n" * 20_001}, {"id": 2, "text": CLEAN}])
    assert long == {"id": 1, "error": "text: has over 20000 sentences, the limit"}
    assert short["masked_text"] == CLEAN


def test_a_score_does_not_depend_on_its_neighbours(reviews):
    events = corpus.reviews(None, 100)
    for event, together in zip(events, reviews.score(events), strict=True):
        assert distance(comparable(reviews.score([event])[0]), comparable(together)) < 0.001


FRAGMENTS = [
    *["Good. ", SPOILER, " ", "\r\n", "\n\n", "😀", "İ", "e\u0301", "&amp;", "\0", "word"],
    *[">!", "!<", "||", "[spoiler]", "[/spoiler]", "<spoiler>", "[x]", '(/s "', '")'],
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join))
def test_the_parts_account_for_the_whole_text(reviews, text):
    result = score(reviews, text)
    utf16, rebuilt, done, hidden = text.encode("utf-16-le"), "", 0, set()
    for part in result["sentences"]:
        start, end = part["start"], part["end"]
        assert done <= start < end
        assert not text[done:start].strip()
        as_utf16 = utf16[2 * part["start_utf16"] : 2 * part["end_utf16"]]
        assert as_utf16.decode("utf-16-le") == text[start:end]
        assert all(start <= word["start"] < word["end"] <= end for word in part["attention"])
        rebuilt += text[done:start] + (PLACEHOLDER if part["masked"] else text[start:end])
        hidden.update(range(start, end) if part["masked"] else ())
        done = end
    assert not text[done:].strip()
    runs = re.compile(rf"{re.escape(PLACEHOLDER)}(\s*{re.escape(PLACEHOLDER)})*")
    assert result["masked_text"] == runs.sub(PLACEHOLDER, rebuilt) + text[done:]
    marked = {at for span in read_marks(text).hidden for at in range(*span) if text[at].strip()}
    assert marked <= hidden


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("В конце он умирает.", "script"),
        ("他最后死了。", "script"),
        ("Al final el padre muere en la guerra.", "language"),
        ("Am Ende stirbt der Vater, und das ist sehr traurig.", "language"),
        ("hedies" * 20, "word_length"),
    ],
)
def test_what_the_model_cannot_read_is_hidden_and_named(reviews, text, reason):
    result = score(reviews, f"{CLEAN}\n{text}")
    assert (result["masked_text"], result["out_of_scope"]) == (f"{CLEAN}\n{PLACEHOLDER}", reason)
    assert result["sentences"][1]["masked_by"] == "scope"
    trusting = ScorerOptions(hide_out_of_scope=False, threshold=1)
    shown = score(ReviewScorer(reviews.model, trusting), text)
    assert (shown["masked_text"], shown["out_of_scope"]) == (text, reason)


@pytest.mark.parametrize(
    "text", [r"Meh ¯\_(ツ)_/¯", "Naïve, but I like El Amor de la Vida and its author.", "😀😀"]
)
def test_english_with_a_little_else_is_in_scope(reviews, text):
    assert score(reviews, text)["out_of_scope"] is None


def test_the_threshold_and_the_style_are_settings(feedscore):
    review = orjson.dumps({"id": 1, "text": CLEAN})
    done = feedscore(
        "score", "reviews", "--threshold", 0, stdin=review, FEEDSCORE_MASK_STYLE="discord"
    )
    assert (
        orjson.loads(done.stdout).items() >= {"masked_text": f"||{CLEAN}||", "threshold": 0}.items()
    )


class DictCache(dict):
    put = dict.update

    def get(self, keys):
        return [super(DictCache, self).get(key) for key in keys]


def test_the_cache_gives_the_same_event_and_holds_no_text(reviews, monkeypatch):
    cache = DictCache()
    cached = ReviewScorer(reviews.model, ScorerOptions(live=LiveState(cache)))
    first = score(cached, f"{CLEAN} {SPOILER}")
    monkeypatch.delattr(type(reviews.model), "read")
    assert comparable(score(cached, f"{CLEAN} {SPOILER}")) == comparable(first)
    assert "killer" not in repr(cache)


def test_a_sentence_is_read_with_its_neighbours(reviews):
    alone = score(reviews, "It was her father.")["spoiler"]
    told = score(reviews, "At the very end we learn who the murderer is. It was her father.")
    assert told["sentences"][1]["spoiler"] > alone + 0.1


@pytest.mark.parametrize("markup", [None, "none"])
def test_contains_spoilers_hides_the_whole_review(reviews, markup):
    result = score(reviews, f"<p>{CLEAN}</p><p>{CLEAN}</p>", contains_spoilers=True, markup=markup)
    assert result["masked_text"] == PLACEHOLDER
    assert [part["masked_by"] for part in result["sentences"]] == ["author"] * 2
    assert score(reviews, CLEAN, contains_spoilers=False)["masked_text"] == CLEAN


@pytest.mark.parametrize(
    ("text", "cause"),
    [(":;," * 110_000, "330000 tokens"), ("||a|| " * 20_001, "20001 marks")],
    ids=["tokens", "marks"],
)
def test_a_review_over_a_limit_never_reaches_the_model(reviews, monkeypatch, text, cause):
    monkeypatch.delattr(Model, "read")
    assert cause in score(reviews, text)["error"]


def test_open_quotes_and_endless_marks_cost_little(reviews, monkeypatch):
    split, lengths = sentences.sentencex.segment, []
    monkeypatch.setattr(
        sentences.sentencex,
        "segment",
        lambda *given: lengths.append(len(given[1])) or split(*given),
    )
    assert sentences.split_sentences("“a " * 130_000) == [(0, 389_999)]
    assert (max(lengths), sum(lengths)) == (sentences.STRETCH_CHARACTERS, 390_000)
    assert read_marks("!" * 1_000_000).visible.text == "!" * 20
    assert score(reviews, "!" * 1_000_000)["masked_text"] == "!" * 1_000_000


def test_abandoned_work_stops_and_rejects_nothing(reviews):
    context = copy_context()
    context.run(is_abandoned.set, lambda: True)
    with pytest.raises(Abandoned):
        context.run(score, reviews, CLEAN)
