"""What every feedscore process sets up."""

import asyncio
import errno
import gc
import json
import logging
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NoReturn

from model_store.errors import FeedscoreError

log = logging.getLogger("feedscore")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
        }
        return json.dumps(
            line | ({"traceback": self.formatException(record.exc_info)} if record.exc_info else {})
        )


def set_log_format(name: str) -> None:
    if name == "json":
        logging.captureWarnings(True)
        logging.root.handlers[0].setFormatter(JsonFormatter())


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
        _exit(str(error))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        # Python would try once more to write what is buffered, and report that too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        _exit(f"cannot write {error.filename or 'the output'}: {error.strerror}")


def _exit(cause: str) -> NoReturn:
    if isinstance(logging.root.handlers[0].formatter, JsonFormatter):
        log.error("%s", cause)
        sys.exit(1)
    sys.exit(f"feedscore: {cause}")


def when_orphaned(act: Callable[[], object]) -> None:
    """Call back in a child of `multiprocessing` when its parent ends, however it does."""

    def watch() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        act()

    threading.Thread(target=watch, daemon=True).start()


async def cancel_all(tasks: "list[asyncio.Task[None]]", again_seconds: float = 1.0) -> None:
    """Cancel until they end, since redis-py can swallow a cancellation that races a reply."""
    pending = set(tasks)
    while pending:
        for task in pending:
            task.cancel()
        _, pending = await asyncio.wait(pending, timeout=again_seconds)
