"""Bytes from confluent-kafka's own serialisers, whose schemas a real Apicurio Registry holds."""

import signal
import tarfile
import time
import uuid
from datetime import UTC, datetime

import jgo
import orjson
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pool, message_factory, text_format, timestamp_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from streams.local.processes import Server, claim_port
from streams.local.programs import java

APICURIO = "2.3.1.Final"
BORN = datetime.fromtimestamp(int(time.time()) - 60, UTC)
POST = {"community": "a", "title": "Héllo there"}
PROTO = """
name: "post.proto" package: "site" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
message_type { name: "Other" }
message_type {
  name: "Post"
  field { name: "id" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL }
  field { name: "community" number: 2 type: TYPE_STRING label: LABEL_OPTIONAL }
  field { name: "title" number: 3 type: TYPE_STRING label: LABEL_OPTIONAL }
  field {
    name: "created_at" number: 4 type: TYPE_MESSAGE label: LABEL_OPTIONAL
    type_name: ".google.protobuf.Timestamp"
  }
}"""


def record(name, **fields):
    listed = [{"name": field, "type": type_} for field, type_ in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


MICROSECONDS = {"type": "long", "logicalType": "timestamp-micros"}
ROW = record("Row", id="string", community="string", title="string", created_at=MICROSECONDS)


class Registry:
    def __init__(self, server, url):
        self.server, self.url, self.client = server, url, SchemaRegistryClient({"url": url})

    def avro(self, schema, value, references=()):
        text = Schema(orjson.dumps(schema).decode(), "AVRO", list(references))
        return AvroSerializer(self.client, text)(value, new_subject())


def new_subject():
    return SerializationContext(uuid.uuid4().hex, "value")


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("registry"), claim_port()
    project = jgo.maven.MavenContext().project("io.apicurio", "apicurio-registry-app")
    with tarfile.open(project.at_version(APICURIO).artifact("all", "tar.gz").resolve()) as archive:
        archive.extractall(folder, filter="data")
    [jar] = folder.rglob("*-runner.jar")
    options = ["-XX:TieredStopAtLevel=1", "-Dquarkus.http.host=127.0.0.1"]
    command = [java(), *options, f"-Dquarkus.http.port={port}", "-jar", str(jar)]
    server = Server("registry", command, folder, "Listening on")
    with server.child:
        server.wait()
        yield Registry(server, f"http://127.0.0.1:{port}/apis/ccompat/v6")


def row(id_, **more):
    return {"id": id_, **POST, "created_at": BORN} | more


def protobuf(registry, id_):
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(text_format.Parse(PROTO, FileDescriptorProto()))
    type_ = message_factory.GetMessageClass(pool.FindMessageTypeByName("site.Post"))
    value = type_(id=id_, **POST, created_at={"seconds": int(BORN.timestamp())})
    return ProtobufSerializer(type_, registry.client)(value, new_subject())


def test_every_format_scores_as_json_does_in_every_command(stack, registry, feedscore):
    registry.client.register_schema("row", Schema(orjson.dumps(ROW).decode(), "AVRO"))
    envelope = record("Envelope", op="string", before=["null", "Row"], after=["null", "Row"])

    def change(op, before=None, after=None):
        value = {"op": op, "before": before, "after": after}
        return registry.avro(envelope, value, [SchemaReference("Row", "row", 1)])

    plain = row("json", created_at=BORN.isoformat())
    evolved = ROW | {"fields": [{"name": "flair", "type": "long", "default": 0}, *ROW["fields"]]}
    draft = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Post"}
    with_schema = JSONSerializer(orjson.dumps(draft).decode(), registry.client)
    values = {
        "json": orjson.dumps(plain),
        "avro": registry.avro(ROW, row("avro")),
        "evolved": registry.avro(evolved, row("evolved", flair=7)),
        "debezium": change("c", after=row("debezium")),
        "protobuf": protobuf(registry, "protobuf"),
        "schema": with_schema(plain | {"id": "schema"}, new_subject()),
    }
    topic = uuid.uuid4().hex
    stack.client.create(topic, 1)
    stack.client.create(f"{topic}.scored", 1)
    own = {"schema_registry": registry.url, "posts_topic": topic}
    stack.start_worker(kinds="posts", **own)
    stack.client.send_raw(topic, values.items())
    stack.workers[-1].wait_until(lambda: stack.redis.zcard("feedscore:feed") == len(values))
    events = [stack.entry(f"post:{id_}") for id_ in values]
    assert len({each["popularity"] for each in events}) == 1
    assert {datetime.fromisoformat(each["created_at"]) for each in events} == {BORN}

    key = registry.avro(record("Key", id="string"), {"id": "avro"})
    stack.client.send_raw(topic, [(key, None), (None, change("d", before=row("debezium")))])
    stack.workers[-1].wait_until(lambda: stack.redis.zcard("feedscore:feed") == len(values) - 2)
    assert [stack.entry(f"post:{id_}") for id_ in ("avro", "debezium")] == [None, None]

    variables = stack.services.environment | {f"FEEDSCORE_{k.upper()}": v for k, v in own.items()}
    counts = orjson.loads(feedscore("replay", "posts", "--json", **variables).stdout)["counts"]
    assert (counts["scored"], counts.get("rejected", 0)) == (len(values) - 2, 0)


def test_records_wait_for_a_hung_registry_and_outputs_can_be_avro(stack, registry, feedscore):
    topic = uuid.uuid4().hex
    for name in topic, f"{topic}.scored", f"{topic}.ranked":
        stack.client.create(name, 1)
    own = {"schema_registry": registry.url, "posts_topic": topic, "output_format": "avro"}
    worker = stack.start_worker(kinds="posts", **own)
    value = registry.avro(ROW | {"name": "Unseen"}, row("held"))
    registry.server.child.process.send_signal(signal.SIGSTOP)
    try:
        stack.client.send_raw(topic, [("unknown", b"\0\0\1\0\0x"), ("held", value)])
        worker.wait_for_log("records wait")
        assert stack.events() == []
    finally:
        registry.server.child.process.send_signal(signal.SIGCONT)
    worker.wait_until(lambda: stack.entry("post:held"))
    [rejected] = stack.events(1)
    assert rejected["cause"] == "the registry has no schema 65536"

    stored = stack.entry("post:held")
    [message] = [m for m in stack.client.read_all(f"{topic}.scored") if m.key() == b"held"]
    read = AvroDeserializer(registry.client)(message.value(), new_subject())
    assert (read["id"], read["popularity"]) == ("held", stored["popularity"])
    stack.redis.flushall()
    worker.wait_until(lambda: stack.entry("post:held"))
    assert stack.entry("post:held") == stored
    variables = stack.services.environment | {f"FEEDSCORE_{k.upper()}": v for k, v in own.items()}
    done = feedscore("tail", "posts", "--from-start", "--count", 1, **variables)
    assert orjson.loads(done.stdout) == stored
