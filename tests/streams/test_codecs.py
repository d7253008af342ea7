from types import SimpleNamespace

import orjson
import pytest

from scorers.events.inputs import Deletion, Rejection
from streams.kafka.codecs import Codec
from streams.kafka.envelopes import UNAVAILABLE
from streams.kafka.registry import protobuf
from streams.kafka.registry.client import Schema

ROW = {"id": 8, "community": "a", "title": "Hello", "created_at": 1_700_000_000_000_000}
WRAPPINGS = [lambda value: value, lambda value: {"schema": {"type": "struct"}, "payload": value}]


def decode(scorer, *values, key=None):
    encoded = [v if v is None or isinstance(v, bytes) else orjson.dumps(v) for v in values]
    return Codec(scorer.parser).decode([SimpleNamespace(key=key, value=v) for v in encoded])


@pytest.mark.parametrize("wrap", WRAPPINGS)
@pytest.mark.parametrize("op", "cru")
def test_a_changed_row_is_the_event_wherever_it_stands_in_a_batch(posts, wrap, op):
    change = wrap({"op": op, "before": None, "after": ROW})
    expected = decode(posts, ROW) * 2
    assert decode(posts, change, ROW) == decode(posts, ROW, change) == expected
    scored = posts.score([ROW, ROW | {"created_at": "2023-11-14T22:13:20Z"}])
    assert scored[0]["popularity"] == scored[1]["popularity"]


@pytest.mark.parametrize("wrap", WRAPPINGS)
@pytest.mark.parametrize(
    "value",
    [
        {"op": "d", "before": {"id": 8, "title": "", "revision": 0}, "after": None},
        {"op": "d", "before": None, "after": None},
        ROW | {"__deleted": "true"},
        None,
    ],
)
def test_each_way_to_delete_a_row(posts, wrap, value):
    [found] = decode(posts, value and wrap(value), key=orjson.dumps(wrap({"id": 8})))
    assert isinstance(found, Deletion)
    assert (str(found.id), found.revision) == ("8", None)


def test_an_update_without_its_large_column_never_blanks_the_text(reviews):
    whole, partial = {"id": 1, "text": "A fine book."}, {"id": 1, "text": UNAVAILABLE}
    update = {"op": "u", "before": whole, "after": partial}
    assert decode(reviews, update) == decode(reviews, whole)
    for value in update | {"before": None}, partial:
        [found] = decode(reviews, value, key=b"1")
        assert isinstance(found, Rejection)
        assert found.id is None
        assert "REPLICA IDENTITY FULL" in found.cause


def test_a_framed_record_says_what_to_set(posts):
    [found] = decode(posts, b"\0\0\0\0\7abc")
    assert "with schema 7: set FEEDSCORE_SCHEMA_REGISTRY" in found.cause


def test_protobuf_is_compiled_from_source_with_its_references():
    name = 'syntax = "proto3"; message Name { string text = 1; }'
    vote = (
        'syntax = "proto3"; import "site/name.proto"; import "google/protobuf/timestamp.proto";'
        "message Vote { string id = 1; int32 score = 2; Name by = 3; int32 comments = 4;"
        "google.protobuf.Timestamp at = 5; }"
    )
    schemas = [Schema("site/name.proto", "PROTOBUF", name), Schema("schema-1", "PROTOBUF", vote)]
    read = protobuf.reader(schemas, {"id", "score"})
    found = orjson.loads(read(b"\0" + b"\x0a\x02p1" + b"\x1a\x03\x0a\x01x"))
    assert found == {"id": "p1", "score": 0, "by": {"text": "x"}}
