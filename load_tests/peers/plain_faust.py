"""Posts in Faust as its docs show it: `Record`, `take` and `send`.

It has the same weights, length-sorted batches, a Redis pipeline, uvloop and large buffers.
"""

import asyncio
import gc
import os
import time
from collections import defaultdict

import faust
import numpy as np
import onnxruntime as ort
import orjson
import redis.asyncio
import uvloop
from tokenizers import Encoding, Tokenizer

from model_store.manifest import TOKENIZER
from streams.cli import prepare_process
from streams.settings import Settings

ROWS_PER_RUN = 128

os.environ["TOKENIZERS_PARALLELISM"] = "false"
asyncio.set_event_loop(uvloop.new_event_loop())
settings = Settings()
model = settings.model_store.find("posts", "default")
manifest = model.manifest
communities = {name: number for number, name in enumerate(manifest.known["community"], 1)}
tokenizer = Tokenizer.from_file(str(model.folder / TOKENIZER))
tokenizer.enable_truncation(manifest.window)
options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model.folder / manifest.graphs["portable"].file, options)
store = redis.asyncio.from_url(settings.redis.get_secret_value())


class Post(faust.Record):
    id: str
    community: str
    title: str
    created_at: int = 0


app = faust.App(
    settings.group,
    broker=f"kafka://{settings.kafka}",
    broker_max_poll_records=4096,
    stream_buffer_maxsize=16_384,
    producer_max_batch_size=1_000_000,
    topic_disable_leader=True,
    web_enabled=False,
)
posts = app.topic("posts", value_type=Post)
scored = app.topic("posts.scored", value_serializer="raw")


def top_words(title: str, encoding: Encoding, attention: list[float]) -> list[dict]:
    weights, spans = defaultdict(float), {}
    for word, (start, end), weight in zip(
        encoding.word_ids, encoding.offsets, attention, strict=False
    ):
        if word is not None and title[start].isalnum():
            weights[word] += weight
            spans[word] = spans.get(word, (start,))[0], end
    total = sum(weights.values()) or 1
    return [
        {"text": title[start:end], "start": start, "end": end, "weight": weights[word] / total}
        for word in sorted(weights, key=weights.get, reverse=True)[:3]
        for start, end in [spans[word]]
    ]


def score(batch: list[Post]) -> list[dict]:
    encodings = tokenizer.encode_batch([post.title for post in batch])
    ids = [encoding.ids for encoding in encodings]
    order = sorted(range(len(batch)), key=lambda index: len(ids[index]))
    identity, now = {"name": manifest.name, "version": manifest.version}, time.time()
    results = [{}] * len(batch)
    for first in range(0, len(order), ROWS_PER_RUN):
        rows = order[first : first + ROWS_PER_RUN]
        width = len(ids[rows[-1]])
        tokens = np.array([ids[row] + [0] * (width - len(ids[row])) for row in rows])
        known = [communities.get(batch[row].community.casefold(), 0) for row in rows]
        logits, attention = session.run(None, {"tokens": tokens, "community": np.array(known)})
        shifted = manifest.calibration.slope * logits[:, 0] + manifest.calibration.intercept
        popularities = (1 / (1 + np.exp(-shifted))).tolist()
        for row, community, popularity, weights in zip(
            rows, known, popularities, attention.tolist(), strict=True
        ):
            results[row] = batch[row].asdict() | {
                "popularity": popularity,
                "known_community": community != 0,
                "attention": top_words(batch[row].title, encodings[row], weights),
                "model": identity,
                "scored_at": now,
            }
    return results


@app.agent(posts)
async def score_posts(stream: faust.Stream) -> None:
    async for batch in stream.take(2000, within=0.05):
        results = await asyncio.to_thread(score, batch)
        values = [(result["id"], orjson.dumps(result)) for result in results]
        pipeline = store.pipeline(transaction=False)
        for id_, value in values:
            pipeline.set(f"feedscore:post:{id_}", value, ex=settings.ttl_seconds)
        await pipeline.execute()
        for id_, value in values:
            await scored.send(key=id_, value=value)


@app.task
async def announce() -> None:
    os.write(1, b"INFO ready\n")


if __name__ == "__main__":
    prepare_process()
    gc.freeze()
    faust.Worker(app, loglevel="error", quiet=True, loop=app.loop).execute_from_commandline()
