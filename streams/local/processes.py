"""Child processes that cannot outlive this one."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from streams.errors import ServiceError

LOOPBACK = "127.0.0.1"
START_SECONDS = 120
STOP_SECONDS = 30

# The watcher reads a pipe that only we hold open. However we end, even by SIGKILL, it then
# signals its process group.
TETHER = 'exec 3<&0; (read _ <&3; kill -TERM 0) & exec "$@" 3<&- </dev/null'


class Child:
    def __init__(
        self, name: str, command: Sequence[str], folder: Path, env: Mapping[str, str] | None = None
    ) -> None:
        """It runs in `folder`, and logs there."""
        self.name, self.log = name, folder / f"{name}.log"
        with self.log.open("wb") as output:
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", TETHER, name, *command],
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=os.environ | dict(env or {}),
                start_new_session=True,
            )

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def check(self) -> None:
        if self.process.poll() is not None:
            raise ServiceError(f"{self.name} exited with {self.process.returncode}:\n{self.tail()}")

    def tail(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])

    def wait_until(self, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise ServiceError(
                    f"{self.name} is not ready after {START_SECONDS} s:\n{self.tail()}"
                )
            time.sleep(0.05)

    def wait_for_log(self, text: str) -> None:
        self.wait_until(lambda: text in self.log.read_text(errors="replace"))

    def stop(self, first: signal.Signals = signal.SIGTERM) -> int:
        """Return the exit status."""
        try:
            self.process.send_signal(first)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(STOP_SECONDS)
        finally:
            self.process.kill()
            assert self.process.stdin
            self.process.stdin.close()
        return self.process.wait()


class Server:
    """A child that can be stopped and started again."""

    def __init__(self, name: str, command: Sequence[str], folder: Path, ready: str) -> None:
        self._start, self._ready = partial(Child, name, command, folder), ready
        self.child = self._start()

    def wait(self) -> None:
        self.child.wait_for_log(self._ready)

    def stop(self, first: signal.Signals = signal.SIGKILL) -> None:
        self.child.stop(first)

    def start_again(self) -> None:
        self.child = self._start()
        self.wait()


def claim_port(wanted: int = 0) -> int:
    """Return `wanted` if nothing listens there, or any free port for 0."""
    try:
        with socket.create_server((LOOPBACK, wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise ServiceError(f"cannot listen on port {wanted} ({reason}): choose another") from error
