"""One device, with no Kafka: parity with the CPU, and speed beside sentence-transformers.

python -m load_tests.devices [--device cuda] [--data DIR] [--json FILE]

The peer runs the encoder that our models start from, in eager PyTorch: fp16 on a GPU.
"""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import orjson
import typer

import scorers
from load_tests import corpus, report
from load_tests.launch import ROOT
from load_tests.peers.environments import peer
from scorers import Device
from scorers.books.opening import opening
from scorers.runtime.model import Model, Readings
from scorers.runtime.session import usable_cores
from scorers.text.sentences import split_sentences

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
Encode = Callable[[list[str], int], float]
PEER_BATCHES = 8, 32, 128
"""For books, it gets whichever of these is fastest."""


@contextmanager
def eager_torch(model: str, device: str, threads: int) -> Iterator[Encode]:
    command = [
        *peer("torch", "eager_torch"),
        model,
        "cpu" if device == "cpu" else "cuda",
        str(threads),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, **pipes) as process:

        def encode(sentences: list[str], batch_size: int) -> float:
            process.stdin.write(orjson.dumps([sentences, batch_size]) + b"\n")
            process.stdin.flush()
            return float(process.stdout.readline())

        yield encode


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def encoder(device: Device) -> Model:
    """Without its gate, the spoiler model reads every sentence on the device, as the peer does."""
    model = scorers.load("reviews", device=device).model
    model.gate = None
    return model


def read(model: Model, sentences: list[str]) -> Readings:
    return model.read(model.tokenize(sentences), {})


def parity(model: Model, sentences: list[str]) -> dict[str, float]:
    cpu = encoder(Device.CPU)
    ours, theirs = (np.array(m.scores(read(m, sentences).features)) for m in (model, cpu))
    alone = np.array([model.scores(read(model, [each]).features)[0] for each in sentences])
    return {
        "mean distance from the CPU": round(float(np.abs(ours - theirs).mean()), 5),
        "largest distance from the CPU": round(float(np.abs(ours - theirs).max()), 5),
        "largest distance from itself alone": round(float(np.abs(ours - alone).max()), 5),
    }


def by_batch_size(model: Model, encode: Encode, sentences: list[str], sizes: list[int]) -> dict:
    """Both sides tokenise, and take turns on the same batches. The first batch only warms."""
    found = {}
    for size in sizes:
        batches = [sentences[at : at + size] for at in range(0, len(sentences) - size, size)]
        pairs = [
            (timed(partial(read, model, batch)), encode(batch, size if model.on_gpu else 32))
            for batch in batches[: max(200 // size, 4) + 1]
        ]
        ours, theirs = np.array(pairs[1:]).T
        found[str(size)] = {
            "median ms": round(float(np.median(ours)) * 1000, 1),
            "sentences a second": round(size / ours.mean()),
            "PyTorch's": round(size / theirs.mean()),
            "ratio": round(float(theirs.sum() / ours.sum()), 2),
        }
    return found


def whole_books(scorer: object, encode: Encode, books: list[corpus.Event]) -> dict[str, float]:
    """We do the whole job. The peer only encodes the sentences, which it is handed."""
    openings = [[book["text"][slice(*span)] for span in opening(book["text"])] for book in books]
    best = min(PEER_BATCHES, key=partial(encode, openings[0][:400]))
    pairs = [
        (timed(partial(scorer.score, [book])), encode(sentences, best))
        for book, sentences in zip(books, openings, strict=True)
    ]
    ours, theirs = zip(*pairs, strict=True)
    return {
        "books a second": round(1 / statistics.mean(ours), 2),
        "sentence-transformers'": round(1 / statistics.mean(theirs), 2),
        "its batch size": best,
        "ratio": round(sum(theirs) / sum(ours), 2),
    }


def main(
    device: Device = Device.AUTO,
    data: Path | None = None,
    json: Path | None = None,
    books: int = 10,
) -> None:
    threads = usable_cores()
    model = encoder(device)
    texts = [review["text"] for review in corpus.reviews(data, 5000)]
    sentences = [text[start:end] for text in texts for start, end in split_sentences(text)]
    sizes = [1, 8, 64, 512, *([2048] if model.on_gpu else [])]
    with eager_torch(ENCODER, model.session.device, threads) as encode:
        found = {
            "parity": {"reviews": parity(model, sentences[:1000])},
            "sentences by batch size": by_batch_size(model, encode, sentences, sizes),
            "books": {
                "all": whole_books(
                    scorers.load("books", device=device), encode, corpus.books(data, books)
                )
            },
        }
    for title, rows in found.items():
        report.table(f"{title}, on {model.session.device} with {threads} threads", rows)
    if json:
        json.write_bytes(orjson.dumps(found, option=orjson.OPT_INDENT_2))


if __name__ == "__main__":
    typer.run(main)
