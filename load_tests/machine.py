"""What a whole machine delivers, Kafka to Kafka, as a worker is given more processes.

python -m load_tests.machine [--device cuda] [--processes 1 --processes 8] [--data DIR]
"""

import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated

import orjson
import psutil
import redis
import typer

from load_tests import corpus, latency, report
from load_tests.cpu_costs import turn
from load_tests.field import Contender, running
from load_tests.inputs import redis_seconds
from load_tests.launch import WORKER
from scorers import Device
from scorers.runtime.session import usable_cores
from streams.local.services import Services, local_services
from streams.settings import Settings

TEXT_FIELDS = {"posts": "title", "reviews": "text"}
WARM_UP = {"posts": 20_000, "reviews": 500}
"""For each process. Its rate sets the size of the backlog that is timed."""
MAX_BACKLOG = 1_500_000


def endless(kind: str, events: list[corpus.Event]) -> Iterator[corpus.Event]:
    """A number makes each text new, since the cache would answer for a repeated one."""
    field = TEXT_FIELDS[kind]
    for number, event in enumerate(cycle(events)):
        yield event | {"id": number, field: f"{event[field]} {number}"}


@contextmanager
def gpu_percentages(wanted: bool) -> Iterator[list[float]]:
    """Once the block has ended, the list holds how busy the first card was at each moment."""
    found: list[float] = []
    if not (wanted and shutil.which("nvidia-smi")):
        yield found
        return
    query = ["--id=0", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
    with subprocess.Popen(["nvidia-smi", *query, "-lms", "200"], stdout=subprocess.PIPE) as watch:
        try:
            yield found
        finally:
            watch.terminate()
        found += [float(word) for word in watch.stdout.read().split() if word.isdigit()]


def measure(
    services: Services, kind: str, events: list, processes: int, device: Device, seconds: float
) -> dict[str, object]:
    who, fresh = Contender(kind, (*WORKER,), processes), endless(kind, events)
    settings = {"processes": processes, "device": device, "threads": 1}
    with (
        redis.Redis.from_url(services.redis) as store,
        running(services, who, kind, partitions=2 * processes, **settings) as runner,
    ):
        time.sleep(processes > 1 and 5)  # The last process to join makes all rebalance.
        _, took = turn(runner, kind, warm_up := list(islice(fresh, WARM_UP[kind] * processes)))
        backlog = list(islice(fresh, min(int(len(warm_up) / took * seconds), MAX_BACKLOG)))
        before = redis_seconds([store])
        with gpu_percentages(device != Device.CPU) as busy:
            cpu, took = turn(runner, kind, backlog)
        [redis_cpu] = redis_seconds([store]) - before
        parent = psutil.Process(runner.worker.process.pid)
        memory = sum(each.memory_info().rss for each in [parent, *parent.children(True)])
        store.flushall()
    # The card is idle while the backlog is being sent.
    while_scoring = busy[-max(int(took / 0.2), 1) :]
    return {
        "a second": round(len(backlog) / took),
        "CPU µs each": round(cpu / len(backlog) * 1e6, 1),
        "Redis busy": f"{redis_cpu / took:.0%}",
        "GPU busy": f"{statistics.mean(while_scoring):.0f}%" if busy else None,
        "memory, MB": round(memory / 1e6),
    }


def main(
    data: Annotated[Path | None, typer.Option(exists=True, help="See docs/performance.md.")] = None,
    device: Annotated[Device, typer.Option(help="For reviews.")] = Device.CPU,
    processes: Annotated[list[int] | None, typer.Option(help="Repeat it for each count.")] = None,
    seconds: Annotated[float, typer.Option(help="About how long a backlog lasts.")] = 10,
    json: Annotated[Path | None, typer.Option(help="Write the figures here too.")] = None,
) -> None:
    counts = processes or sorted({1, max(usable_cores() // 2, 2)})
    plans = {
        "reviews": (corpus.reviews(data, 10_000), device),
        "posts": (corpus.posts(data, 100_000), Device.CPU),
    }
    with local_services(Settings().topics, java_options=latency.ROOMY_BROKER) as services:
        found = {
            f"{kind}, {count}": measure(services, kind, events, count, where, seconds)
            for kind, (events, where) in plans.items()
            for count in counts
        }
    report.table(f"By kind and number of processes, on {usable_cores()} cores", found)
    if json:
        json.write_bytes(orjson.dumps(found, option=orjson.OPT_INDENT_2))


if __name__ == "__main__":
    typer.run(main)
