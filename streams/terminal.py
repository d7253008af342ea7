"""What the commands share: flags for settings, reading with a progress bar, and writing."""

import functools
import inspect
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import SecretStr
from typer import Option

from scorers.files import open_binary, read_batches
from streams.settings import Settings

Command = Callable[..., None]


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Give a command a flag for each named setting, and pass it `settings` first."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            command(Settings.read(**{name: arguments.pop(name) for name in names}), **arguments)

        own = list(inspect.signature(command).parameters.values())[1:]
        parameters = [*own, *map(_flag, names)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _flag(name: str) -> inspect.Parameter:
    field = Settings.model_fields[name]
    type_: Any = str if field.annotation in (SecretStr, SecretStr | None) else field.annotation
    default = field.default
    default = default.get_secret_value() if isinstance(default, SecretStr) else default
    option = Option(
        help=field.description,
        show_default=default not in (None, "") and str(default),
        rich_help_panel="Settings (each is also a FEEDSCORE_* variable)",
    )
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(
        name, keyword, default=None, annotation=Annotated[type_ | None, option]
    )


def read(path: Path | None, columns: Collection[str], batch_bytes: int) -> Iterator[list[bytes]]:
    """A file's records, with a progress bar on a terminal."""
    with open_binary(path) as file:
        batches = read_batches(file, path, columns, batch_bytes)
        if not (path and path.is_file() and sys.stderr.isatty()):
            yield from batches
            return
        from rich.console import Console
        from rich.progress import Progress

        console = Console(stderr=True)
        with Progress(console=console, transient=True, redirect_stdout=False) as progress:
            task = progress.add_task("reading", total=path.stat().st_size)
            for batch in batches:
                yield batch
                progress.update(task, completed=file.tell())


def write(lines: bytes) -> None:
    sys.stdout.buffer.write(lines)
    sys.stdout.buffer.flush()
