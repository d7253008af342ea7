"""A worker with one fault built in: python -m load_tests.drills.faulty_worker FAULT"""

import os
import signal
import sys
import time
from contextlib import asynccontextmanager

from scorers.posts.scorer import PostScorer
from scorers.runtime.model import Model
from streams.commands.services import run_worker
from streams.kafka.consumer import ChunkConsumer
from streams.kafka.producer import Producer
from streams.process import prepare_process
from streams.settings import Settings
from streams.worker import batcher

POISON = "poison"
read, batch, publish = Model.read, ChunkConsumer.batch, Producer.publish


def stalls() -> None:
    batcher.INLINE_BYTES = 0
    Model.read = lambda *_: print("stalled", flush=True) or time.sleep(3600)


def dawdles() -> None:
    """A thousand events a second."""
    PostScorer.cpu_batch_bytes = 50_000
    Model.read = lambda self, texts, metadata: (
        time.sleep(len(texts) / 1000) or read(self, texts, metadata)
    )


def freezes_before_publishing() -> None:
    def freeze_once(self: Producer, batches: object) -> object:
        Producer.publish = publish
        print("freezing", flush=True)
        os.kill(os.getpid(), signal.SIGSTOP)
        return publish(self, batches)

    Producer.publish = freeze_once


def raises_on_poison() -> None:
    Model.read = lambda self, texts, metadata: (
        1 / 0 if POISON in texts else read(self, texts, metadata)
    )


def loses_its_device() -> None:
    def lose(self: Model, *arguments: object) -> object:
        self.session.run = lambda *_: 1 / 0
        return read(self, *arguments)

    Model.read = lose


def acknowledges_early() -> None:
    """What the audit has to catch."""

    @asynccontextmanager
    async def early(self: ChunkConsumer, topic: str):
        async with batch(self, topic) as chunks:
            self._confirmed |= {chunk.tp: chunk.records[-1].offset + 1 for chunk in chunks}
            yield chunks

    ChunkConsumer.batch = early
    stalls()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    prepare_process()
    run_worker(Settings())
