"""What a model attends to, after Weissburg et al. 2022, and whether that decides its scores."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from scorers.errors import DataError
from scorers.evaluation import inference
from scorers.evaluation.bootstrap import Measure, Scores, compare, mean_of
from scorers.evaluation.report import Row, Section, bars
from scorers.runtime.model import Model
from scorers.runtime.tokenizers.subwords import WORD

MAX_ROWS = {"posts": 100_000, "reviews": 10_000}
MAX_GROUPS = 8
TOP = 20
PRIOR_TEXTS = 10
"""Added to each word's count of texts, which favours the words with more evidence."""
MIN_TEXTS = 3
FAITHFULNESS_TEXTS, MIN_WORDS = 2000, 7


def explain(model: Model, table: pd.DataFrame | None, title: str | None) -> list[Section]:
    if title and model.manifest.kind != "posts":
        raise DataError("--title is for posts")
    if table is None:
        return [_across_communities(model, title or "")]
    most = min(len(table), MAX_ROWS[model.manifest.kind])
    data = rows_used(table, most)
    table = _read(model, table.sample(most, random_state=0).reset_index(drop=True))
    sections = [_top_words(table), _by_quartile(table), _faithfulness(model, table)]
    if model.manifest.kind == "posts":
        sections.insert(
            1, _across_communities(model, title or table.text[table.predicted.idxmax()])
        )
    return [*sections, data]


def rows_used(table: pd.DataFrame, used: int) -> Section:
    split = ", ".join(table.split[table.presplit].unique()) or None
    row = {"rows_used": used, "rows": len(table), "split": split}
    of = (
        f"{len(table):,} {split} rows" if split and table.presplit.all() else f"{len(table):,} rows"
    )
    return Section("data", "Data", [row], finding=f"This report uses {used:,} of {of}.")


def _read(model: Model, table: pd.DataFrame) -> pd.DataFrame:
    """Add each text's score when read alone, and its top words as (start, end, weight)."""
    scores, tops = [], []
    for readings in inference.readings(model, table):
        top = readings.words
        words = list(zip(top.starts, top.ends, top.weights, strict=True))
        scores += model.scores(readings.features)
        tops += [words[first:last] for first, last in pairwise(top.bounds)]
    return table.assign(predicted=scores, top=tops)


def _attended(rows: pd.DataFrame, count: int) -> list[tuple[str, float]]:
    """Return the words with the most attention for each text that they are in."""
    texts = Counter(word for text in rows.text for word in set(WORD.findall(text.lower())))
    received: dict[str, float] = Counter()  # type: ignore[assignment]
    for text, top in zip(rows.text, rows.top, strict=True):
        for start, end, weight in top:
            received[text[start:end].lower()] += weight
    means = {
        word: total / (texts[word] + PRIOR_TEXTS)
        for word, total in received.items()
        if texts[word] >= MIN_TEXTS
    }
    return sorted(means.items(), key=lambda entry: -entry[1])[:count]


