"""Read Avro as JSON, and write our own events as Avro."""

import io
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import fastavro
import orjson
from pydantic import TypeAdapter

from streams.kafka.registry.client import Schema

NAMESPACE = "feedscore"
PRIMITIVES = {
    "string": "string",
    "integer": "long",
    "number": "double",
    "boolean": "boolean",
    "null": "null",
}


def reader(schemas: list[Schema]) -> Callable[[bytes], bytes]:
    named: dict[str, Any] = {}
    *_, parsed = (fastavro.parse_schema(orjson.loads(each.text), named) for each in schemas)
    if len(schemas) > 1:
        parsed = fastavro.parse_schema(fastavro.schema.expand_schema(parsed))
    is_ours = isinstance(parsed, dict) and parsed.get("name", "").startswith(f"{NAMESPACE}.")

    def read(payload: bytes) -> bytes:
        value = fastavro.schemaless_reader(io.BytesIO(payload), parsed)
        return orjson.dumps(_without_absent(value) if is_ours else value, _plain)

    return read


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


ALWAYS_PRESENT = {"out_of_scope", "genre", "outcome"}


def _without_absent(value: Any) -> Any:
    """Avro writes a field that our JSON leaves out as null."""
    if isinstance(value, dict):
        return {
            k: _without_absent(v) for k, v in value.items() if v is not None or k in ALWAYS_PRESENT
        }
    return list(map(_without_absent, value)) if isinstance(value, list) else value


def writer(schema: Any, frame: bytes) -> Callable[[bytes], bytes]:
    parsed = fastavro.parse_schema(schema)

    def write(value: bytes) -> bytes:
        (buffer := io.BytesIO()).write(frame)
        fastavro.schemaless_writer(buffer, parsed, _fitted(orjson.loads(value)))
        return buffer.getvalue()

    return write


def _fitted(event: dict[str, Any]) -> dict[str, Any]:
    """An id that is too large for Avro's `long` is the same id as text."""
    for name in "id", "item_id", "author":
        if isinstance(event.get(name), int) and event[name] >= 2**63:
            event[name] = str(event[name])
    return event


def schema_of(event: type) -> Any:
    """Translate one of our output types, by way of its JSON Schema."""
    document, defined = TypeAdapter(event).json_schema(), set[str]()

    def union(*members: Any) -> Any:
        flat = [
            one for member in members for one in (member if isinstance(member, list) else [member])
        ]
        return [one for at, one in enumerate(flat) if one not in flat[:at]]

    def translated(node: Any) -> Any:
        if reference := node.get("$ref"):
            return translated(document["$defs"][reference.rpartition("/")[2]])
        if "anyOf" in node:
            return union(*map(translated, node["anyOf"]))
        if "items" in node:
            return {"type": "array", "items": translated(node["items"])}
        if "properties" in node:
            return record(node)
        if "additionalProperties" in node:
            return {"type": "map", "values": translated(node["additionalProperties"])}
        return PRIMITIVES[node["type"]]

    def record(node: Any) -> Any:
        if (name := f"{NAMESPACE}.{node['title']}") in defined:
            return name
        defined.add(name)
        fields = [
            {"name": field, "type": translated(its)}
            if field in node.get("required", ())
            else {"name": field, "type": union("null", translated(its)), "default": None}
            for field, its in node["properties"].items()
        ]
        return {"type": "record", "name": name, "fields": fields}

    return translated(document)
