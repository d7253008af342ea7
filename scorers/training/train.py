"""From labelled rows to a published bundle: the one path that every architecture takes."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from model_store.bundle import Bundle
from model_store.manifest import Calibration
from scorers.errors import DataError, TrainingError
from scorers.evaluation import datasets, inference
from scorers.evaluation.bootstrap import Measure, Scores, estimate
from scorers.evaluation.datasets import Reader
from scorers.options import Device
from scorers.runtime.metadata_inputs import TITLE, MetadataEncoder
from scorers.runtime.model import Model, calibrated
from scorers.runtime.tokenizers.tokens import Floats, Ints
from scorers.training import loop
from scorers.training.architectures import (
    ARCHITECTURES,
    Architecture,
    Context,
    NetworkInputs,
)
from scorers.training.examples import WINDOW, Examples, run
from scorers.training.export.bundle import exported
from scorers.training.job import TrainingJob
from scorers.training.networks.layers import Network
from scorers.training.pretrained import Pretrained

log = logging.getLogger("feedscore")

FALLBACK_SHARE = 0.1
"""So many rows train as from an unknown community, item or user."""
MIN_ROWS_TO_KNOW = 10
DULL_SHARE = 0.5
"""For each row whose label is worth learning, so many whose label is not."""
TEACHER_WEIGHT = 0.5
"""Of the squared distance from the teachers' logit, beside the loss on the label."""