def _logistic_weights(rows: pd.DataFrame) -> dict[str, float]:
    """Fit a one-hot model of which texts lie above the median label."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression

    rows = rows[rows.label.notna()]
    above = rows.label > min(rows.label.median(), 0.5)
    if above.nunique() < 2 or not rows.text.str.contains(WORD).any():
        return {}
    words = CountVectorizer(token_pattern=WORD.pattern, binary=True)
    fitted = LogisticRegression(C=0.1, max_iter=500).fit(words.fit_transform(rows.text), above)
    return dict(zip(words.get_feature_names_out(), fitted.coef_[0].tolist(), strict=True))


def _top_words(table: pd.DataFrame) -> Section:
    groups = table.community if "community" in table else table.source
    rows, charts = [], []
    for name in groups.value_counts().index[:MAX_GROUPS]:
        some = table[groups == name]
        weights, attended = _logistic_weights(some), _attended(some, TOP)
        best = [*sorted(weights, key=lambda word: -weights[word])[:TOP], *[None] * TOP]
        rows += [
            {
                "group": name,
                "attended_word": word,
                "attention": attention,
                "its_logistic_weight": weights.get(word),
                "top_logistic_word": other,
                "weight": weights.get(other or ""),
            }
            for (word, attention), other in zip(attended, best, strict=False)
        ]
        colours = [_colour(weights.get(word)) for word, _ in attended[:15]]
        charts.append(partial(bars, dict(attended[:15]), colours, name, "mean attention"))
    note = (
        "Attention says that a word matters, not which way: blue words raise the score of a "
        "one-hot logistic model fitted to the same rows, orange ones lower it, and grey ones have "
        f"no labels to tell by. A word must be in {MIN_TEXTS} texts or more."
    )
    return Section("top_words", "Top words", rows, note, tuple(charts), by="group")


def _colour(weight: float | None) -> str:
    return "C2" if weight is None else "C1" if weight < 0 else "C0"


def _across_communities(model: Model, title: str) -> Section:
    names = [*model.manifest.known.get("community", [])[:50], ""]
    read = _read(model, pd.DataFrame({"text": title, "community": names}))
    rows = [
        {
            "title": title,
            "community": row.community or "(unknown)",
            "popularity": row.predicted,
            "top_words": [title[start:end] for start, end, _ in row.top],
        }
        for row in read.sort_values("predicted", ascending=False).itertuples()
    ]
    scores = {row["community"]: row["popularity"] for row in rows[:15]}
    chart = partial(bars, scores, "C0", "", "expected percentile")
    note = "A percentile means the same in a large community as in a small one."
    return Section("communities", "One title across communities", rows, note, (chart,), by="title")


def _by_quartile(table: pd.DataFrame) -> Section:
    graded = table.label.nunique() > 2
    places = (table.label if graded else table.predicted).rank(method="first", pct=True)
    rows: list[Row] = [
        {
            "quartile": int(quartile),
            "texts": len(some),
            "mean_score": float(some.predicted.mean()),
            "attention_on_top_word": float(np.mean([top[0][2] if top else 0 for top in some.top])),
            "top_words": [word for word, _ in _attended(some, 8)],
        }
        for quartile, some in table.groupby(np.ceil(4 * places))
    ]
    focus = {f"quartile {row['quartile']}": row["attention_on_top_word"] for row in rows}
    chart = partial(bars, focus, "C0", "", "attention on a text's top word")
    note = f"From the lowest {'real' if graded else 'predicted'} scores to the highest."
    return Section("quartiles", "Attention by score quartile", rows, note, (chart,))


def _faithfulness(model: Model, table: pd.DataFrame) -> Section:
    long = table[table.text.str.count(WORD) >= MIN_WORDS].head(FAITHFULNESS_TEXTS)
    rows = list(_removals(model, long.reset_index(drop=True))) if len(long) else []
    moves = {
        f"{row['words_removed']} {name}": row[name].value
        for row in rows
        for name in ("top", "random")
    }
    chart = partial(bars, moves, ["C0", "C2"], "", "mean change in score")
    note = (
        "How far a score moves when its top words are removed, and when as many random ones are. "
        "Attention is faithful as far as the difference lies above 0."
    )
    finding = "The texts are too short to test whether attention is faithful."
    if rows:
        lead = rows[0]["difference"]
        finding = (
            f"Attention {'proved' if lead.low > 0 else 'did not prove'} faithful: removing the top "
            f"word moves a score by {lead.written()} more than removing a random one does."
        )
    return Section("faithfulness", "Is attention faithful?", rows, note, (chart,), finding=finding)


def _removals(model: Model, table: pd.DataFrame) -> Iterator[Row]:
    random = np.random.default_rng(0)
    spans = [[word.span() for word in WORD.finditer(text)] for text in table.text]
    for count in 1, 3:
        at_random = [random.permutation(its)[:count].tolist() for its in spans]
        moves = []
        for removed in at_random, [top[:count] for top in table.top]:
            shorter = table.assign(text=list(map(_without, table.text, removed)))
            moves.append(
                Scores((_read(model, shorter).predicted - table.predicted).abs().to_numpy())
            )
        measure = Measure("change", "all", np.arange(len(table)), lambda s: mean_of(s.values))
        [found] = compare([measure], *moves)
        yield {
            "words_removed": count,
            "top": found.against,
            "random": found.model,
            "difference": found.difference,
        }


def _without(text: str, spans: list[Any]) -> str:
    for start, end, *_ in sorted(spans, reverse=True):
        text = text[:start] + text[end:]
    return text
