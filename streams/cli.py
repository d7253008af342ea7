"""The `feedscore` command."""

import gc
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from model_store.errors import FeedscoreError
from streams.commands import doctor, events, learning, models, replaying, running

log = logging.getLogger("feedscore")

app = typer.Typer(
    help="Score Kafka streams of posts, reviews and books for popularity, spoilers and success.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for group in running, events, replaying, learning, doctor:
    app.add_typer(group.app)
app.add_typer(models.app, name="models")


def prepare_process() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    # It logs each failed connection, and then raises or retries.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    # A batch makes thousands of short-lived objects and no cycles, so few collections pay.
    gc.set_threshold(100_000, 5, 5)


@contextmanager
def refusing_plainly() -> Iterator[None]:
    try:
        yield
    except FeedscoreError as error:
        sys.exit(f"feedscore: {error}")


def main() -> None:
    prepare_process()
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    with refusing_plainly():
        app(prog_name="feedscore")


if __name__ == "__main__":
    main()
