"""Stop scoring that nobody waits for any more."""

from collections.abc import Callable
from contextvars import ContextVar

is_abandoned: ContextVar[Callable[[], bool]] = ContextVar("is_abandoned", default=lambda: False)
"""A scoring thread sets this for each batch."""


class Abandoned(BaseException):
    """No record is at fault, so this passes the handlers that would reject one."""


def stop_if_abandoned() -> None:
    if is_abandoned.get()():
        raise Abandoned
