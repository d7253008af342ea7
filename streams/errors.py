"""Faults in the services around the scorers."""

from model_store.errors import FeedscoreError


class ServiceError(FeedscoreError):
    """Kafka or Redis is unreachable, is not set up, or would not start."""


class SettingsError(FeedscoreError):
    """A flag or a FEEDSCORE_* variable has a wrong value."""


class CorrectionError(FeedscoreError):
    """A correction cannot be applied to the review as it is now."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class RegistryError(ServiceError):
    """The Schema Registry is down or refuses. Its records wait, since they are not at fault."""


class UndecodableError(Exception):
    """A record cannot be read, and is rejected."""

    def __init__(self, cause: str, evicts: bool = True) -> None:
        super().__init__(cause)
        self.evicts = evicts
