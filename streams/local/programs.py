"""Find Java, Kafka and Redis, and fetch into the user's cache whatever is missing."""

import asyncio
import fcntl
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import platformdirs
from rich.console import Console
from rich.progress import track

from scorers.errors import MissingExtraError
from streams.errors import ServiceError

KAFKA_VERSION = "4.4.0"
# Without a logging backend, a broker that fails to start says nothing.
KAFKA_ARTIFACTS = f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}+org.slf4j:slf4j-simple:1.7.36"
OLDEST_JAVA = 17

console = Console(stderr=True)


def kafka_class_path() -> str:
    return f"{_cached(f'kafka-{KAFKA_VERSION}', _fetch_kafka)}/*"


def java() -> str:
    if found := shutil.which("java"):
        banner = subprocess.run([found, "-version"], capture_output=True, text=True).stderr
        if (version := re.search(r'version "(\d+)', banner)) and int(version[1]) >= OLDEST_JAVA:
            return found
    prefix = _cached("java", lambda folder: _fetch_conda("openjdk >=21,<22", folder))
    return str(prefix / "lib/jvm/bin/java")


def redis_server() -> str:
    if found := shutil.which("redis-server"):
        return found
    prefix = _cached("redis", lambda folder: _fetch_conda("redis-server >=7", folder))
    return str(prefix / "bin/redis-server")


def _cached(name: str, fetch: Callable[[Path], None]) -> Path:
    """A download that was cut short is made again, and two at once wait for each other."""
    cache = platformdirs.user_cache_path("feedscore", ensure_exists=True)
    folder, complete = cache / name, cache / name / ".complete"
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                fetch(folder)
            except ModuleNotFoundError as missing:
                raise MissingExtraError("local", missing) from missing
            except Exception as error:  # Neither client has a base class for its errors.
                raise ServiceError(f"cannot fetch {name}: {error}") from error
            complete.touch()
    return folder


def _fetch_kafka(folder: Path) -> None:
    import jgo

    with console.status(f"resolving Apache Kafka {KAFKA_VERSION}"):
        artifacts = jgo.resolve(KAFKA_ARTIFACTS)
    for artifact in track(artifacts, f"fetching Apache Kafka {KAFKA_VERSION}", console=console):
        shutil.copy(artifact.resolve(), folder)


def _fetch_conda(requirement: str, prefix: Path) -> None:
    import rattler

    async def install() -> None:
        with console.status(f"resolving {requirement}"):
            machine = rattler.VirtualPackage.detect()
            packages = await rattler.solve(["conda-forge"], [requirement], virtual_packages=machine)
        console.print(f"fetching {requirement}", highlight=False)
        await rattler.install(packages, prefix, show_progress=True)

    asyncio.run(install())
