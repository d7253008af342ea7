"""No single record stops a partition, and no loss is silent."""

import asyncio

import orjson
import psutil
import pytest
from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record import default_records
from confluent_kafka import TopicPartition

from load_tests.drills.rig import Rig, get
from streams.kafka.producer import open_producer
from streams.settings import Settings

POST = {"id": 1, "community": "a", "title": "Hello"}


@pytest.fixture
def rig(stack):
    with Rig(stack.services, full=False, inputs=1) as rig:
        yield rig


class NotUtf8(str):
    def encode(self, *_):
        return b"\xff\xfe"


@pytest.mark.parametrize("codec", [0, 1], ids=["plain", "gzip"])
def test_a_header_name_that_is_not_utf8(rig, feedscore, codec):
    batch = default_records._DefaultRecordBatchBuilderPy(2, codec, 0, -1, -1, -1, 10**6)
    for number in range(3):
        headers = [(NotUtf8("x"), b"kept")] * (number == 1)
        batch.append(number, None, b"k", orjson.dumps(POST | {"id": number + 1}), headers)

    async def send():
        client = AIOKafkaClient(bootstrap_servers=rig.services.kafka)
        await client.bootstrap()
        request = ProduceRequest(None, 1, 5000, [(rig.topic, [(0, bytes(batch.build()))])])
        await client.send(client.get_random_node(), request)
        await client.close()

    rig.client.send(rig.topic, [POST | {"id": 0}])
    asyncio.run(send())
    rig.client.send(rig.topic, [POST | {"id": 4}])
    rig.client.wait_for(5, [rig.scored], rig.worker().check)
    outputs = rig.client.read_all(rig.scored)
    assert [orjson.loads(each.value())["id"] for each in outputs] == [0, 1, 2, 3, 4]
    assert outputs[2].headers() == [("\ufffd\ufffd", b"kept")]
    replayed = feedscore(
        "replay", "posts", "--posts-topic", rig.topic, "--json", **rig.services.environment
    )
    assert orjson.loads(replayed.stdout)["counts"]["scored"] == 5


def test_a_large_output_for_a_topic_that_unpacks_it(stack):
    with Rig(stack.services, False, "reviews", inputs=1) as rig:
        rig.client.configure(rig.scored, "compression.type", "uncompressed")
        rig.client.send(
            rig.topic, [{"id": 1, "text": "Nice book.\n" * 6000}, {"id": 1, "text": "Fine."}]
        )
        rig.client.wait_for(2, [rig.scored, rig.rejected], rig.worker().check)
        [rejection], [scored] = map(rig.client.read_all, [rig.rejected, rig.scored])
    assert b"may not keep gzip" in rejection.value()
    assert orjson.loads(scored.value())["masked_text"] == "Fine."


def test_a_bad_record_with_no_key_for_a_compacted_rejected_topic(rig):
    rig.client.configure(rig.rejected, "cleanup.policy", "compact")
    rig.client.send_raw(rig.topic, [(None, b"{"), (None, orjson.dumps(POST))])
    rig.client.wait_for(2, [rig.scored, rig.rejected], rig.worker().check)
    assert [each.key().decode() for each in rig.client.read_all(rig.rejected)] == [
        f"{rig.topic}:0:0"
    ]


def test_what_retention_took_unread_is_logged_counted_and_shown_by_the_doctor(rig, feedscore):
    def doctor():
        options = ["--kinds", "posts", "--posts-topic", rig.topic, "--group", rig.topic]
        return feedscore("doctor", *options, **rig.services.environment).stdout.decode()

    rig.send(10)
    rig.client.skip_to_end(rig.topic, rig.topic)
    rig.send(30)
    [deleting] = rig.client.admin.delete_records([TopicPartition(rig.topic, 0, 35)]).values()
    deleting.result()
    assert "FAIL  offsets: retention removed 25 records" in doctor()
    worker = rig.worker()
    worker.wait_until(lambda: rig.lag() == 0)
    assert rig.outputs() == 5
    assert "retention removed offsets 10 to 34" in worker.log.read_text()
    assert f'feedscore_skipped_records_total{{topic="{rig.topic}"}} 25.0' in get(worker, "/metrics")
    assert "FAIL  offsets: retention removed 25 records" in doctor()


def test_a_producer_whose_user_fails_closes_its_sockets(services):
    def sockets():
        return {each.laddr for each in psutil.Process().net_connections()}

    async def fail():
        with pytest.raises(ZeroDivisionError):
            async with open_producer(Settings.read(kafka=services.kafka), ["posts"]):
                raise ZeroDivisionError(opened := sockets() - before)
        await asyncio.sleep(0.1)
        return opened, sockets() & opened, len(asyncio.all_tasks())

    before = sockets()
    opened, left, tasks = asyncio.run(fail())
    assert (bool(opened), left, tasks) == (True, set(), 1)
