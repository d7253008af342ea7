"""Redis and the Python order both end where a plain reference does, however records arrive."""

import asyncio
import random
import time
from collections import defaultdict
from itertools import permutations
from types import SimpleNamespace

import orjson
import pytest
from aiokafka import TopicPartition

from scorers import Kind
from scorers.events.inputs import Post
from scorers.events.ordering import Latest
from scorers.events.parsing import Parser
from streams.kafka.backlog import Chunk
from streams.kafka.codecs import Codec
from streams.kafka.output_records import OutputRecords, Route
from streams.kafka.records import LocalRecord
from streams.local.redis_servers import local_redis
from streams.redis_view.connection import connect
from streams.redis_view.reader import RedisReader
from streams.redis_view.write_behind import WriteBehind
from streams.redis_view.writer import RedisWriter
from streams.settings import Settings

IDS = [str(number) for number in range(40)]
CODEC = Codec(Parser(Post, {}))
ROOMY = SimpleNamespace(max_bytes=10**6, fits=lambda *_: True)


def reference(events):
    """In the order of sending. An id either has revisions on all its edits, or on none."""
    shown, floor = {}, defaultdict(lambda: (-1, False))
    for event in events:
        id_, is_delete = event["id"], "title" not in event
        mark = (event.get("revision", floor[id_][0]), is_delete)
        if "revision" not in event or mark >= floor[id_]:
            shown[id_], floor[id_] = None if is_delete else event, mark
    return {id_: (event["community"], event["title"]) for id_, event in shown.items() if event}


def traffic(chance):
    """The topic grows as it goes, and a third of the ids have no keys."""
    events = []
    log = defaultdict(list)
    revisions = defaultdict(int)
    sent = time.time() * 1000 - 10**6
    for number in range(400):
        id_, partitions = chance.choice(IDS), 2 + number // 100
        event = {"id": id_, "community": chance.choice("abc"), "title": f"Title {number}"}
        if int(id_) % 2:
            late = chance.random() < 0.3
            revisions[id_] += not late
            event["revision"] = chance.randint(0, revisions[id_]) if late else revisions[id_]
        keyed, value = int(id_) % 3, event
        if chance.random() < 0.2:
            event = value = {"id": id_, "deleted": True} | {
                k: event[k] for k in event.keys() & {"revision"}
            }
            if keyed and "revision" not in event:
                value = None
        partition = int(id_) % partitions if keyed else chance.randrange(partitions)
        key = id_.encode() if keyed else None
        log[partition].append(
            LocalRecord(len(log[partition]), value and orjson.dumps(value), key, int(sent) + number)
        )
        events.append(event)
    return events, log


def deliveries(chance, log):
    """Partitions advance at their own pace, and sometimes go back, as after a crash."""
    positions = dict.fromkeys(log, 0)
    while unfinished := [p for p in log if positions[p] < len(log[p])]:
        partition = chance.choice(unfinished)
        start = max(positions[partition] - chance.choice([0, 0, 0, 9]), 0)
        positions[partition] = start + chance.randint(1, 30)
        yield Chunk(
            TopicPartition("posts", partition),
            log[partition][start : positions[partition]],
            0,
            "life",
        )


def scored(chunk):
    stamp = {"popularity": 0.5, "attention": [], "scored_at": "2027-01-01T00:00:00.000Z"}
    return [
        each | stamp if isinstance(each, dict) else each for each in CODEC.decode(chunk.records)
    ]


@pytest.fixture(scope="module", params=["single", "cluster"])
def settings(request, tmp_path_factory):
    with local_redis(request.param, 0, tmp_path_factory.mktemp("redis"), False) as servers:
        yield Settings.read(redis=servers.url)


async def store(settings, chunks, flush_at):
    writer, reader = RedisWriter(Kind.POSTS, settings), RedisReader(settings)
    behind = WriteBehind(writer)
    for number, chunk in enumerate(chunks):
        records = OutputRecords(ROOMY, CODEC, Route("scored", 3), Route("rejected", 1))
        records.add(chunk, scored(chunk))
        for where, outputs in records.outputs.items():
            behind.add(where, range(0), len(outputs.keys), writer.prepare(outputs))
        await behind.flush()
        assert writer.available
        if number == flush_at:
            await writer.store.client.flushall()
    posts = {
        id_: (p.event["community"], p.event["title"])
        for id_, p in (await reader.posts(IDS)).items()
    }
    feeds = {
        (name, sort): {id_ for _, id_ in best}
        for sort in ("hot", "new")
        for name, (best, _) in zip(
            [None, *"abc"], await reader.best([None, *"abc"], sort, 99), strict=True
        )
    }
    await writer.close()
    await reader.close()
    return posts, feeds


@pytest.mark.parametrize("seed", range(12))
def test_redis_equals_the_reference_through_repeats_flushes_and_backfills(settings, seed):
    chance = random.Random(seed)
    events, log = traffic(chance)
    expected, first = reference(events), list(deliveries(chance, log))
    # A second pass is a refill after a flush, or else a backfill.
    chunks = first + list(deliveries(chance, log)) * (seed % 3 > 0)
    with connect(settings) as client:
        client.flushall()
    posts, feeds = asyncio.run(
        store(settings, chunks, chance.randrange(len(first)) if seed % 3 == 1 else None)
    )
    assert posts == expected
    assert 10 < len(expected) < len(IDS)
    for (name, _), ids in feeds.items():
        assert ids == {id_ for id_, (community, _) in expected.items() if name in (None, community)}


@pytest.mark.parametrize("seed", range(30))
def test_the_python_order_equals_the_reference(seed):
    chance, latest = random.Random(seed), defaultdict(Latest)
    events, log = traffic(chance)
    for chunk in deliveries(chance, log):
        for record, decoded in zip(chunk.records, CODEC.decode(chunk.records), strict=True):
            id_, version = CODEC.version(chunk.tp.partition, record, decoded)
            latest[id_].add(version, decoded)
    found = {
        id_: (each.item["community"], each.item["title"])
        for id_, each in latest.items()
        if each.item
    }
    assert found == reference(events)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_tombstone_stands_for_the_revision_before_it_in_any_order(settings, order):
    post = {"id": "1", "community": "a", "title": "Hi"}
    values = [
        orjson.dumps(post | {"revision": 2**53}),
        None,
        orjson.dumps(post | {"revision": 2**53 - 1}),
    ]
    chunks = [
        Chunk(TopicPartition("posts", n), [LocalRecord(0, values[n], b"1", 1000 + n)])
        for n in order
    ]
    with connect(settings) as client:
        client.flushall()
    latest = Latest()
    for chunk in chunks:
        latest.add(CODEC.version(chunk.tp.partition, chunk.records[0], scored(chunk)[0])[1], "kept")
    assert (asyncio.run(store(settings, chunks, None))[0], latest.item) == ({}, None)


@pytest.mark.parametrize(
    ("key", "id_"),
    [
        *[
            (b"r9", "r9"),
            (b'"r9"', "r9"),
            (b'{"id":8}', "8"),
            ((8).to_bytes(8), "8"),
            ((8).to_bytes(4), "8"),
        ],
        *[(b'{"schema":{},"payload":{"id":8}}', "8"), (b"12345678", "12345678"), (b"{odd", "{odd")],
        *[(b'{"book":8}', None), (b"\xff", None), (b"", None)],
    ],
)
def test_the_id_in_a_key(key, id_):
    assert CODEC.id_in_key(key) == id_
