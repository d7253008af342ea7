"""What every feedscore process sets up."""

import gc
import logging
import multiprocessing
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from model_store.errors import FeedscoreError

log = logging.getLogger("feedscore")


def prepare_process() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    # It logs each failed connection, and then raises or retries.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    # A batch makes thousands of short-lived objects and no cycles, so few collections pay.
    gc.set_threshold(100_000, 5, 5)


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        yield
    except FeedscoreError as error:
        sys.exit(f"feedscore: {error}")


def when_orphaned(act: Callable[[], object]) -> None:
    """In a child of `multiprocessing`, however its parent ends."""

    def watch() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        act()

    threading.Thread(target=watch, daemon=True).start()
