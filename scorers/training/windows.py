"""Train the spoiler model that reads windows of sentences."""

import logging
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file
from torch import Tensor

from model_store.bundle import Bundle
from model_store.manifest import PARAMETERS, Calibration, Figure
from scorers.errors import TrainingError
from scorers.evaluation import datasets, inference
from scorers.evaluation.bootstrap import Numbers, Scores, estimate
from scorers.options import Device
from scorers.runtime.model import Model, calibrated
from scorers.runtime.tokenizers.tokens import Floats, Ints
from scorers.training import calibration, loop
from scorers.training import gate as gates
from scorers.training.examples import LABELS, PACKED_WINDOW, WINDOW, WindowExamples, run
from scorers.training.export import parameters
from scorers.training.export.bundle import exported, gate_files
from scorers.training.job import TrainingJob
from scorers.training.loop import Schedule
from scorers.training.losses import known_cross_entropy
from scorers.training.networks.encoders import WindowNetwork
from scorers.training.pretrained import Pretrained
from scorers.training.train import Task, checkpoint_path, remove_checkpoint

log = logging.getLogger("feedscore")

# A batch's size is in tokens here.
FROM_LABELS = Schedule(epochs=2, batch_size=6144, learning_rate=4e-5)
FROM_TEACHER = Schedule(epochs=3, batch_size=24_576, learning_rate=2e-4)
ALONE_SHARE = 0.2
"""Without a teacher, this share of the sentences is also shown with no context."""
ROUGH_SHARE = 0.15
ROUGH_FORMS = ["- {text}", "**{text}**", '"{text}"', "{bare} 😭"]
POOLING = "pooling.safetensors"
TAUGHT = ["teacher", "teacher_outcome"]


def train(job: TrainingJob, task: Task) -> Bundle:
    start = job.store.find(job.kind, job.start_from) if job.start_from else None
    teachers = [job.store.find(job.kind, name) for name in job.teachers]
    torch.manual_seed(job.seed)
    network, pretrained = _network(job, start)
    table, provenance = job.read(task.read)
    rows = task.split(table)
    dev = WindowExamples(rows["dev"], pretrained.tokenizer)
    checkpoint = learnt = None
    if job.epochs != 0:
        learnt = _augmented(_with_targets(rows["train"], teachers, start), job.seed)
        checkpoint = _fit(job, task, network, learnt, dev)
    gate = gates.trained_gate(job, start, len(pretrained.vectors), learnt, dev)

    manifest = job.manifest(pretrained, teachers, provenance, rows["train"], PACKED_WINDOW)
    manifest = manifest.model_copy(update={"sentence_tokens": WINDOW})
    log.info("exporting to ONNX, and measuring on %d test rows", len(rows["test"]))
    network = network.for_serving()
    with (
        exported(network, None, manifest, pretrained, dev) as draft,
        tempfile.TemporaryDirectory() as scratch,
    ):
        # Calibration sees the 8-bit model, since that is the one that serves.
        dev_features = inference.features(Model(draft, Device.CPU).open(), dev.table)
        manifest = draft.manifest.model_copy(update=_calibrate(job, dev.table, dev_features, start))

        def figures(some: pd.DataFrame, features: Floats) -> list[Figure]:
            values = calibrated(features[:, 0], manifest.calibration).round(4)
            return estimate(task.measures(some), Scores(values, manifest.threshold))

        files = {name: (draft.folder / name).read_bytes() for name in manifest.files}
        if gate and (chosen := gates.chosen_gate(gate, dev, dev_features, manifest)):
            manifest = manifest.model_copy(update={"gate": chosen})
            files |= gate_files(gate, chosen, gates.alone(dev.table, dev), files.get(PARAMETERS))
        staged = Bundle.write(Path(scratch, "bundle"), manifest, files)
        served = Model(staged, Device.CPU).open()
        test = WindowExamples(rows["test"], pretrained.tokenizer)
        found = {
            "test, as served on the CPU": (test.table, inference.features(served, test.table)),
            "test, torch fp32 on every window": (test.table, test.features(network)),
            "dev, as served on the CPU": (dev.table, inference.features(served, dev.table)),
        }
        metrics = {title: figures(*each) for title, each in found.items()}
        published = job.store.publish(staged.with_metrics(metrics))
    if checkpoint:
        remove_checkpoint(checkpoint)
    return published


def _network(job: TrainingJob, start: Bundle | None) -> tuple[WindowNetwork, Pretrained]:
    if start:
        pretrained = Pretrained.untrained(start, parameters.read_description(start)["config"])
    else:
        pretrained = Pretrained.load(job.base_model)
    network = WindowNetwork(pretrained, PACKED_WINDOW)
    if start:
        parameters.restore(network, start)
    elif (pooling := Path(job.base_model, POOLING)).is_file():
        network.load_state_dict(network.state_dict() | load_file(pooling))
    elif job.epochs == 0:
        raise TrainingError(f"--epochs 0 needs trained weights: --from, or a folder with {POOLING}")
    return network, pretrained


