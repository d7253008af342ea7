"""Turn values and keys in Confluent's framing, a zero byte and a schema's id, into JSON."""

import time
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from scorers.errors import MissingExtraError
from streams.errors import UndecodableError
from streams.kafka.registry.client import RegistryClient, UnknownSchemaError

try:
    from streams.kafka.registry import avro, protobuf
except ModuleNotFoundError as missing:
    raise MissingExtraError("registry", missing) from missing

FRAME_BYTES = 5
MAX_SCHEMAS = 10_000
ASK_AGAIN_SECONDS = 10


class Failure(NamedTuple):
    cause: str
    at: float


class FramedReader:
    def __init__(self, url: str, required: Collection[str] = ()) -> None:
        self.client, self._required = RegistryClient(url), required
        self._readers: dict[bytes, Callable[[bytes], bytes]] = {}
        self._failures: dict[bytes, Failure] = {}

    def unfetched(self, framed: Iterable[bytes]) -> list[bytes]:
        """Return the frames whose schemas `read` would have to wait for."""
        frames = {each[:FRAME_BYTES] for each in framed}
        since = time.monotonic() - ASK_AGAIN_SECONDS
        return [
            frame
            for frame in frames - self._readers.keys()
            if frame[:1] == b"\0"
            and (frame not in self._failures or self._failures[frame].at < since)
        ]

    def fetch(self, frame: bytes) -> None:
        """Raises `RegistryError` if the registry is down."""
        if len(self._failures) > MAX_SCHEMAS:
            self._failures = {}
        id_ = int.from_bytes(frame)
        try:
            # Ids count from 1, and a key that is a small integer opens with zeros.
            if not id_ or id_ >= 2**31 or len(frame) < FRAME_BYTES:
                raise UnknownSchemaError
            schemas = self.client.schemas(id_)
        except UnknownSchemaError:
            self._failures[frame] = Failure(f"the registry has no schema {id_}", time.monotonic())
            return
        try:
            if schemas[-1].type == "PROTOBUF":
                self._readers[frame] = protobuf.reader(schemas, self._required)
            else:
                self._readers[frame] = avro.reader(schemas) if schemas[-1].type == "AVRO" else bytes
        except Exception as error:  # The two libraries' errors share no base class.
            self._failures[frame] = Failure(f"cannot use schema {id_}: {error}", time.monotonic())

    def read(self, value: bytes) -> bytes:
        if (frame := value[:FRAME_BYTES]) not in self._readers and frame not in self._failures:
            self.fetch(frame)
        if not (read := self._readers.get(frame)):
            raise UndecodableError(self._failures[frame].cause)
        try:
            return read(value[FRAME_BYTES:])
        except Exception as error:  # Its message may quote the text, so only its type is given.
            cause = (
                f"the value does not fit schema {int.from_bytes(frame)} ({type(error).__name__})"
            )
            raise UndecodableError(cause) from error

    def writer(self, topic: str, event: type) -> Callable[[bytes], bytes]:
        """Register an output's schema, and return the function from its JSON to Avro."""
        schema = avro.schema_of(event)
        return avro.writer(
            schema, self.client.register(f"{topic}-value", schema).to_bytes(FRAME_BYTES)
        )
