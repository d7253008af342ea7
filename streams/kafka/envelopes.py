"""Take a row out of Kafka Connect's and Debezium's envelopes."""

from collections.abc import Collection
from typing import Any

from scorers.reviews.read_markup import PLACEHOLDER
from streams.errors import UndecodableError

UNAVAILABLE = "__debezium_unavailable_value"
"""Postgres leaves a large column out of its log when an update has not changed it."""


def without_schema(value: Any) -> Any:
    """Connect's JSON converter may put a schema beside each key and value."""
    is_wrapped = isinstance(value, dict) and value.keys() == {"schema", "payload"}
    return value["payload"] if is_wrapped else value


def unwrapped(value: Any, id_names: Collection[str], text_names: Collection[str]) -> Any:
    """Return the row as an event, `None` for a delete that only its key names, or else `value`."""
    if not isinstance(value := without_schema(value), dict):
        return value
    before = None
    if "op" in value and ("after" in value or "before" in value):
        before, operation = value.get("before"), value["op"]
        if operation == "d":
            return _deletion(before, id_names)
        if operation not in ("c", "r", "u") or not isinstance(value := value.get("after"), dict):
            raise UndecodableError(
                "this Debezium event is no create, update or delete of a row", evicts=False
            )
    elif value.get("__deleted") in (True, "true"):
        return _deletion(value, id_names)
    if UNAVAILABLE not in value.values():
        return value
    earlier = before if isinstance(before, dict) else {}
    row = {
        name: earlier.get(name) or cell if cell == UNAVAILABLE else cell
        for name, cell in value.items()
    }
    for name in (name for name in text_names if row.get(name) == UNAVAILABLE):
        if row.get("contains_spoilers") is True:
            return row | {name: PLACEHOLDER}
        raise UndecodableError(
            f"{name}: this update left it out as unchanged, so the stored result stands; to apply "
            "its other columns, give the table REPLICA IDENTITY FULL",
            evicts=False,
        )
    return {name: cell for name, cell in row.items() if cell != UNAVAILABLE}


def _deletion(row: Any, id_names: Collection[str]) -> dict[str, Any] | None:
    """Only the id is taken, since the other columns may be zeros that stand in for unknowns."""
    found = [row[name] for name in id_names if isinstance(row, dict) and row.get(name) is not None]
    return {"id": found[0], "deleted": True} if found else None
