"""Read training files, and record where they came from."""

import tomllib
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

import orjson
import pandas as pd

from model_store.manifest import Dataset
from scorers.errors import TrainingError
from scorers.files import open_binary, read_batches

SPLITS = ["train", "dev", "test"]


@dataclass(frozen=True)
class Job:
    """What `feedscore train` was asked to do."""

    name: str
    files: list[Path]
    test_files: list[Path]
    credits: Path | None
    base_model: str
    store: Path
    epochs: int | None = None
    seed: int = 0

    def datasets(self, table: pd.DataFrame) -> list[Dataset]:
        credits = tomllib.loads(self.credits.read_text("utf-8")) if self.credits else {}
        uses: dict[Path, Literal["training", "evaluation"]] = {
            **dict.fromkeys(self.files, "training"),
            **dict.fromkeys(self.test_files, "evaluation"),
        }
        rows = table.file.value_counts()
        return [
            Dataset(file=p.name, use=use, rows=rows.get(p.name, 0), **credits.get(p.name, {}))
            for p, use in uses.items()
        ]


def read_table(path: Path, columns: list[str]) -> pd.DataFrame:
    """Every cell as text."""
    records: list[dict[str, str]] = []
    with open_binary(path) as file:
        for line in chain.from_iterable(read_batches(file, path, columns, 1_000_000)):
            try:
                record = orjson.loads(line).items()
            except (orjson.JSONDecodeError, AttributeError) as error:
                raise TrainingError(f"{path}, row {len(records) + 1}: not a JSON object") from error
            records.append({name: str(cell) for name, cell in record if cell is not None})
    table = pd.DataFrame(records).fillna("")
    if missing := [column for column in columns if column not in table]:
        raise TrainingError(f"{path} lacks the columns {missing}; it has {list(table.columns)}")
    if "split" in table and (unknown := set(table.split) - set(SPLITS)):
        raise TrainingError(f"{path}: split is {sorted(unknown)[0]!r}; use one of {SPLITS}")
    return table.assign(file=path.name)


def numbers(table: pd.DataFrame, column: str) -> pd.Series:
    values = pd.to_numeric(table[column], errors="coerce")
    if values.isna().any():
        row = table[values.isna()].iloc[0]
        raise TrainingError(
            f"{row.file}, row {row.name + 1}: {column} {row[column]!r} is no number"
        )
    return values


def split_at(position: pd.Series) -> pd.Series:
    """From 0 to 1: the first 80% train, then 10% each for dev and test."""
    return pd.cut(position, [-1, 0.8, 0.9, 1], labels=SPLITS).astype(str)


def by_split(table: pd.DataFrame) -> list[pd.DataFrame]:
    parts = [table[table.split == split].reset_index(drop=True) for split in SPLITS]
    for split, part in zip(SPLITS, parts, strict=True):
        if part.empty:
            raise TrainingError(f"no {split} rows: give more data, or a `split` column")
    return parts
