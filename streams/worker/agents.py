"""A Faust agent for each backlog, fed through a channel.

An event is a chunk of records, because Faust's cost is for each event.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import faust

from streams.kafka.backlog import Backlog, Chunk

Deliver = Callable[[], Awaitable[None]]


class Agents(faust.App):
    class BootStrategy(faust.App.BootStrategy):  # type: ignore[misc, valid-type]
        # Faust can commit past an unacknowledged record, and only warns when a send fails.
        enable_kafka = False
        enable_web = False

    def __init__(self, name: str, abort: Callable[[Exception], NoReturn]) -> None:
        super().__init__(name, stream_buffer_maxsize=2**20, loop=asyncio.get_running_loop())
        self._on_failure = abort
        self._backlog_channels: dict[Backlog, Any] = {}

    def add(self, backlog: Backlog, deliver: Deliver) -> None:
        """`deliver` takes one batch from the backlog."""

        async def agent(stream: Any) -> None:
            # Batches take the chunks in order and empty them, up to this one.
            async for chunk in stream.noack():
                try:
                    while chunk.records:
                        await deliver()
                except Exception as error:
                    # Faust would restart the agent, and go on past the failed batch.
                    self._on_failure(error)

        self._backlog_channels[backlog] = channel = self.channel()
        self.agent(channel, name=f"agent-{len(self._backlog_channels)}")(agent)

    async def notify(self, backlog: Backlog, chunk: Chunk) -> None:
        await self._backlog_channels[backlog].put(chunk)

    async def on_first_start(self) -> None:
        """There are no tables, so no folder is made for them."""

    async def on_started(self) -> None:
        self.flow_control.resume()
