"""`feedscore demo`: the whole stack on this machine, fed with model-written samples."""

import asyncio
import contextlib
import sys
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import orjson
from rich.console import Console
from rich.table import Table
from rich.text import Text

from scorers import Kind
from scorers.events.inputs import Event, Scored
from scorers.events.parsing import Parser
from scorers.reviews.read_markup import PLACEHOLDER
from streams.kafka import clients
from streams.kafka.producer import open_producer
from streams.local.processes import Child
from streams.local.services import PARTITIONS, local_services
from streams.settings import Settings

SAMPLES = Path(__file__).parent / "samples"
ROUND_SECONDS = 2.0
PER_ROUND = {Kind.POSTS: 6, Kind.REVIEWS: 1}

console = Console(highlight=False)


def run(seconds: float | None) -> None:
    console.print("Starting Apache Kafka, Redis and a worker...", style="dim")
    settings = Settings.read(kinds=",".join(Kind))
    command = [
        sys.executable,
        "-m",
        "streams.cli",
        "worker",
        "--kinds",
        settings.kinds,
        "--processes",
        "1",
    ]
    with (
        contextlib.suppress(KeyboardInterrupt),
        local_services(settings.topics) as services,
        Child("worker", command, services.folder, services.environment) as worker,
    ):
        worker.wait_for_log("INFO ready")
        console.print(f"Kafka is at {services.kafka}, Redis at {services.redis}. Ctrl-C stops.")
        console.print(f"The dashboard is at [bold]{http_address(worker)}")
        local = settings.model_copy(update={"kafka": services.kafka, "kafka_security": "plaintext"})
        asyncio.run(_flow(local, worker, seconds))


def http_address(worker: Child) -> str:
    return worker.log.read_text().partition("dashboard and API at ")[2].split()[0]


async def _flow(settings: Settings, worker: Child, seconds: float | None) -> None:
    traffic = {kind: _traffic(kind) for kind in PER_ROUND}
    outputs = {settings.scored_topic(kind): kind for kind in PER_ROUND}
    clock, parser = asyncio.get_running_loop().time, Parser(Event, {})
    async with (
        open_producer(settings, settings.topics) as producer,
        contextlib.aclosing(clients.follow(settings, list(outputs), True)) as arrivals,
    ):
        end = clock() + (float("inf") if seconds is None else seconds)
        while True:
            for kind, size in PER_ROUND.items():
                topic, values = settings.topic(kind), islice(traffic[kind], size)
                await producer.publish(
                    clients.keyed(producer, topic, PARTITIONS, parser, values)[0]
                )
            scored: dict[Kind, list[Scored]] = {kind: [] for kind in PER_ROUND}
            while any(len(scored[kind]) < size for kind, size in PER_ROUND.items()):
                worker.check()
                for topic, record in await anext(arrivals):
                    scored[outputs[topic]].append(orjson.loads(record.value or b""))
            console.print("", _ranking(scored[Kind.POSTS]), *map(_review, scored[Kind.REVIEWS]))
            await asyncio.sleep(min(ROUND_SECONDS, max(end - clock(), 0)))
            if clock() >= end:
                return


def _traffic(kind: Kind) -> Iterator[bytes]:
    """The samples over and over. Each replaces its earlier self, so the feed never repeats."""
    return cycle((SAMPLES / f"{kind}.jsonl").read_bytes().splitlines())


def _ranking(posts: list[Scored]) -> Table:
    table = Table("rank", "popularity", "community", "title, with its top words", box=None)
    for rank, post in enumerate(sorted(posts, key=lambda post: -post["popularity"]), 1):
        title = Text(post["title"])
        for word in post["attention"]:
            title.stylize("bold yellow", word["start"], word["end"])
        table.add_row(str(rank), f"{post['popularity']:.2f}", Text(post["community"]), title)
    return table


def _review(review: Scored) -> Text:
    text = Text.assemble(
        (f" review of {review['item_id']}, spoiler {review['spoiler']:.2f}: ", "cyan"),
        review["masked_text"],
    )
    text.highlight_words([PLACEHOLDER], "reverse red")
    return text
