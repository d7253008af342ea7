"""What can go wrong in scoring and training."""

from model_store.errors import FeedscoreError


class UnscorableError(Exception):
    """An event turned out to be past a limit, or unreadable. It is rejected; the rest go on."""

    def __init__(self, reason: str, cause: str) -> None:
        super().__init__(cause)
        self.reason = reason


class DeviceError(FeedscoreError):
    """The device cannot run the model, or runs it wrongly."""


class DataError(FeedscoreError):
    """A file cannot be read as records, or its records cannot train or evaluate a model."""


class TrainingError(FeedscoreError):
    """A network could not be built, or failed its checks at export."""


class MissingExtraError(FeedscoreError):
    def __init__(self, extra: str, missing: ModuleNotFoundError) -> None:
        super().__init__(
            f"{missing.name} is not installed: in a feedscore checkout, "
            f"run `uv sync --extra {extra}` or `pip install '.[{extra}]'`"
        )
