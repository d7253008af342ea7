"""Where a replay's results for each record can go."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scorers.errors import DataError
from scorers.events.inputs import Outcome, as_result
from scorers.events.json_lines import dump_each
from streams.kafka.backlog import Chunk
from streams.kafka.clients import open_sender
from streams.kafka.codecs import Codec
from streams.kafka.output_records import OutputRecords, Route
from streams.replay.rescoring import Sink
from streams.settings import Settings


@contextmanager
def open_output(path: Path) -> Iterator[Callable[[list[Any]], object]]:
    """Give a function that writes a line of JSON for each item."""
    try:
        with path.open("wb") as file:
            yield lambda lines: file.write(b"\n".join([*dump_each(lines), b""]))
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def to_file(path: Path) -> Iterator[Sink]:
    """Write a line for each record read: its source, and what each model made of it."""

    def write(batch: Chunk, outcomes: list[list[Outcome]]) -> None:
        topic, partition = batch.tp
        write_lines(
            [
                {"source": {"topic": topic, "partition": partition, "offset": record.offset}}
                | dict(zip(["model", "against"], map(as_result, results), strict=False))
                for record, *results in zip(batch.records, *outcomes, strict=True)
            ]
        )

    with open_output(path) as write_lines:
        yield write


@contextmanager
def to_topic(settings: Settings, topic: str, codec: Codec[Any], event: type) -> Iterator[Sink]:
    """The last model's scored events and tombstones, as a worker would publish them."""
    with open_sender(settings, [topic], {topic: event}) as sender:

        def publish(batch: Chunk, outcomes: list[list[Outcome]]) -> None:
            output_records = OutputRecords(
                sender.producer, codec, Route(topic, sender.partitions[topic]), None
            )
            output_records.add(batch, outcomes[-1])
            sender.publish(sender.producer.pack(output_records.outputs))

        yield publish
