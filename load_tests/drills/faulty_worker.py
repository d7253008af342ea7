"""A worker with one fault built in: python -m load_tests.drills.faulty_worker FAULT"""

import os
import signal
import sys
import time
from contextlib import asynccontextmanager

from scorers.posts.scorer import PostScorer
from scorers.runtime.model import Model
from scorers.scorer import Scorer
from streams.commands.services import run_worker
from streams.kafka import consumer
from streams.kafka.backlog import Backlog
from streams.kafka.consumer import Consumer
from streams.kafka.producer import Producer
from streams.process import prepare_process
from streams.settings import Settings
from streams.worker import batcher

POISON = "poison"
tokenize, batch, publish = Model.tokenize, Consumer.batch, Producer.publish


def stalls() -> None:
    batcher.INLINE_BYTES = 0
    Scorer.score_events = lambda *_: print("stalled", flush=True) or time.sleep(3600)


def dawdles() -> None:
    """It scores a thousand events a second."""
    PostScorer.cpu_batch_bytes = 50_000
    Model.tokenize = lambda self, texts: time.sleep(len(texts) / 1000) or tokenize(self, texts)


def must_poll_often() -> None:
    """Two seconds stand for aiokafka's usual 300."""
    consumer.MAX_POLL_INTERVAL_MS = 2000


def freezes_before_publishing() -> None:
    def freeze_once(self: Producer, batches: object) -> object:
        Producer.publish = publish
        print("freezing", flush=True)
        os.kill(os.getpid(), signal.SIGSTOP)
        return publish(self, batches)

    Producer.publish = freeze_once


def raises_on_poison() -> None:
    Model.tokenize = lambda self, texts: 1 / 0 if POISON in texts else tokenize(self, texts)


def raises_on_all() -> None:
    """The audit has to catch this."""
    Model.tokenize = lambda *_: 1 / 0


def loses_its_device() -> None:
    def lose(self: Model, texts: list[str]) -> object:
        self.session.run = lambda *_: 1 / 0
        return tokenize(self, texts)

    Model.tokenize = lose


def acknowledges_early() -> None:
    """The audit has to catch this."""

    @asynccontextmanager
    async def early(self: Consumer, backlog: Backlog):
        async with batch(self, backlog) as chunks:
            backlog.outstanding.clear()
            yield chunks

    Consumer.batch = early
    stalls()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    prepare_process()
    run_worker(Settings())
