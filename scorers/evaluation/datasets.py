"""Records as a table. Whatever their kind, its rows have these columns:

text      what the model reads
label     what it should give, from 0 to 1; NaN where that is not known
document  rows that are read together share a number, and are next to each other
source    the file or topic
split     train, dev or test
presplit  whether the source itself gave the split
"""

import logging
import math
import zlib
from array import array
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import ValidationError
from typing_extensions import TypedDict

from scorers.errors import DataError
from scorers.events.corrections import Corrections
from scorers.events.fields import FieldMap, Names
from scorers.events.files import POSITION, DataSource
from scorers.events.ordering import Effect, Latest, Version
from scorers.events.timestamps import epoch_seconds

log = logging.getLogger("feedscore")

RawRow = dict[str, Any]

COLUMNS = ["text", "label", "document", "source", "split", "presplit"]
SHARES = {"train": 0.8, "dev": 0.1, "test": 0.1}
SPLIT_NAMES = {"validation": "dev", "valid": "dev", "val": "dev"} | {name: name for name in SHARES}
COMMON_NAMES: Names = {"id": (), "revision": (), "deleted": (), "split": (), POSITION: ()}
TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
BATCH_BYTES = 1_000_000


@dataclass(frozen=True)
class ReadOptions:
    """How to read a source."""

    fields: Mapping[str, str] = field(default_factory=dict)
    """Their names for our fields."""
    labels: DataSource | None = None
    """Outcomes that came later, to join by id."""
    corrections: Mapping[str, Corrections] | None = None
    """If given, these label the reviews, and the uncorrected reviews are left out."""
    split_by: Literal["time", "item"] | None = None
    most_rows: int = 2_000_000
    label_age: float = 12 * 3600
    """The age, in seconds, at which a post's running total is its label."""


Reader = Callable[[DataSource, ReadOptions], pd.DataFrame]


def records(
    source: DataSource, names: Names, required: list[str], fields: Mapping[str, str]
) -> Iterator[RawRow]:
    """Read records under our names, with `row` numbers. Non-objects are counted and skipped."""
    mapping = FieldMap(fields, {**COMMON_NAMES, **names})
    schema = TypedDict("Row", dict.fromkeys(mapping.usual, Any), total=False)  # type: ignore[misc]
    parse, unreadable = mapping.validator(schema), []
    batches = source.batches(mapping.columns(required), BATCH_BYTES)
    for row, value in enumerate(chain.from_iterable(batches), 1):
        try:
            found = {name: its for name, its in parse(value).items() if its is not None}
            if isinstance(id_ := found.get("id"), float) and id_.is_integer():
                found["id"] = int(id_)
            yield found | {"row": row}
        except ValidationError:
            unreadable.append(row)
    leave_out(source, unreadable, "not a JSON object")


def leave_out(source: DataSource, rows: list[int], reason: str) -> None:
    if rows:
        log.warning(
            "%s: left out %d rows, from row %d on: %s", source.name, len(rows), rows[0], reason
        )


def latest_sample(
    source: DataSource, found: Iterator[RawRow], size: Callable[[RawRow], int], most: int
) -> list[RawRow]:
    """Return the last revision of each id, less what was deleted.

    Memory holds no more than `most` rows: past that, an ever smaller random share of ids is kept.
    """
    kept: dict[str, Latest[RawRow]] = {}
    held, bar = 0, 2.0**32
    for record in found:
        key = f"id {record['id']}" if "id" in record else f"row {record['row']}"
        if zlib.crc32(key.encode()) >= bar:
            continue
        if key in kept:
            held -= _size_of(kept[key])
        kept.setdefault(key, Latest()).add(_version(record), record | {"size": size(record)})
        held += _size_of(kept[key])
        while held > most:
            bar *= 0.8
            kept = {key: each for key, each in kept.items() if zlib.crc32(key.encode()) < bar}
            held = sum(map(_size_of, kept.values()))
    if bar < 2**32:
        log.warning(
            "%s: using a random %.2g%%, to stay in --most-rows", source.name, bar / 2**32 * 100
        )
    return [each.item for each in kept.values() if each.item]


def _size_of(latest: Latest[RawRow]) -> int:
    return latest.item["size"] if latest.item else 1


def _version(record: RawRow) -> Version:
    """A file is like a topic of one partition."""
    revision = str(record.get("revision"))
    partition, offset, timestamp, key, by_key = record.get(POSITION) or (
        0,
        record["row"],
        0,
        None,
        False,
    )
    return Version(
        Effect.DELETE if is_true(record.get("deleted")) else Effect.UPSERT,
        int(revision) if revision.isdecimal() else None,
        partition,
        offset,
        timestamp,
        by_key,
        unrelated_key=key not in (None, str(record.get("id"))),
    )


