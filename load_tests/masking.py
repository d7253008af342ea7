"""Measure masking as it is served, on graded reviews: as prose, formatted and written casually.

python -m load_tests.masking --data DIR [--split dev] [--model NAME]
"""

import html
import textwrap
from collections.abc import Callable
from pathlib import Path

import numpy as np
import typer
from sklearn.metrics import average_precision_score, roc_auc_score

import scorers
from load_tests import corpus, report
from scorers.scorer import Scorer

MIN_SHARE_OF_PROSE = 0.95
THRESHOLDS = 0.1, 0.2, 0.3, 0.5
Format = tuple[Callable[[str], str], str]
"""How each sentence is written, and what stands between two."""


def _wrapped(sentence: str) -> str:
    return textwrap.fill(sentence, 60, break_long_words=False, break_on_hyphens=False)


def _casual(sentence: str) -> str:
    return sentence.rstrip(".!?").lower() or sentence


FORMATS: dict[str, Format] = {
    "prose": (str, " "),
    "paragraphs": (str, "\n\n"),
    "hard-wrapped": (_wrapped, "\n"),
    "<br/><br/>": (str, "<br/><br/>"),
    "<p>": (lambda text: f"<p>{html.escape(text)}</p>", ""),
    "<li><em>": (lambda text: f"<li><em>{html.escape(text)}</em></li>", "\n"),
    "escaped <br />": (html.escape, "&lt;br /&gt;"),
    "**bold**": ("**{}**".format, " "),
    "_italic_": ("_{}_".format, " "),
    "bullets": ("- {}".format, "\n"),
    "numbers": ("1. {}".format, "\n"),
    "> quote": (lambda text: textwrap.indent(_wrapped(text), "> "), "\n"),
    "# heading": ("## {}".format, "\n"),
    "link": ("[{}](https://example.com/a)".format, " "),
    "[b]": ("[b][color=red]{}[/color][/b]".format, " "),
    "[list]": ("[*]{}".format, ""),
}
CASUAL_STYLES: dict[str, Format] = {
    "a line each": (_casual, "\n"),
    "ellipses": (_casual, "... "),
    "exclamations": (_casual, "!!! "),
    "emoji": (_casual, " 😭 "),
    "commas": (_casual, ", "),
    "no stops": (_casual, " "),
}


def by_sentence(scorer: Scorer, reviews: list[corpus.Event], form: Format) -> np.ndarray:
    """For each graded sentence, return its highest score and whether most of it is hidden."""
    write, between = form
    written = [list(map(write, review["sentences"])) for review in reviews]
    results = scorer.score({"id": 1, "text": between.join(each)} for each in written)
    rows = []
    for review, sentences, result in zip(reviews, written, results, strict=True):
        text = between.join(sentences)
        scores, hidden = np.zeros(len(text)), np.zeros(len(text), bool)
        for part in result["sentences"]:
            scores[part["start"] : part["end"]] = part["spoiler"]
            hidden[part["start"] : part["end"]] = part["masked"]
        start = 0
        for plain, sentence in zip(review["sentences"], sentences, strict=True):
            span = slice(start, start + len(sentence))
            rows.append(
                (scores[span].max(), hidden[span].sum() > len(plain) / 2, hidden[span].any())
            )
            start = span.stop + len(between)
    return np.array(rows).T


def figures(reviews: list[corpus.Event], found: np.ndarray) -> dict[str, float]:
    scores, hidden, touched = found
    grades = np.concatenate([review["grades"] for review in reviews])
    review_of = np.repeat(range(len(reviews)), [len(review["grades"]) for review in reviews])
    clean = np.bincount(review_of, grades) == 0
    measured = {
        "ROC-AUC": roc_auc_score(grades > 0, scores),
        "average precision": average_precision_score(grades > 0, scores),
        "precision": (grades[hidden > 0] > 0).mean(),
        "recall": hidden[grades > 0].mean(),
        "outcomes hidden": hidden[grades == 2].mean(),
        "harmless sentences hidden": hidden[grades == 0].mean(),
        "clean reviews masked": (np.bincount(review_of, touched) > 0)[clean].mean(),
    }
    return {name: round(float(value), 3) for name, value in measured.items()}


def main(data: Path = Path(), split: str = "test", model: str = "default") -> None:
    reviews, rows = corpus.graded_reviews(data, split), {}
    for threshold in None, *THRESHOLDS:
        scorer = scorers.load("reviews", model, device="cpu", threshold=threshold)
        name = f"{scorer.threshold}{'' if threshold else ', the default'}"
        rows[name] = figures(reviews, by_sentence(scorer, reviews, FORMATS["prose"]))
    report.table(f"{len(reviews)} reviews, by threshold", rows)

    scorer = scorers.load("reviews", model, device="cpu")
    rows = {
        name: figures(reviews, by_sentence(scorer, reviews, form))
        for name, form in CASUAL_STYLES.items()
    }
    report.table("in lower case, by what stands between sentences", rows)

    spoiling = [review for review in reviews if max(review["grades"])]
    spoilers = np.concatenate([review["grades"] for review in spoiling]) > 0
    counts = {
        name: int(by_sentence(scorer, spoiling, form)[1][spoilers].sum())
        for name, form in FORMATS.items()
    }
    shares = {name: count / counts["prose"] for name, count in counts.items()}
    rows = {name: {"hidden": counts[name], "of prose": round(shares[name], 3)} for name in counts}
    report.table(f"{spoilers.sum()} spoilers, by formatting", rows)
    raise typer.Exit(min(shares.values()) < MIN_SHARE_OF_PROSE)


if __name__ == "__main__":
    typer.run(main)
