"""Fit a success head by cross-validation: books are too few to spare a dev set."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import StratifiedKFold
from torch import Tensor
from torch.nn import functional

from scorers.books.dataset import GOOD_RATING
from scorers.books.metrics import weighted_f1
from scorers.evaluation.bootstrap import Numbers, Scores
from scorers.progress import tracked
from scorers.training.networks.books import ChunkCnn, SuccessHead

FOLDS = 5
BATCH_SIZE = 32
PENALTY = 0.3
RATING_RANGE = 0.5
"""A rating teaches more than its side of 3.5 does, up to this far from it."""


@dataclass(frozen=True)
class Design:
    words: bool = True
    readability: bool = True
    genre_task: bool = True
    epochs: int = 12
    learning_rate: float = 1e-3
    seed: int = 0


def fit_head(
    design: Design, inputs: list[Tensor], books: pd.DataFrame, genres: list[str]
) -> tuple[SuccessHead, Numbers, float]:
    """Also gives each book's score from the fold that did not learn from it, and a threshold."""
    torch.manual_seed(design.seed)
    head = SuccessHead(*inputs)
    if not design.readability:
        head.readability.deviation.fill_(float("inf"))
    graded = books.label if books.rating.isin([0, 1]).all() else _graded(books.rating)
    target = torch.tensor(graded.to_numpy(), dtype=torch.float32)
    genre = torch.tensor([genres.index(name) if name in genres else -1 for name in books.genre])
    chunks, indices = head.chunks(inputs[0]), head.readability(inputs[2])
    summary, held_out = head.summary(*inputs[1:]).numpy(), np.zeros((len(books), 2))

    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=design.seed)
    for learnt, left in tracked(list(folds.split(books, books.label)), "cross-validating"):
        cnn = ChunkCnn(chunks.shape[2], indices.shape[1], max(len(genres), 1))
        _fit_cnn(design, cnn, [each[learnt] for each in (chunks, indices, target, genre)])
        head.cnns.append(cnn.eval().requires_grad_(False))
        held_out[left, 0] = cnn(chunks[left], indices[left])[:, 0].numpy()
        if design.words:
            ridge = Ridge(PENALTY).fit(summary[learnt], target[learnt].numpy())
            # With no intercept, as the head has it.
            held_out[left, 1] = (summary[left] - summary[learnt].mean(0)) @ ridge.coef_
            head.ridge += torch.from_numpy(ridge.coef_) / FOLDS
    held_out[:, 1] += summary.mean(0) @ head.ridge.numpy()

    spread = held_out.std(0) + 1e-9
    blend = LogisticRegression().fit(held_out / spread, books.label)
    head.blend[:] = torch.tensor([*blend.coef_[0] / spread, *blend.intercept_])
    success = blend.predict_proba(held_out / spread)[:, 1]
    return head.eval(), success, _threshold(success, books.label.to_numpy())


def _threshold(success: Numbers, labels: Numbers) -> float:
    """Choose by the weighted F1 around each value, since one point of it is mostly luck."""
    cuts, everyone = np.arange(20, 81) / 100, np.ones(len(labels))
    f1 = [weighted_f1(Scores(success, cut), labels)(everyone) for cut in cuts]
    return float(cuts[np.convolve(f1, np.hanning(15), "same").argmax()])


def _graded(ratings: pd.Series) -> pd.Series:
    return (0.5 + (ratings - GOOD_RATING) / (2 * RATING_RANGE)).clip(0, 1)


def _fit_cnn(design: Design, cnn: ChunkCnn, columns: list[Tensor]) -> None:
    batches = -(-len(columns[0]) // BATCH_SIZE)
    optimiser = torch.optim.AdamW(cnn.parameters(), design.learning_rate, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, design.epochs * batches)
    for _ in range(design.epochs):
        for batch in torch.randperm(len(columns[0])).tensor_split(batches):
            chunks, indices, target, genre = (column[batch] for column in columns)
            outputs = cnn(chunks, indices)
            loss = functional.binary_cross_entropy_with_logits(outputs[:, 0], target)
            if design.genre_task and (genre >= 0).any():
                loss = loss + functional.cross_entropy(outputs[:, 1:], genre, ignore_index=-1)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