def is_true(value: object) -> bool:
    return str(value).strip().lower() in ("true", "yes", "1", "1.0")


def number(value: Any) -> float:
    result = float(TRUTH.get(value.strip().lower(), value) if isinstance(value, str) else value)
    if not math.isfinite(result):
        raise ValueError("is not a number")
    return result


def converted(
    source: DataSource, table: pd.DataFrame, column: str, to: Callable[[Any], Any]
) -> Any:
    """Return a column's values; NaN for an empty cell."""
    cells = table[column].tolist() if column in table else [None] * len(table)
    return [
        np.nan
        if cell is None or cell != cell or cell == ""
        else _converted(source, row, column, cell, to)
        for row, cell in zip(table.row.tolist(), cells, strict=True)
    ]


def cell(source: DataSource, record: RawRow, column: str, to: Callable[[Any], Any]) -> Any:
    return _converted(source, record["row"], column, record[column], to)


def _converted(
    source: DataSource, row: int, column: str, cell: Any, to: Callable[[Any], Any]
) -> Any:
    try:
        return to(cell)
    except (ValueError, TypeError, KeyError) as error:
        expected = {
            number: "a number",
            epoch_seconds: "ISO 8601 (2027-01-31) or an epoch time",
        }
        raise DataError(
            f"{source.name}, row {row}: {column} is {str(cell)[:40]!r}; "
            f"write {expected.get(to, 'train, dev or test')}"
        ) from error


def late_labels(
    source: DataSource, names: Names, label: str, fields: Mapping[str, str]
) -> pd.Series:
    """Return the last value for each id, under the hash of the id as text."""
    ids, values = array("q"), array("d")
    for record in records(source, names, ["id", label], fields):
        if "id" in record and record.get(label, "") != "":
            ids.append(hash(str(record["id"])))
            values.append(cell(source, record, label, number))
    if not ids:
        raise DataError(f"{source.name} has no row with both id and {label}")
    labels = pd.Series(np.array(values), np.array(ids))
    return labels[~labels.index.duplicated(keep="last")]


def labels_of(ids: pd.Series, source: DataSource, names: Names, label: str) -> np.ndarray:
    found = late_labels(source, names, label, {})
    return found.reindex([hash(str(id_)) for id_ in ids]).to_numpy()


def splits(source: DataSource, table: pd.DataFrame, by: str, groups: pd.Series) -> pd.Series:
    """Use the file's split, or else 80/10/10: of time in each group, or of whole groups."""
    if table.presplit.any():
        named = converted(source, table.fillna({"split": "?"}), "split", _split_name)
        return pd.Series(named, table.index)
    if by == "time":
        if table.created_at.isna().any():
            row = table.row[table.created_at.isna()].iloc[0]
            raise DataError(f"{source.name}, row {row}: no created_at; add it, or split by item")
        place = table.created_at.groupby(groups).rank(method="first", pct=True)
        return pd.cut(place, [0, 0.8, 0.9, 1], labels=list(SHARES)).astype(str)
    # Largest first, each to the split that lacks most, since one item may be a third of a file.
    sizes = table["size"].groupby(groups).sum()
    filled, chosen = dict.fromkeys(SHARES, 0), {}
    for item, size in sorted(sizes.items(), key=lambda e: (-e[1], zlib.crc32(e[0].encode()))):
        chosen[item] = min(SHARES, key=lambda name: (filled[name] + size / 2) / SHARES[name])
        filled[chosen[item]] += size
    return groups.map(chosen)


def _split_name(value: object) -> str:
    return SPLIT_NAMES[str(value).strip().lower()]


def joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Return one table, with its rows and documents numbered afresh."""
    table = pd.concat([each.assign(part=n) for n, each in enumerate(tables)], ignore_index=True)
    opens = (table.document.diff() != 0) | (table.part.diff() != 0)
    return table.assign(document=opens.cumsum() - 1).drop(columns="part")


def of_split(table: pd.DataFrame, split: str | None) -> pd.DataFrame:
    """`None` is the test rows of a source that has its own split, and every row of another."""
    if split != "all":
        table = table[table.split == split if split else (table.split == "test") | ~table.presplit]
    if table.empty:
        raise DataError(f"there are no {split or 'test'} rows: try --split all")
    return table.reset_index(drop=True)


def document_bounds(table: pd.DataFrame) -> list[int]:
    return [*np.flatnonzero(table.document.diff() != 0).tolist(), len(table)]
