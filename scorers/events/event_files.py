"""Read a file of events under our field names, whichever usual ones it has."""

from collections.abc import Iterator
from typing import Any

import orjson

from scorers.events.fields import FILE_NAMES, FieldMap
from scorers.events.files import DataSource
from scorers.events.parsing import Parser


def read_events(
    source: DataSource, kind: str, parser: Parser[Any], size: int
) -> Iterator[list[bytes]]:
    known, lenient = parser.mapping, FieldMap(parser.mapping.chosen, FILE_NAMES.get(kind, {}))
    for values in source.batches(lenient.columns(sorted(parser.required)), size):
        # A file has one layout, so a batch's first record shows whether any needs renaming.
        needed = values and _renamed(values[0], known, lenient) is not values[0]
        yield [_renamed(value, known, lenient) for value in values] if needed else values


def _renamed(value: bytes, known: FieldMap, lenient: FieldMap) -> bytes:
    try:
        row = orjson.loads(value)
        found = {
            ours: row[name]
            for ours, others in lenient.usual.items()
            if row.keys().isdisjoint(known.names(ours))
            for name in reversed(others)
            if name in row
        }
    except (orjson.JSONDecodeError, AttributeError):
        return value
    # What the user has mapped comes before our own names, so it still wins.
    return b"%b,%b" % (value.rstrip()[:-1], orjson.dumps(found)[1:]) if found else value
