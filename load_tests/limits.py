"""Time and memory on awkward reviews, at one size and at ten times that.

python -m load_tests.limits
"""

import random
import time
import tracemalloc
from collections.abc import Callable

import orjson
import typer
from rich.console import Console
from rich.table import Table

import scorers
from load_tests import corpus
from scorers.events.inputs import MAX_REVIEW_CHARACTERS, Rejection
from scorers.scorer import Scorer

SIZES = 20_000, 200_000
MAX_GROWTH = 20
"""For ten times the text. Quadratic work would show as 100."""


def _repeating(unit: str) -> Callable[[int], str]:
    return lambda size: unit * (size // len(unit))


def _drawn(units: str) -> Callable[[int], str]:
    return lambda size: "".join(random.Random(0).choices(units, k=size))


AWKWARD: dict[str, Callable[[int], str]] = {
    "prose": lambda size: " ".join(each["text"] for each in corpus.reviews(None, 3000))[:size],
    "one endless word": _drawn("abcdefghijklmnopqrstuvwxyz"),
    "words, no punctuation": _drawn("abcdefg  "),
    "only punctuation": _drawn(",;:-()'\"*_"),
    "only spaces and a word": lambda size: " " * size + "a",
    "combining marks": lambda size: "a" + "\u0301" * size,
    "exclamation marks": _repeating("!"),
    "emoji": _drawn("😭😂🔥"),
    "hard-wrapped lines": _repeating("a b\n"),
    "nested tags": lambda size: "<b>" * (size // 7) + "He dies." + "</b>" * (size // 7),
    "emphasis": _repeating("*a* "),
    "entities": _repeating("&amp;"),
    **{
        f"unclosed {mark}": _repeating(f"{mark}a ")
        for mark in [
            ">!",
            "[spoiler]",
            "<spoiler>",
            "(view spoiler)[",
            '[a](#s "',
            "[",
            *[
                "“",
                "(",
                "~!",
                "<a ",
                '<a "="',
                "<!--",
                "[spoiler=",
                "[a](/s ",
                "**",
                "`",
                "::: spoiler ",
            ],
        ]
    },
    "closed || marks": _repeating("||a|| and b "),
}


def cost(scorer: Scorer, text: str) -> tuple[float, float, str]:
    """CPU seconds, megabytes that Python and NumPy allocate, and the outcome."""
    value = orjson.dumps({"id": 1, "text": text})
    tracemalloc.start()
    started = time.process_time()
    [outcome] = scorer.score_json([value])
    seconds = time.process_time() - started
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6, outcome.cause if isinstance(outcome, Rejection) else "scored"


def main() -> None:
    scorer = scorers.load("reviews", device="cpu", threads=1, mask_style="reddit")
    table = Table("text", *(f"{size:,} characters" for size in SIZES), "outcome", box=None)
    linear = True
    for name, make in AWKWARD.items():
        small, large = (cost(scorer, make(size)) for size in SIZES)
        table.add_row(name, *(f"{s:.3f} s, {mb:.1f} MB" for s, mb, _ in (small, large)), large[2])
        linear &= large[0] < MAX_GROWTH * max(small[0], 0.005)
        linear &= large[1] < MAX_GROWTH * max(small[1], 0.1)
    seconds, _, cause = cost(scorer, "a " * MAX_REVIEW_CHARACTERS)
    Console(markup=False).print(table, f"\nRefused in {seconds:.3f} s: {cause}")
    raise typer.Exit(0 if linear else 1)


if __name__ == "__main__":
    typer.run(main)
