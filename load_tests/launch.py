"""Start a worker, or something to hold it against, on local services."""

import sys
from collections.abc import Sequence
from pathlib import Path

from streams.local.processes import Child
from streams.local.services import Services

ROOT = Path(__file__).parent.parent
FEEDSCORE = [sys.executable, "-m", "streams.cli"]
WORKER = [*FEEDSCORE, "worker"]


def contender(name: str) -> list[str]:
    return [sys.executable, "-m", f"load_tests.contenders.{name}"]


def launch(services: Services, command: Sequence[str], name: str, **settings: object) -> Child:
    """Returns once it is ready."""
    variables = {f"FEEDSCORE_{name.upper()}": str(value) for name, value in settings.items()}
    defaults = {"FEEDSCORE_HTTP_PORT": "0", "PYTHONPATH": str(ROOT)}
    child = Child(name, command, services.folder, services.environment | defaults | variables)
    child.wait_for_log("INFO ready")
    return child
