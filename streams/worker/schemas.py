"""Fetch a batch's schemas before it is decoded, and hold it back while the registry is down."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any

from streams.errors import RegistryError
from streams.kafka.backlog import Backlog, Chunk
from streams.kafka.codecs import Codec
from streams.kafka.consumer import Consumer

log = logging.getLogger("feedscore")

RETRY_SECONDS = 1.0


class SchemaFetcher:
    def __init__(self, codec: Codec[Any]) -> None:
        self._codec = codec
        self.is_waiting = False

    @contextlib.asynccontextmanager
    async def batch(self, consumer: Consumer, backlog: Backlog) -> AsyncIterator[list[Chunk]]:
        """Take the next batch. The wait is outside the batch, so it holds up no rebalance."""
        if self.is_waiting:
            await asyncio.sleep(RETRY_SECONDS)
        async with consumer.batch(backlog) as chunks:
            try:
                await self._fetch(chunks)
                self.is_waiting = False
            except RegistryError as error:
                if not self.is_waiting:
                    log.error("records wait, to be tried again: %s", error)
                self.is_waiting = True
                backlog.put_back(chunks)
            yield chunks

    async def _fetch(self, chunks: list[Chunk]) -> None:
        if registry := self._codec.registry:
            for chunk in chunks:
                for frame in self._codec.unfetched(chunk.records):
                    await asyncio.to_thread(registry.fetch, frame)
