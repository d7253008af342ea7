"""A review's CPU outside the model, beside that of another version.

python -m load_tests.outside_model --against CHECKOUT [--data DIR]
"""

import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import orjson
import typer

from load_tests import corpus, report
from load_tests.launch import ROOT

REVIEWS, ROUNDS = 2000, 21


def main(
    against: Annotated[Path, typer.Option(exists=True, help="Another version.")],
    data: Annotated[Path | None, typer.Option(exists=True, help="See docs/performance.md.")] = None,
) -> None:
    reviews = orjson.dumps(corpus.reviews(data, REVIEWS)).decode()
    command = [sys.executable, "-P", ROOT / "load_tests" / "contenders" / "free_model.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with ExitStack() as stack:
        children = [
            stack.enter_context(
                subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(checkout)}, **pipes)
            )
            for checkout in (ROOT, against.resolve())
        ]
        for child in children:
            print(reviews, file=child.stdin, flush=True)
        # The first round waits for both to have run the real model.
        _, *rounds = [[_turn(child) for child in children] for _ in range(ROUNDS + 1)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    ratio = statistics.median(other / own for own, other in rounds)
    found = {"this": round(ours, 1), "other": round(theirs, 1), "ratio": round(ratio, 2)}
    report.table("CPU outside the model", {"µs for a review": found})


def _turn(child: subprocess.Popen) -> float:
    print(file=child.stdin, flush=True)
    return float(child.stdout.readline())


if __name__ == "__main__":
    typer.run(main)