@dataclass(frozen=True)
class Task:
    """What is particular to one kind's training."""

    read: Reader
    measures: Callable[[pd.DataFrame], Iterable[Measure]]
    needs: str
    """What to tell a user whose rows all have one label."""
    worth_learning: Callable[[pd.DataFrame, int], pd.Series]
    quality: Callable[[pd.DataFrame, Floats], float]
    calibrate: Callable[[pd.DataFrame, Floats, float], tuple[Calibration, float | None]]

    def split(self, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
        rows = {name: table[table.split == name].reset_index(drop=True) for name in datasets.SHARES}
        for name, some in rows.items():
            if some.label.isna().all() if name != "train" else some.empty:
                raise DataError(f"no {name} rows: give more data, or a `split` column")
        for name in "train", "dev":
            if rows[name].label.nunique() < 2:
                raise DataError(f"the {name} rows need {self.needs}")
        return rows


def train(job: TrainingJob, task: Task) -> Bundle:
    architecture = _architecture(job)
    teachers = [job.store.find(job.kind, name) for name in job.teachers]
    table, provenance = job.read(task.read)
    rows = task.split(table)
    for split in "dev", "test":
        rows[split] = rows[split][rows[split].label.notna()].reset_index(drop=True)

    learnt = _to_learn(rows["train"], task.worth_learning(rows["train"], job.seed), job)
    known = _known(learnt[learnt.label.notna()], architecture.metadata)
    torch.manual_seed(job.seed)
    pretrained = Pretrained.load(job.base_model)
    metadata = MetadataEncoder(architecture.metadata, known, pretrained.tokenizer)

    def prepared(some: pd.DataFrame) -> Examples:
        return Examples(some, pretrained.tokenizer, metadata)

    training, dev, test = prepared(learnt), prepared(rows["dev"]), prepared(rows["test"])
    sizes = {field: len(names) + 1 for field, names in known.items()}
    network = architecture.build(NetworkInputs(pretrained, training, sizes))
    checkpoint = checkpoint_path(
        job,
        (architecture.schedule, [each.manifest.version for each in teachers]),
        [training.pieces.tokens.ids, training.table.label, *training.metadata.values()],
    )
    quick_dev = prepared(dev.table[task.worth_learning(dev.table, 0)].reset_index(drop=True))
    log.info("training on %d rows, on %s", len(learnt), loop.DEVICE.type)
    taught = _taught(teachers, learnt, checkpoint)
    _fit_network(job, task, architecture, network, training, quick_dev, taught, checkpoint)

    with loop.in_bf16(network.half_precision):
        dev_features, context = dev.features(network), None
    network = network.for_serving()
    if plan := architecture.context:
        own = (dev.table, dev_features) if plan.split == "dev" else (rows["train"], None)
        features = prepared(own[0]).features(network) if own[1] is None else own[1]
        context = _fit_context(
            job, task, architecture, plan, own[0], features, dev.table, dev_features
        )
    dev_logits = _in_context(context, dev.table, dev_features)
    calibration, threshold = task.calibrate(dev.table, dev_logits, job.base_rate)
    manifest = job.manifest(pretrained, teachers, provenance, rows["train"], WINDOW).model_copy(
        update={"known": known, "calibration": calibration, "threshold": threshold}
    )

    def figures(some: pd.DataFrame, values: Any) -> Any:
        return estimate(task.measures(some), Scores(np.array(values), threshold))

    log.info("exporting to ONNX, and measuring on %d test rows", len(test.table))
    with exported(network, context, manifest, pretrained, dev) as staged:
        test_logits = _in_context(context, test.table, test.features(network))
        served = Model(staged, Device.CPU).open()
        test_features = inference.features(served, test.table)
        bounds = datasets.document_bounds(test.table)
        metrics = {
            "test, as served on the CPU": figures(test.table, served.scores(test_features, bounds)),
            "test, torch fp32": figures(test.table, calibrated(test_logits, calibration)),
            "dev, as trained": figures(dev.table, calibrated(dev_logits, calibration)),
        }
        if context:
            metrics["test, each sentence alone"] = figures(test.table, served.scores(test_features))
        published = job.store.publish(staged.with_metrics(metrics))
    remove_checkpoint(checkpoint)
    return published


def _architecture(job: TrainingJob) -> Architecture:
    offered = ARCHITECTURES[job.kind]
    if job.architecture not in offered:
        names = list(dict.fromkeys(["feedscore", *offered]))
        raise TrainingError(f"no architecture {job.architecture!r}: choose from {names}")
    chosen = offered[job.architecture]
    return replace(chosen, schedule=job.schedule(chosen.schedule))


def _to_learn(rows: pd.DataFrame, worthwhile: pd.Series, job: TrainingJob) -> pd.DataFrame:
    """A teacher's verdict is worth learning where there is no label, or a dull one."""
    chosen = worthwhile.copy()
    if job.teachers:
        dull = rows[~worthwhile & rows.label.notna()]
        most = min(len(dull), int(DULL_SHARE * worthwhile.sum()))
        chosen |= rows.label.isna() | rows.index.isin(
            dull.sample(most, random_state=job.seed).index
        )
    if "teacher" in rows:
        chosen |= rows.teacher.notna()
    return rows.assign(label=rows.label.where(worthwhile))[chosen].reset_index(drop=True)


def _known(rows: pd.DataFrame, fields: list[str]) -> dict[str, list[str]]:
    counts = {
        field: rows[field].str.casefold().value_counts() for field in fields if field != TITLE
    }
    return {
        field: sorted(name for name, count in its.items() if name and count >= MIN_ROWS_TO_KNOW)
        for field, its in counts.items()
    }


def checkpoint_path(job: TrainingJob, plan: object, arrays: Iterable[ArrayLike]) -> Path:
    """Name the file for all that decides the training, so that only the same job resumes it."""
    digest = hashlib.sha256(
        repr((job.kind, job.architecture, job.base_model, job.seed, plan)).encode()
    )
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    folder = job.store.folder / "checkpoints"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / digest.hexdigest()[:16]


def remove_checkpoint(checkpoint: Path) -> None:
    for path in checkpoint.parent.glob(f"{checkpoint.name}*"):
        path.unlink()


def _taught(teachers: list[Bundle], rows: pd.DataFrame, checkpoint: Path) -> Tensor | None:
    """Return the teachers' mean logit for each row, or else the data's own, which may be NaN."""
    if not teachers:
        if "teacher" not in rows or rows.teacher.isna().all():
            return None
        return torch.tensor(rows.teacher.to_numpy(np.float32), device=loop.DEVICE).logit(1e-6)
    kept = Path(f"{checkpoint}.taught.npy")
    if not kept.exists():
        logits = [
            inference.features(Model(each).open(), rows)[:, 0] * each.manifest.calibration.slope
            for each in teachers
        ]
        np.save(unfinished := f"{checkpoint}.new.npy", np.mean(logits, 0))
        Path(unfinished).replace(kept)
    return torch.tensor(np.load(kept), dtype=torch.float32, device=loop.DEVICE)


def _fit_network(
    job: TrainingJob,
    task: Task,
    architecture: Architecture,
    network: Network,
    training: Examples,
    dev: Examples,
    taught: Tensor | None,
    checkpoint: Path,
) -> None:
    schedule, objective = architecture.schedule, architecture.objective(training.table)

    def loss(batch: Ints) -> Tensor:
        feed = training.feed(batch)
        for field in training.metadata.keys() - {TITLE}:
            feed[field] *= (torch.rand(len(batch)) >= FALLBACK_SHARE).numpy()
        with loop.in_bf16(network.half_precision):
            logits = run(network, feed)[0][:, 0]
        rows = torch.from_numpy(training.pieces.text[batch]).to(loop.DEVICE)
        total: Tensor = objective(logits, rows)
        if taught is not None:
            known = taught[rows].isfinite()
            gaps = (logits - taught[rows].nan_to_num()) * known
            total = total + TEACHER_WEIGHT * gaps.square().mean()
        return total

    def dev_quality() -> float:
        with loop.in_bf16(network.half_precision):
            return float(task.quality(dev.table, dev.features(network)[:, 0]))

    random = np.random.default_rng(job.seed)
    epochs = [training.shuffled(schedule.batch_size, random) for _ in range(schedule.epochs)]
    parts = nn.ModuleList([network, objective])
    loop.fit(parts, epochs, schedule.learning_rate, loss, dev_quality, checkpoint)


def _fit_context(
    job: TrainingJob,
    task: Task,
    architecture: Architecture,
    plan: Context,
    rows: pd.DataFrame,
    features: Floats,
    dev: pd.DataFrame,
    dev_features: Floats,
) -> nn.Module | None:
    """Train on the frozen network's features. Lone sentences teach nothing about context."""
    spans = [(a, b) for a, b in pairwise(datasets.document_bounds(rows)) if b - a > 1]
    if not spans:
        return None
    torch.manual_seed(job.seed)
    inputs = torch.from_numpy(features).to(loop.DEVICE)
    context, objective = plan.build(inputs), architecture.objective(rows)

    def loss(batch: Ints) -> Tensor:
        places = [torch.arange(*spans[document], device=inputs.device) for document in batch]
        total: Tensor = objective(
            torch.cat([context(inputs[p]) for p in places]), torch.cat(places)
        )
        return total

    def dev_quality() -> float:
        return float(task.quality(dev, _in_context(context, dev, dev_features)))

    random, batches = np.random.default_rng(job.seed), -(-len(spans) // plan.schedule.batch_size)
    epochs = [
        np.array_split(random.permutation(len(spans)), batches) for _ in range(plan.schedule.epochs)
    ]
    log.info("learning what neighbouring sentences add, from %d reviews", len(spans))
    loop.fit(
        nn.ModuleList([context, objective]), epochs, plan.schedule.learning_rate, loss, dev_quality
    )
    return context.cpu()


@torch.no_grad()
def _in_context(context: nn.Module | None, rows: pd.DataFrame, features: Floats) -> Floats:
    if context is None:
        return features[:, 0]
    inputs = torch.from_numpy(features).to(next(context.parameters()).device)
    bounds = datasets.document_bounds(rows)
    return torch.cat([context(inputs[a:b]) for a, b in pairwise(bounds)]).cpu().numpy()
