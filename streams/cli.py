"""The `feedscore` command."""

import signal

import typer

from streams.commands import doctor, events, models, replay, services, training
from streams.process import exit_on_error, prepare_process

app = typer.Typer(
    help="Score Kafka streams of posts, reviews and books for popularity, spoilers and success.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for group in services, events, replay, training, doctor:
    app.add_typer(group.app)
app.add_typer(models.app, name="models")


def main() -> None:
    prepare_process()
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    with exit_on_error():
        app(prog_name="feedscore")


if __name__ == "__main__":
    main()