def _with_targets(rows: pd.DataFrame, teachers: list[Bundle], start: Bundle | None) -> pd.DataFrame:
    """Replace each label with the mean of itself and the teachers' probability."""
    if teachers:
        opinions = [_probabilities(Model(each).open(), rows) for each in teachers]
        rows[TAUGHT] = pd.concat(map(pd.DataFrame, opinions)).groupby(level=0).mean().to_numpy()
    labels, taught = rows[LABELS], rows[TAUGHT].set_axis(LABELS, axis=1)
    targets = ((labels + taught) / 2).fillna(labels).fillna(taught)
    if start:
        # Where nothing else is known, the model is held to what it said before.
        before = torch.from_numpy(inference.features(Model(start).open(), rows)).sigmoid()
        targets = targets.fillna(pd.DataFrame(before.numpy(), columns=LABELS))
    return rows.assign(labelled=labels.label.notna(), **targets)


def _probabilities(model: Model, rows: pd.DataFrame) -> Numbers:
    features = inference.features(model, rows)
    spoilers = model.scores(features, datasets.document_bounds(rows))
    return np.array([spoilers, model.outcomes(features)], np.float64).T


def _augmented(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    random, taught = np.random.default_rng(seed), rows.teacher.notna().any()
    rows = rows[rows.groupby("document").label.transform("count") > 0]
    if taught:
        extra = rows[rows.groupby("document").labelled.transform("any")]
    else:
        extra = rows[rows.label.notna()].sample(frac=ALONE_SHARE, random_state=random)
        extra = extra.assign(document=range(len(extra)))
    rows = datasets.joined([rows, extra])
    rough = rows.text.sample(frac=ROUGH_SHARE, random_state=random)
    rows.loc[rough.index, "text"] = [
        ROUGH_FORMS[random.integers(len(ROUGH_FORMS))].format(text=text, bare=text.rstrip("."))
        for text in rough
    ]
    return rows


def _fit(
    job: TrainingJob, task: Task, network: WindowNetwork, rows: pd.DataFrame, dev: WindowExamples
) -> Path:
    """Train the network, and return the path of its checkpoint."""
    random, taught = np.random.default_rng(job.seed), bool(rows.teacher.notna().any())
    training = WindowExamples(rows, dev.pieces.tokenizer)
    schedule = job.schedule(FROM_TEACHER if taught else FROM_LABELS)
    windows, pieces = training.windows, training.pieces
    size = min(schedule.batch_size / windows.lengths.mean(), len(windows.lengths) / loop.MIN_STEPS)
    schedule = replace(schedule, batch_size=max(int(size), 1))
    by_piece = training.table[LABELS].to_numpy(np.float32)[pieces.text]
    targets = torch.from_numpy(by_piece).to(loop.DEVICE)

    def loss(batch: Ints) -> Tensor:
        feed, places = windows.feed(batch)
        piece = windows.piece_of_token[places]
        first_tokens = (places >= 0) & (places == pieces.starts[piece])
        with loop.in_bf16(True):
            logits = run(network, feed)[0][torch.from_numpy(first_tokens)]
        return known_cross_entropy(logits, targets[torch.from_numpy(piece[first_tokens])])

    def dev_quality() -> float:
        with loop.in_bf16(True):
            return task.quality(dev.table[dev.table.label.notna()], dev.features(network)[:, 0])

    checkpoint = checkpoint_path(job, (schedule, job.start_from), [pieces.tokens.ids, by_piece])
    log.info("training on %d sentences, on %s", len(training.table), loop.DEVICE.type)
    epochs = [training.shuffled(schedule.batch_size, random) for _ in range(schedule.epochs)]
    loop.fit(network, epochs, schedule.learning_rate, loss, dev_quality, checkpoint)
    return checkpoint


def _calibrate(
    job: TrainingJob, dev: pd.DataFrame, features: Floats, start: Bundle | None
) -> dict[str, Calibration | float | None]:
    """Only grades on randomly sampled reviews show true rates. Marks and corrections do not."""
    graded = dev[dev.natural & dev.outcome.notna()]
    outcome = None
    if graded.label.nunique() == 2:
        logits = features[graded.index]
        spoiler = calibration.platt(logits[:, 0], graded.label)
        if graded.outcome.nunique() == 2:
            outcome = calibration.platt(logits[:, 1], graded.outcome)
        chances = calibrated(logits[:, 0], spoiler)
        threshold: float | None = calibration.threshold_for_clean_reviews(graded, chances)
    elif start:
        before = start.manifest
        spoiler = before.calibration
        outcome = before.outcome_calibration
        threshold = before.threshold
    else:
        known = dev[dev.label.notna()]
        spoiler, threshold = calibration.to_base_rate(
            known, features[known.index, 0], job.base_rate
        )
    return {"calibration": spoiler, "outcome_calibration": outcome, "threshold": threshold}
