"""Where a replay's results for each record can go."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scorers.errors import DataError
from scorers.events.inputs import Outcome, as_result
from scorers.events.json_lines import dump_each
from streams.kafka.clients import open_sender
from streams.kafka.output_records import OutputRecords, Route
from streams.replay.rescoring import Batch, Sink
from streams.settings import Settings


@contextmanager
def to_file(path: Path) -> Iterator[Sink]:
    """A line for each record read: its source, and what each model made of it."""

    def write(batch: Batch, outcomes: list[list[Outcome]]) -> None:
        topic, partition = batch.where
        lines = [
            {"source": {"topic": topic, "partition": partition, "offset": record.offset}}
            | dict(zip(["model", "against"], map(as_result, results), strict=False))
            for record, *results in zip(batch.records, *outcomes, strict=True)
        ]
        file.write(b"\n".join([*dump_each(lines), b""]))

    try:
        with path.open("wb") as file:
            yield write
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def to_topic(settings: Settings, topic: str) -> Iterator[Sink]:
    """The last model's scored events and tombstones, as a worker would publish them."""
    with open_sender(settings, [topic]) as sender:

        def publish(batch: Batch, outcomes: list[list[Outcome]]) -> None:
            output_records = OutputRecords(
                sender.producer, Route(topic, sender.partitions[topic]), None
            )
            output_records.add(batch.where, batch.records, outcomes[-1])
            sender.publish(sender.producer.pack(output_records.outputs))

        yield publish
