"""Let several processes use one GPU session, which their parent holds.

Sessions of separate processes only take turns on a card, and each holds its own gigabytes.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import current_process
from multiprocessing.connection import Client, Connection, Listener
from typing import Any, ClassVar
from weakref import WeakValueDictionary

from model_store.bundle import Bundle
from model_store.errors import BundleError
from scorers.errors import DeviceError
from scorers.runtime.batching import Budget
from scorers.runtime.session import Feed, Outputs, Session

OpenSession = Callable[[Bundle, str], Session]


class SharedSession:
    """Stands in for the server's session of one bundle."""

    server: ClassVar[str | None] = None
    """The address that `serving_sessions` gave, in a process that should use it."""

    budget: Budget
    metadata_fields: list[str]
    features: int

    def __init__(self, bundle: Bundle, device: str) -> None:
        self.device, self._lock = device, threading.Lock()
        self._connection = Client(str(self.server), authkey=current_process().authkey)
        self.budget, self.metadata_fields, self.features = self._call("open", bundle, device)

    def run(self, feed: Feed) -> Outputs:
        return self._call("run", feed)

    def check(self) -> None:
        self._call("check")

    def _call(self, *request: object) -> Any:
        try:
            with self._lock:
                self._connection.send(request)
                reply = self._connection.recv()
        except (EOFError, OSError) as error:
            raise DeviceError("the process that holds the GPU has ended") from error
        if isinstance(reply, Exception):
            raise reply
        return reply


class SessionServer:
    def __init__(self, open_session: OpenSession) -> None:
        self._open_session, self._opening = open_session, threading.Lock()
        self._sessions = WeakValueDictionary[tuple[str, str], Session]()
        """A session is freed when the last process that uses it moves to another model."""

    def accept(self, listener: Listener) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._answer, args=[listener.accept()], daemon=True).start()

    def _answer(self, connection: "Connection[Any, Any]") -> None:
        with connection, suppress(EOFError, OSError):
            while True:
                method, *arguments = connection.recv()
                reply: object
                try:
                    if method == "open":
                        session = self._open(*arguments)
                        reply = session.budget, session.metadata_fields, session.features
                    else:
                        reply = getattr(session, method)(*arguments)
                except Exception as error:  # ONNX Runtime's own errors cannot be pickled.
                    kind = BundleError if isinstance(error, BundleError) else DeviceError
                    reply = kind(str(error))
                connection.send(reply)

    def _open(self, bundle: Bundle, device: str) -> Session:
        with self._opening:
            key = bundle.manifest.version, device
            session = self._sessions.get(key) or self._open_session(bundle, device)
            self._sessions[key] = session
            return session


@contextmanager
def serving_sessions(open_session: OpenSession) -> Iterator[str]:
    """Yield the address of a private socket, which only this process's children can use."""
    with Listener(family="AF_UNIX", backlog=1024, authkey=current_process().authkey) as listener:
        accept = SessionServer(open_session).accept
        threading.Thread(target=accept, args=[listener], daemon=True).start()
        yield str(listener.address)
