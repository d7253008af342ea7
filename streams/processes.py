"""Several workers on one machine, each on CPUs of its own if asked."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import wait
from pathlib import Path

from streams.errors import ServiceError, SettingsError
from streams.settings import USUAL_PORT, Settings

log = logging.getLogger("feedscore")


def run_workers(settings: Settings) -> None:
    if settings.processes > 1:
        _supervise(_shares(settings))
        return
    if settings.cpus:
        _pin(_cpus(settings))
    from streams.worker import run

    run(settings)


def _cpus(settings: Settings) -> list[int]:
    spans = [list(map(int, part.split("-"))) for part in settings.cpus.split(",") if part]
    cpus = sorted({cpu for span in spans for cpu in range(min(span), max(span) + 1)})
    if cpus and not hasattr(os, "sched_setaffinity"):
        raise SettingsError("cpus: only Linux can pin a process")
    if cpus and not (allowed := os.sched_getaffinity(0)).issuperset(cpus):
        raise SettingsError(f"cpus is {settings.cpus}: choose from {sorted(allowed)}")
    return cpus


def _pin(cpus: list[int]) -> None:
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), cpus)


def _shares(settings: Settings) -> list[Settings]:
    """The CPUs are dealt out, and each worker takes the next HTTP port."""
    from scorers.sessions import usable_cores

    count, cpus, port = settings.processes, _cpus(settings), settings.http_port
    if 0 < len(cpus) < count:
        raise SettingsError(f"{count} processes need {count} or more cpus, and have {len(cpus)}")
    first_port = USUAL_PORT if port is None else port
    if first_port + count > 65_536:
        raise SettingsError(f"http_port is {port}, which leaves no room for {count} ports")
    threads = settings.threads or max((len(cpus) or usable_cores()) // count, 1)
    return [
        settings.model_copy(
            update={
                "processes": 1,
                "threads": threads,
                "cpus": ",".join(
                    map(str, cpus[n * len(cpus) // count : (n + 1) * len(cpus) // count])
                ),
                "http_port": first_port and first_port + n,
            }
        )
        for n in range(count)
    ]


def _supervise(shares: list[Settings]) -> None:
    """When one ends, all do: whatever restarts a worker then restarts them together."""
    spawning = multiprocessing.get_context("spawn")
    workers = [spawning.Process(target=_work, args=(each,)) for each in shares]

    def stop(*_: object) -> None:
        for worker in workers:
            if worker.is_alive():
                worker.terminate()

    for worker in workers:
        worker.start()
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, stop)
    wait([worker.sentinel for worker in workers])
    stop()
    for worker in workers:
        worker.join()
    if failed := sum(worker.exitcode not in (0, -signal.SIGTERM) for worker in workers):
        raise ServiceError(f"{failed} of the {len(workers)} workers failed")


def _work(settings: Settings) -> None:
    from streams.cli import prepare_process, refusing_plainly

    prepare_process()
    when_orphaned(lambda: os.kill(os.getpid(), signal.SIGTERM))
    with refusing_plainly():
        run_workers(settings)


def when_orphaned(act: Callable[[], object]) -> None:
    """In a child of `multiprocessing`, however its parent ends."""

    def watch() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        act()

    threading.Thread(target=watch, daemon=True).start()


def give_way() -> None:
    """Lower the priority of this thread, and of those that it starts. Only Linux can."""
    if sys.platform == "linux":
        os.nice(10)
