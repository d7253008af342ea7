"""Read Protobuf as JSON."""

import base64
import binascii
import contextlib
import io
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection
from functools import lru_cache
from importlib import import_module, resources
from pathlib import Path
from typing import Any

import orjson
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from streams.kafka.registry.client import Schema


def reader(schemas: list[Schema], required: Collection[str]) -> Callable[[bytes], bytes]:
    """proto3 leaves out a field that is zero or empty. Only the `required` ones are filled in."""
    pool, files = descriptor_pool.DescriptorPool(), _descriptors(schemas)
    added: set[str] = set()

    def add(name: str) -> None:
        if name not in added:
            added.add(name)
            file = files.get(name) or _well_known(name)
            for dependency in file.dependency:
                add(dependency)
            pool.Add(file)

    add(main := schemas[-1].name)

    @lru_cache(maxsize=64)
    def message(path: tuple[int, ...]) -> tuple[Any, dict[str, Any]]:
        found = list(pool.FindFileByName(main).message_types_by_name.values())[path[0]]
        for index in path[1:]:
            found = found.nested_types[index]
        defaults = {
            f.name: f.default_value
            for f in found.fields
            if f.name in required and not f.has_presence
        }
        return message_factory.GetMessageClass(found), defaults

    def read(payload: bytes) -> bytes:
        stream = io.BytesIO(payload)
        # The indexes lead to the message's type in its file. None stands for the first type.
        type_, defaults = message(tuple(_varint(stream) for _ in range(_varint(stream))) or (0,))
        fields = json_format.MessageToDict(
            type_.FromString(stream.read()), preserving_proto_field_name=True
        )
        return orjson.dumps(defaults | fields)

    return read


def _varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in range(0, 35, 7):
        [byte] = stream.read(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value >> 1
    raise ValueError("the message indexes are damaged")


def _well_known(name: str) -> FileDescriptorProto:
    if not name.startswith(("google/protobuf/", "google/type/")):
        raise ValueError(f"it imports {name}, which it does not list as a reference")
    module = import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
    return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)


def _descriptors(schemas: list[Schema]) -> dict[str, FileDescriptorProto]:
    """A registry gives a schema as it was sent, compiled in Base64, or else as source."""
    with contextlib.suppress(binascii.Error):
        files = {
            s.name: FileDescriptorProto.FromString(base64.b64decode(s.text, validate=True))
            for s in schemas
        }
        for name, file in files.items():
            file.name = name
        return files
    with tempfile.TemporaryDirectory() as scratch:
        for schema in schemas:
            if not (path := Path(scratch, schema.name).resolve()).is_relative_to(
                Path(scratch).resolve()
            ):
                raise ValueError(f"the reference {schema.name!r} is no relative path")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(schema.text, "utf-8")
        # googleapis-common-protos keeps the sources of google/type beside its modules.
        common = Path(str(resources.files("google.type").joinpath("date.proto"))).parents[2]
        command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"-I{common}"]
        command += "--include_imports", "--descriptor_set_out=.compiled", schemas[-1].name
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        if done.returncode:
            raise ValueError(done.stderr.strip().splitlines()[-1])
        return {
            f.name: f
            for f in FileDescriptorSet.FromString(Path(scratch, ".compiled").read_bytes()).file
        }
