"""A Kafka record, as the consumers give it."""

from dataclasses import dataclass, field
from typing import Protocol


class Record(Protocol):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]]


@dataclass(slots=True)
class LocalRecord:
    """A record that came from a file or a request, and not from a topic."""

    offset: int
    value: bytes | None
    key: bytes | None = None
    timestamp: int = 0
    headers: list[tuple[str, bytes]] = field(default_factory=list)
