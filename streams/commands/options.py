"""Options that several commands share, and a flag for each setting."""

import functools
import inspect
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import SecretStr
from typer import Option

from scorers import Kind
from scorers.events.corrections import Corrections
from scorers.events.files import DataSource
from streams.process import set_log_format
from streams.settings import Settings

Command = Callable[..., None]

NAMES = [*(f"{kind}_topic" for kind in Kind), "votes_topic", "rejected_topic"]
TOPICS = [
    *(name for name in Settings.model_fields if name.startswith("kafka")),
    *NAMES,
    "kinds",
    "schema_registry",
    "output_format",
]
FIELDS = [f"{name}_fields" for name in (*Kind, "votes")]
RUNNING = ["device", "threads", "models", "encoder"]
SCORING = [*RUNNING, "threshold", "mask_style", "hide_out_of_scope"]

CORRECTIONS = "corrections"
FORMATS = "JSON Lines, a JSON array, CSV, TSV or Parquet, plain, .gz or .zst"
MODEL = "A name, name@version or a bundle's folder."
Model = Annotated[str, Option(help=MODEL)]
AsJson = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]
Since = Annotated[str | None, Option(help="From a time: ISO 8601, or an age such as 2h or 7d.")]
Until = Annotated[str | None, Option(help="Up to a time, written as for --since.")]


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Give a command a flag for each named setting, and pass it `settings` first."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            settings = Settings.read(**{name: arguments.pop(name) for name in names})
            set_log_format(settings.log_format)
            for warning in Settings.unknown_variables():
                logging.getLogger("feedscore").warning("%s", warning)
            command(settings, **arguments)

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


def label_source(settings: Settings, labels: str) -> DataSource:
    if not labels.startswith("topic:"):
        return DataSource.of_file(Path(labels))
    from streams.kafka.range_reader import TopicRange

    return TopicRange.freeze(settings, labels.removeprefix("topic:")).as_source({})


def read_corrections(settings: Settings) -> dict[str, Corrections]:
    from streams.kafka.decisions import read_all

    return read_all(settings)
