"""Faust as its docs show it: `Record`, `take` and `send`, with uvloop and large buffers."""

import asyncio

import faust
import uvloop

from load_tests.peers import work
from load_tests.peers.work import settings

asyncio.set_event_loop(uvloop.new_event_loop())
score = work.prepare().on_valid


class Post(faust.Record):
    id: str
    community: str
    title: str
    created_at: int = 0


class Review(faust.Record):
    id: str
    text: str
    item_id: str = ""


app = faust.App(
    settings.group,
    broker=f"kafka://{settings.kafka}",
    broker_max_poll_records=4096,
    stream_buffer_maxsize=16_384,
    stream_recovery_delay=0.0,
    producer_max_batch_size=1_000_000,
    topic_disable_leader=True,
    web_enabled=False,
)
scored = app.topic(work.OUTPUT, value_serializer="raw")


@app.agent(app.topic(work.INPUT, value_type=Post if work.KIND == "posts" else Review))
async def score_batches(stream: faust.Stream) -> None:
    async for batch in stream.take(work.BATCH, within=work.WAIT_SECONDS):
        for key, value in await asyncio.to_thread(score, [each.asdict() for each in batch]):
            await scored.send(key=key, value=value)


@app.task
async def announce() -> None:
    work.announce()


if __name__ == "__main__":
    faust.Worker(app, loglevel="error", quiet=True, loop=app.loop).execute_from_commandline()
