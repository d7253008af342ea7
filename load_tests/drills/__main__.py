"""python -m load_tests.drills [DRILL...] [--quick]"""

import dataclasses
import time
import traceback
from typing import Annotated

import orjson
import typer

from load_tests.drills.faults import CASES, DRILLS, OWN_SERVICES, PARTITIONS
from load_tests.drills.rig import Rig
from streams.local.services import local_services
from streams.settings import Settings


def run(case: str, full: bool) -> dict[str, object]:
    name, kind = CASES[case]
    with (
        local_services(Settings().topics, **OWN_SERVICES.get(name, {})) as services,
        Rig(services, full, kind, PARTITIONS.get(name, 4)) as rig,
    ):
        started = time.monotonic()
        try:
            audit = DRILLS[name](rig)
        except Exception:
            traceback.print_exc()
            return {"passed": False}
        seconds = {"seconds": round(time.monotonic() - started)}
        return {"passed": audit.passed} | dataclasses.asdict(audit) | rig.figures | seconds


def main(
    drills: Annotated[list[str] | None, typer.Argument(help=", ".join(CASES))] = None,
    quick: Annotated[bool, typer.Option("--quick", help="As the tests run them.")] = False,
) -> None:
    """Print a line of JSON for each drill. All of them take about 40 minutes."""
    if unknown := set(drills or ()) - set(CASES):
        raise typer.BadParameter(f"no drill {unknown.pop()}: choose from {', '.join(CASES)}")
    passed = True
    for name in drills or CASES:
        found = run(name, not quick)
        passed &= bool(found["passed"])
        print(orjson.dumps({"drill": name} | found).decode(), flush=True)
    raise typer.Exit(0 if passed else 1)


if __name__ == "__main__":
    typer.run(main)
