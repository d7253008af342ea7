"""Several workers on one machine, each on CPUs of its own if asked."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from contextlib import nullcontext
from itertools import pairwise
from multiprocessing.connection import wait
from pathlib import Path

from scorers import Device, Kind
from scorers.runtime import gpu
from scorers.runtime.session import usable_cores
from scorers.runtime.shared_session import SharedSession, serving_sessions
from streams.errors import ServiceError, SettingsError
from streams.process import exit_on_error, prepare_process, set_log_format, when_orphaned
from streams.settings import USUAL_PORT, Settings

Run = Callable[[Settings], None]


def run_workers(run: Run, settings: Settings) -> None:
    first, *others = _shares(settings)
    if not others:
        return _run(run, first)
    may_use_gpu = settings.device != Device.CPU and gpu.has_gpu_build()
    with serving_sessions(gpu.open_gpu) if may_use_gpu else nullcontext() as server:
        return _supervise(run, [first, *others], server)


def _run(run: Run, settings: Settings) -> None:
    if settings.cpus:
        _pin(_cpus(settings))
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
    count, cpus, port = settings.processes, _cpus(settings), settings.http_port
    if 0 < len(cpus) < count:
        raise SettingsError(f"{count} processes need {count} or more cpus, and have {len(cpus)}")
    port = USUAL_PORT if port is None and count > 1 else port
    if (port or 0) + count > 65_536:
        raise SettingsError(f"http_port is {port}, which leaves no room for {count} ports")
    # A large model leaves a core free, so that its backlog does not delay posts.
    spare = Kind.POSTS in settings.served
    threads = settings.threads or max((len(cpus) or usable_cores()) // count - spare, 1)
    bounds = [n * len(cpus) // count for n in range(count + 1)]
    return [
        settings.model_copy(
            update={
                "threads": threads,
                "cpus": ",".join(map(str, cpus[first:last])),
                "http_port": port and port + n,
            }
        )
        for n, (first, last) in enumerate(pairwise(bounds))
    ]


def _supervise(run: Run, shares: list[Settings], server: str | None) -> None:
    """When one ends, all do: whatever restarts a worker then restarts them together."""
    spawning = multiprocessing.get_context("spawn")
    workers = [spawning.Process(target=_work, args=(run, each, server)) for each in shares]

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


def _work(run: Run, settings: Settings, server: str | None) -> None:
    SharedSession.server = server
    prepare_process()
    set_log_format(settings.log_format)
    when_orphaned(lambda: os.kill(os.getpid(), signal.SIGTERM))
    with exit_on_error():
        _run(run, settings)
