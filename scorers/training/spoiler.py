"""Train the spoiler model: the probability that a sentence gives the plot away."""

import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve, roc_auc_score
from torch import Tensor
from torch.nn import functional

from model_store.bundle import Bundle
from model_store.manifest import Calibration, Manifest
from scorers.errors import TrainingError
from scorers.markup import READERS, read_marks
from scorers.model import calibrated
from scorers.sentences import split_sentences
from scorers.tokens import Floats, Ints
from scorers.training import fitting, tables
from scorers.training.export import export
from scorers.training.fitting import Examples, Schedule
from scorers.training.networks import SpoilerNetwork
from scorers.training.pretrained import Pretrained

EPOCHS = 2
BASE_RATE = 0.03
"""The share of review sentences that are spoilers (Wan et al. 2019)."""
RECALL_WEIGHT = 1.5
"""The beta of the F score that sets the threshold: a missed spoiler is the worse mistake."""
CLEAN_PER_SPOILER = 12
"""A file's further clean sentences add training time, and little else."""
ITEM_COLUMNS = ["item_id", "item_title", "thread", "id", "text"]


def train(job: tables.Job) -> Bundle:
    torch.manual_seed(job.seed)
    sentences = pd.concat(
        [read_sentences(path) for path in job.files]
        + [read_sentences(path).assign(split="test") for path in job.test_files]
    )
    train_rows, dev_rows, test_rows = tables.by_split(sentences)
    train_rows = thinned(train_rows, job.seed)
    if train_rows.spoiler.nunique() < 2 or dev_rows.spoiler.nunique() < 2:
        raise TrainingError("the train and dev rows each need both spoilers and clean sentences")
    pretrained = Pretrained.load(job.base_model)
    training, dev, test = (
        Examples(pretrained.tokenizer, rows.text.tolist())
        for rows in (train_rows, dev_rows, test_rows)
    )

    network = SpoilerNetwork(pretrained.encoder, fitting.WINDOW)
    labels = torch.tensor(train_rows.spoiler.to_numpy(), dtype=torch.float32)
    # Files differ in their share of spoilers. Half of each file's log odds is added for it, so
    # that the network learns less of which file a sentence sounds like.
    shares = train_rows.groupby("file").spoiler.transform("mean").to_numpy()
    priors = torch.tensor(shares, dtype=torch.float32).logit(eps=0.01) / 2
    has_bf16 = torch.cpu._is_avx512_bf16_supported()

    def loss(inputs: dict[str, Tensor], texts: Ints) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bf16):
            logit, _ = network(**inputs)
        return functional.binary_cross_entropy_with_logits(logit + priors[texts], labels[texts])

    def dev_quality() -> float:
        return float(np.mean(list(aucs(dev_rows, fitting.logits(network, dev)).values()) or [0.5]))

    schedule = Schedule(job.epochs or EPOCHS, batch_size=32, learning_rate=6e-5, seed=job.seed)
    fitting.fit(network, training, schedule, loss, dev_quality)

    dev_logits = fitting.logits(network, dev)
    calibration, threshold = calibrate(dev_logits, dev_rows.spoiler.to_numpy())
    manifest = Manifest(
        kind="reviews",
        name=job.name,
        architecture="BERT encoder with attention pooling",
        base_model=pretrained.name,
        window=fitting.WINDOW,
        calibration=calibration,
        threshold=threshold,
        metrics={
            "dev, torch fp32": measure(dev_rows, calibrated(dev_logits, calibration), threshold)
        },
        data=job.datasets(sentences),
    )
    return export(
        network,
        manifest,
        pretrained,
        dev,
        test,
        lambda s: measure(test_rows, s, threshold),
        job.store,
    )


def read_sentences(path: Path) -> pd.DataFrame:
    """Sentences with a `spoiler` column, or whole texts labelled by their authors' marks.

    Removing tags leaves tell-tale spaces in scraped sets. WordPiece ids are the same however a
    sentence is spaced, so none of that reaches the model.
    """
    table = tables.read_table(path, ["text"])
    if "split" not in table:
        item = table[next(column for column in ITEM_COLUMNS if column in table)]
        table["split"] = tables.split_at(item.map(lambda name: zlib.crc32(name.encode()) / 2**32))
    if "spoiler" in table:
        return table.assign(spoiler=tables.numbers(table, "spoiler") > 0)
    rows = []
    for document in table.to_dict("records"):
        markup = document.get("markup")
        marked = read_marks(document["text"], markup if markup in READERS else None)
        for start, end in split_sentences(marked.plain.text):
            opens, closes = marked.plain.in_original(start, end)
            spoiler = any(first < closes and opens < last for first, last in marked.hidden)
            rows.append((marked.plain.text[start:end], spoiler, document["split"], path.name))
    return pd.DataFrame(rows, columns=["text", "spoiler", "split", "file"]).drop_duplicates("text")


def thinned(sentences: pd.DataFrame, seed: int) -> pd.DataFrame:
    sentences = sentences.sample(frac=1, random_state=seed)
    allowed = sentences.groupby("file").spoiler.transform("sum") * CLEAN_PER_SPOILER
    place = sentences.groupby(["file", "spoiler"]).cumcount()
    return sentences[place < allowed].reset_index(drop=True)


def calibrate(logits: Floats, spoilers: np.ndarray) -> tuple[Calibration, float]:
    """Platt scaling and the threshold with the best F score, at the base rate of real reviews."""
    share = spoilers.mean()
    weights = np.where(spoilers, BASE_RATE / share, (1 - BASE_RATE) / (1 - share))
    fitted = LogisticRegression(C=100).fit(logits[:, None], spoilers, sample_weight=weights)
    calibration = Calibration(slope=fitted.coef_[0, 0], intercept=fitted.intercept_[0])
    precision, recall, thresholds = precision_recall_curve(
        spoilers, calibrated(logits, calibration), sample_weight=weights
    )
    f_scores = precision * recall / np.maximum(RECALL_WEIGHT**2 * precision + recall, 1e-9)
    return calibration, round(float(thresholds[f_scores[:-1].argmax()]), 3)


def aucs(sentences: pd.DataFrame, scores: np.ndarray) -> dict[str, float]:
    return {
        file: roc_auc_score(rows.spoiler, scores[rows.index])
        for file, rows in sentences.groupby("file")
        if rows.spoiler.nunique() == 2
    }


def measure(sentences: pd.DataFrame, scores: np.ndarray, threshold: float) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for file, auc in aucs(sentences, scores).items():
        rows = sentences[sentences.file == file]
        flagged, spoilers = scores[rows.index] >= threshold, rows.spoiler.to_numpy()
        metrics |= {
            f"auc, {file}": auc,
            f"precision, {file}": (flagged & spoilers).sum() / max(flagged.sum(), 1),
            f"recall, {file}": flagged[spoilers].mean(),
            f"share flagged, {file}": flagged.mean(),
            f"sentences, {file}": len(rows),
            f"spoilers, {file}": spoilers.sum(),
        }
    return {name: round(float(value), 4) for name, value in metrics.items()}
