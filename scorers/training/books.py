"""Train a success model: export a frozen sentence encoder, read the books with it, fit a head."""

import hashlib
import logging
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from model_store import encoders
from model_store.bundle import Bundle
from model_store.manifest import WEIGHTS, Encoder, Figure, Manifest
from scorers.books import dataset
from scorers.books.metrics import head_inputs, measures
from scorers.books.opening import opening
from scorers.books.scorer import run_head
from scorers.errors import DataError, TrainingError
from scorers.evaluation.bootstrap import Measure, Numbers, Scores, estimate, mean_of
from scorers.evaluation.overlap import fingerprint, training_sample
from scorers.runtime.model import Model
from scorers.runtime.tokenizers.tokens import Floats
from scorers.training.cross_validation import FOLDS, Design, fit_head
from scorers.training.examples import WINDOW, Examples
from scorers.training.export import bundle as export
from scorers.training.job import TrainingJob
from scorers.training.networks.encoders import SentenceEncoder
from scorers.training.pretrained import Pretrained

log = logging.getLogger("feedscore")

DESIGNS = {"feedscore": Design(), "khalifa": Design(words=False)}
ABLATIONS = {
    "without readability": {"readability": False},
    "without the genre task": {"genre_task": False},
}
HEAD_INPUTS = ["chunks", "counts", "readability"]
MIN_IN_A_GENRE = 5


def train(job: TrainingJob) -> Bundle:
    design = _design(job)
    table, datasets = job.read(dataset.read)
    table = table[table.label.notna()].reset_index(drop=True)
    is_test = (table.split == "test").to_numpy()
    learnt, test = (table[rows].reset_index(drop=True) for rows in (~is_test, is_test))
    if min((learnt.label == side).sum() for side in (0, 1)) < FOLDS or test.empty:
        raise DataError(
            f"training needs {FOLDS} or more books with a `rating` on each side of "
            f"{dataset.GOOD_RATING}, and others to test on"
        )
    sizes = learnt.genre[learnt.genre != ""].value_counts()
    genres = sorted(sizes.index[sizes >= MIN_IN_A_GENRE])
    pretrained = Pretrained.load(job.base_model)
    manifest = Manifest(
        kind=job.kind,
        name=job.name,
        architecture=job.architecture,
        base_model=pretrained.name,
        encoder=_link(job.base_model) if job.link_encoder else None,
        command=job.command,
        window=WINDOW,
        wordpiece=pretrained.wordpiece,
        known={"genre": genres},
        data=datasets,
        trained_on=training_sample(map(fingerprint, learnt.text)),
    )

    network, sample = SentenceEncoder(pretrained, WINDOW).eval(), _sentences(learnt, pretrained)
    with (
        export.exported(network, None, manifest, pretrained, sample, _cosine_distance) as encoder,
        tempfile.TemporaryDirectory() as scratch,
    ):
        kept = job.store.folder / "embeddings" / encoder.manifest.sha256[WEIGHTS][:16]
        log.info("reading %d books; their embeddings are kept in %s", len(table), kept)
        inputs = head_inputs(Model(encoder).open(), table, kept)
        for_learning = [torch.from_numpy(each[~is_test]) for each in inputs]
        for_test = [each[is_test] for each in inputs]

        head, held_out, threshold = fit_head(design, for_learning, learnt, genres)
        feeds = [
            dict(zip(HEAD_INPUTS, (e[rows] for e in inputs), strict=True))
            for rows in ([0], [1, 2, 3])
        ]
        files = {name: (encoder.folder / name).read_bytes() for name in encoder.manifest.files}
        files[export.CONTEXT] = export.checked_graph(head, feeds, ["logit", "genres"])
        whole = encoder.manifest.model_copy(
            update={"context": export.CONTEXT, "threshold": threshold}
        )
        staged = Bundle.write(Path(scratch, "bundle"), whole, files)

        success, named = run_head(Model(staged), *for_test)
        metrics = {
            "test, as served": _figures(test, success.round(4), threshold)
            + _genre_accuracy(test, named),
            "cross-validation on train and dev": _figures(learnt, held_out, threshold),
        }
        for name, change in ABLATIONS.items():
            other, held_out, cut = fit_head(replace(design, **change), for_learning, learnt, genres)
            logits = other(*map(torch.from_numpy, for_test))[0].numpy()
            metrics[f"test, {name}"] = _figures(test, expit(logits), cut)
            metrics[f"cross-validation, {name}"] = _figures(learnt, held_out, cut)
        metrics |= {f"test, {name}": _figures(test, its) for name, its in _baselines(learnt, test)}
        return job.store.publish(staged.with_metrics(metrics))


def _design(job: TrainingJob) -> Design:
    if job.architecture not in DESIGNS:
        raise TrainingError(f"no architecture {job.architecture!r}: choose from {list(DESIGNS)}")
    if job.teachers:
        raise TrainingError("a books model takes no --teacher: its encoder stays frozen")
    usual = DESIGNS[job.architecture]
    epochs, rate = job.epochs or usual.epochs, job.learning_rate or usual.learning_rate
    return replace(usual, epochs=epochs, learning_rate=rate, seed=job.seed)


def _link(name: str) -> Encoder:
    if Path(name).is_dir():
        raise TrainingError("--link-encoder needs a --base-model on Hugging Face, not a folder")
    # The hub keeps each file in a folder that is named for its commit.
    path = encoders.locate(name)
    return Encoder(
        name=name, revision=path.parent.name, sha256=hashlib.sha256(path.read_bytes()).hexdigest()
    )


def _sentences(table: pd.DataFrame, pretrained: Pretrained) -> Examples:
    """Return a sample, to set the ranges of 8-bit arithmetic."""
    texts = [text[slice(*span)] for text in table.text[:200] for span in opening(text)[::50]]
    tokenizer = pretrained.tokenizer
    return Examples(pd.DataFrame({"text": texts}), tokenizer)


def _cosine_distance(found: Floats, expected: Floats) -> float:
    return float(1 - (found * expected).mean())


def _figures(table: pd.DataFrame, success: Numbers, threshold: float = 0.5) -> list[Figure]:
    return estimate(measures(table), Scores(success, threshold))


def _genre_accuracy(table: pd.DataFrame, named: list[str | None]) -> list[Figure]:
    right = (table.genre == named)[table.genre != ""].to_numpy(float)
    measure = Measure("genre accuracy", "all", np.arange(len(right)), lambda s: mean_of(s.values))
    return estimate([measure], Scores(right)) if len(right) else []


def _baselines(learnt: pd.DataFrame, test: pd.DataFrame) -> Iterator[tuple[str, Numbers]]:
    words = TfidfVectorizer(sublinear_tf=True, min_df=2)
    logistic = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
    logistic.fit(words.fit_transform(learnt.text), learnt.label)
    yield "TF-IDF logistic baseline", logistic.predict_proba(words.transform(test.text))[:, 1]
    shares = test.genre.map(learnt.label.groupby(learnt.genre).mean())
    yield "true genre alone", shares.fillna(learnt.label.mean()).to_numpy()
