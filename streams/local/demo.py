"""`feedscore demo`: the whole stack on this machine, fed with simulated traffic."""

import asyncio
import contextlib
import sys

import orjson
from rich.console import Console
from rich.table import Table
from rich.text import Text

from model_store import encoders
from scorers import Kind
from scorers.events.inputs import Event, Scored
from scorers.events.parsing import Parser
from scorers.reviews.read_markup import PLACEHOLDER
from streams.kafka import clients
from streams.kafka.producer import open_producer
from streams.local.processes import Child
from streams.local.services import PARTITIONS, local_services
from streams.local.traffic import Traffic, samples
from streams.redis_view.pages import PageRequest, read_page
from streams.redis_view.reader import RedisReader
from streams.settings import Settings

ROUND_SECONDS = 2.0
SHOWN_POSTS = 6
INTRODUCTION = """\
The dashboard is at {url}. Ctrl-C stops.
The traffic is simulated: its texts are model-written, and its votes are random.

To reach this demo from another terminal:
  export FEEDSCORE_KAFKA={kafka} FEEDSCORE_REDIS={redis}
  echo '{{"id": 1, "text": "Lovely prose. In the end he dies."}}' | feedscore send reviews
  curl {url}/v1/feed"""

console = Console(highlight=False)


def run(seconds: float | None) -> None:
    console.print("Starting Apache Kafka, Redis and a worker...", style="dim")
    settings = Settings.read(kinds=",".join(Kind))
    command = [sys.executable, "-m", "streams.cli", "worker"]
    command += "--kinds", settings.kinds, "--processes", "1"
    with (
        contextlib.suppress(KeyboardInterrupt),
        local_services([*settings.topics, settings.votes_topic]) as services,
        Child("worker", command, services.folder, services.environment) as worker,
    ):
        worker.wait_for_log("INFO ready")
        addresses = {"kafka": services.kafka, "redis": services.redis}
        introduction = INTRODUCTION.format(url=http_address(worker), **addresses)
        console.print(introduction, markup=False, soft_wrap=True)
        local = Settings.read(kinds=settings.kinds, kafka_security="plaintext", **addresses)
        asyncio.run(_flow(local, worker, seconds))


def http_address(worker: Child) -> str:
    return worker.log.read_text().partition("dashboard and API at ")[2].split()[0]


async def _flow(settings: Settings, worker: Child, seconds: float | None) -> None:
    topics = {kind.value: settings.topic(kind) for kind in Kind} | {"votes": settings.votes_topic}
    traffic, parser, clock = Traffic(), Parser(Event, {}), asyncio.get_running_loop().time
    scored, page = [settings.scored_topic(Kind.REVIEWS)], PageRequest(limit=SHOWN_POSTS)
    async with (
        open_producer(settings, list(topics.values())) as producer,
        contextlib.aclosing(clients.follow(settings, scored, True)) as arrivals,
        contextlib.AsyncExitStack() as cleanup,
    ):
        cleanup.push_async_callback((reader := RedisReader(settings)).close)
        end = clock() + (float("inf") if seconds is None else seconds)
        books = {"books": samples("books")} if _can_score_books(settings) else {}
        while True:
            for name, events in (traffic.next_round() | books).items():
                values = map(orjson.dumps, events)
                batches, _ = clients.keyed(producer, topics[name], PARTITIONS, parser, values)
                await producer.publish(batches)
            books, reviews, due = {}, list[Scored](), clock() + ROUND_SECONDS
            while not reviews or clock() < min(due, end):
                worker.check()
                reviews += [orjson.loads(r.value) for _, r in await anext(arrivals) if r.value]
            posts, _ = await read_page(reader, settings, page)
            console.print("", _ranking(posts), *map(_review, reviews[-SHOWN_POSTS:]))
            if clock() >= end:
                return


def _can_score_books(settings: Settings) -> bool:
    """The demo does not start a large download unasked."""
    model = settings.model_store.find(Kind.BOOKS, settings.model(Kind.BOOKS))
    return bool(settings.encoder) or encoders.is_at_hand(model.manifest.encoder)


def _ranking(posts: list[Scored]) -> Table:
    table = Table("rank", "votes", "popularity", "community", "title, with its top words", box=None)
    for rank, post in enumerate(posts, 1):
        title = Text(post["title"])
        for word in post["attention"]:
            title.stylize("bold yellow", word["start"], word["end"])
        figures = str(rank), str(post.get("score", "")), f"{post['popularity']:.2f}"
        table.add_row(*figures, Text(post["community"]), title)
    return table


def _review(review: Scored) -> Text:
    about = f" review of {review['item_id']}" if review.get("item_id") else " review"
    text = Text.assemble(
        (f"{about}, spoiler {review['spoiler']:.2f}: ", "cyan"), review["masked_text"]
    )
    text.highlight_words([PLACEHOLDER], "reverse red")
    return text
