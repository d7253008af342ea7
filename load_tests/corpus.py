"""Events to send: real ones from a data folder, or recombined samples without one."""

import random
import time
from collections.abc import Iterator
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import orjson

from scorers.events.files import read_batches
from streams.local.traffic import SAMPLES

Event = dict[str, Any]


def read(path: Path, column: str) -> list[Event]:
    lines = chain.from_iterable(read_batches(path, [(column,)], 1_000_000))
    return [orjson.loads(line) for line in lines]


def posts(data: Path | None, size: int) -> list[Event]:
    """No title twice, in a fixed random order, dated up to now so that they enter the feeds."""
    if data is None:
        rows = list(islice(_recombined("posts", "title"), size))
    else:
        files = sorted((data / "posts").glob("*.csv.gz"))
        rows = list({row["title"]: row for f in files for row in read(f, "title")}.values())
        random.Random(0).shuffle(rows)
        # Blank titles go first, so that every size has them.
        rows.sort(key=lambda row: bool(row["title"].strip()))
    rows, now = rows[:size], int(time.time())
    return [
        {
            "id": f"post-{number}",
            "community": row["community"],
            "title": row["title"],
            "created_at": now - (len(rows) - number) // 10,
        }
        for number, row in enumerate(rows)
    ]


def reviews(data: Path | None, size: int) -> list[Event]:
    if data is None:
        return list(islice(_recombined("reviews", "text"), size))
    return read(data / "spoilers" / "book_reviews.jsonl.gz", "text")[:size]


def graded_reviews(data: Path, split: str) -> list[Event]:
    """Return those that were sampled at random from Goodreads and IMDb."""
    return [
        review
        for review in read(data / "spoilers" / "graded_reviews.jsonl.gz", "sentences")
        if (review["split"], review["sampled"]) == (split, "random")
        and review["source"] in ("goodreads", "imdb")
    ]


def long_reviews(data: Path) -> list[Event]:
    """These are twice as long as `reviews`, and more of them retell the plot."""
    texts = sorted({" ".join(review["sentences"]) for review in graded_reviews(data, "test")})
    random.Random(0).shuffle(texts)
    return [{"id": f"long-{number}", "text": text} for number, text in enumerate(texts)]


def books(data: Path | None, size: int) -> list[Event]:
    if data is None:
        texts = (review["text"] for review in _recombined("reviews", "text"))
        return [{"id": f"book-{n}", "text": " ".join(islice(texts, 300))} for n in range(size)]
    rows = read(data / "books" / "goodreads_books.jsonl.gz", "text")[:size]
    return [{name: row[name] for name in ("id", "title", "text")} for row in rows]


def _recombined(kind: str, field: str) -> Iterator[Event]:
    samples = read(SAMPLES / f"{kind}.jsonl", field)
    words = [word for sample in samples for word in sample[field].split()]
    chance = random.Random(0)
    for number in count():
        sample = chance.choice(samples)
        text = " ".join(chance.choices(words, k=len(sample[field].split())))
        yield sample | {"id": f"{kind}-{number}", field: text}
