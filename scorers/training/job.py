"""What `feedscore train` was asked to do, and the tables that it reads for that."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from model_store.manifest import Dataset
from model_store.store import ModelStore
from scorers import Kind
from scorers.errors import DataError
from scorers.evaluation import tables
from scorers.evaluation.kinds import EVALUATIONS
from scorers.evaluation.tables import Reading
from scorers.files import Source


@dataclass(frozen=True)
class Job:
    kind: Kind
    name: str
    store: ModelStore
    sources: list[Source]
    base_model: str
    architecture: str = "feedscore"
    reading: Reading = field(default_factory=Reading)
    tests: list[Source] = field(default_factory=list)
    teachers: list[str] = field(default_factory=list)
    unlabelled: list[Source] = field(default_factory=list)
    link_encoder: bool = False
    credits: Path | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    base_rate: float = 0.03
    seed: int = 0
    command: str = ""

    def read(self) -> tuple[pd.DataFrame, list[Dataset]]:
        """Every source's rows, and a record of where they came from."""
        if self.unlabelled and not self.teachers:
            raise DataError("unlabelled text needs a --teacher to label it")
        try:
            credits = tomllib.loads(self.credits.read_text("utf-8")) if self.credits else {}
        except tomllib.TOMLDecodeError as error:
            raise DataError(f"cannot read {self.credits}: {error}") from error
        uses: list[tuple[str, list[Source], dict[str, object]]] = [
            ("training", self.sources, {}),
            ("evaluation", self.tests, {"split": "test"}),
            ("distillation", self.unlabelled, {"split": "train", "label": float("nan")}),
        ]
        parts, datasets = [], []
        for use, sources, fixed in uses:
            for source in sources:
                parts.append(EVALUATIONS[self.kind].read(source, self.reading).assign(**fixed))
                about = {"file": source.name, "use": use, "rows": len(parts[-1])}
                datasets.append(Dataset.model_validate(credits.get(source.name, {}) | about))
        return tables.joined(parts), datasets
