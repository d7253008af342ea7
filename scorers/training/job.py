"""What `feedscore train` was asked to do, and the tables that it reads for that."""

import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from model_store.bundle import Bundle
from model_store.manifest import Dataset, Manifest
from model_store.store import ModelStore
from scorers.errors import DataError
from scorers.evaluation import datasets
from scorers.evaluation.datasets import Reader, ReadOptions
from scorers.evaluation.overlap import training_sample
from scorers.events.files import DataSource
from scorers.options import Kind
from scorers.training.loop import Schedule
from scorers.training.pretrained import Pretrained


@dataclass(frozen=True)
class TrainingJob:
    kind: Kind
    name: str
    store: ModelStore
    sources: list[DataSource]
    base_model: str
    architecture: str = "feedscore"
    read_options: ReadOptions = field(default_factory=ReadOptions)
    tests: list[DataSource] = field(default_factory=list)
    teachers: list[str] = field(default_factory=list)
    unlabelled: list[DataSource] = field(default_factory=list)
    start_from: str | None = None
    """A bundle whose weights replace the base model."""
    link_encoder: bool = False
    credits: Path | None = None
    history: str = ""
    epochs: int | None = None
    learning_rate: float | None = None
    base_rate: float = 0.03
    seed: int = 0
    command: str = ""

    def read(self, reader: Reader) -> tuple[pd.DataFrame, list[Dataset]]:
        """Return every source's rows, and a record of where they came from."""
        try:
            credits = tomllib.loads(self.credits.read_text("utf-8")) if self.credits else {}
        except tomllib.TOMLDecodeError as error:
            raise DataError(f"cannot read {self.credits}: {error}") from error
        uses: list[tuple[str, list[DataSource], dict[str, object]]] = [
            ("training", self.sources, {}),
            ("evaluation", self.tests, {"split": "test"}),
            ("distillation", self.unlabelled, {"split": "train", "label": float("nan")}),
        ]
        parts, provenance = [], []
        for use, sources, fixed in uses:
            for source in sources:
                parts.append(reader(source, self.read_options).assign(**fixed))
                taught = "teacher" in parts[-1] and parts[-1].teacher.notna().all()
                if use == "distillation" and not (self.teachers or taught):
                    raise DataError(f"{source.name} is unlabelled, and needs a --teacher")
                about = {"file": source.name, "use": use, "rows": len(parts[-1])}
                provenance.append(Dataset.model_validate(credits.get(source.name, {}) | about))
        return datasets.joined(parts), provenance

    def schedule(self, usual: Schedule) -> Schedule:
        epochs = usual.epochs if self.epochs is None else self.epochs
        return replace(
            usual, epochs=epochs, learning_rate=self.learning_rate or usual.learning_rate
        )

    def manifest(
        self,
        pretrained: Pretrained,
        teachers: list[Bundle],
        data: list[Dataset],
        training_rows: pd.DataFrame,
        window: int,
    ) -> Manifest:
        """Return what every model's manifest says of how it was made."""
        return Manifest(
            kind=self.kind,
            name=self.name,
            architecture=self.architecture,
            base_model=pretrained.name,
            teachers=[f"{each.manifest.name} ({each.manifest.base_model})" for each in teachers],
            command=self.command,
            history=self.history,
            window=window,
            wordpiece=pretrained.wordpiece,
            data=data,
            trained_on=training_sample(map(int, training_rows.fingerprint)),
        )
