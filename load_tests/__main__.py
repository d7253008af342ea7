"""feedscore and its yardsticks, side by side.

python -m load_tests [--data DIR] [--json FILE]
"""

import statistics
from pathlib import Path
from typing import Annotated

import orjson
import typer
from rich.console import Console
from rich.table import Table

from load_tests import corpus, cpu_costs, http_costs
from streams.local.services import local_services
from streams.settings import Settings

TARGETS = {
    "transport_cost_vs_bare_aiokafka": "at most 1.6",
    "posts_vs_plain_faust": "at least 5",
    "lookup_cost_vs_floor": "at most 2",
    "feed_page_cost_vs_floor": "at most 2",
}


def summarise(runs: dict[str, list[cpu_costs.Run]], http: dict[str, float]) -> dict:
    cpu = {name: [round(run.cpu_microseconds, 2) for run in some] for name, some in runs.items()}

    def by_round(one: str, other: str) -> float:
        return statistics.median(a / b for a, b in zip(cpu[one], cpu[other], strict=True))

    def over_floor(name: str) -> float:
        return http[name] / (http[f"redis_{name}"] + http["empty_round_trip"])

    ratios = {
        "transport_cost_vs_bare_aiokafka": by_round("feedscore_no_op", "bare_aiokafka"),
        "posts_vs_plain_faust": by_round("plain_faust_posts", "feedscore_posts"),
        "lookup_cost_vs_floor": over_floor("lookup"),
        "feed_page_cost_vs_floor": over_floor("feed_page"),
    }
    return {
        "cpu_microseconds_per_event": cpu,
        "events_per_second": {name: [round(r.per_second) for r in runs[name]] for name in runs},
        "http_microseconds": http,
        "ratios": {name: round(ratio, 2) for name, ratio in ratios.items()},
    }


def show(summary: dict) -> None:
    costs = Table("worker", "CPU µs an event", "range", "events a second", box=None)
    for name, cpu in summary["cpu_microseconds_per_event"].items():
        rate = statistics.median(summary["events_per_second"][name])
        spread = f"{min(cpu):.1f} to {max(cpu):.1f}"
        costs.add_row(name, f"{statistics.median(cpu):.1f}", spread, f"{rate:,.0f}")
    calls = Table("call", "median µs", box=None)
    for name, microseconds in summary["http_microseconds"].items():
        calls.add_row(name, str(microseconds))
    ratios = Table("ratio", "measured", "target", box=None)
    for name, ratio in summary["ratios"].items():
        ratios.add_row(name, str(ratio), TARGETS[name])
    Console().print(costs, "", calls, "", ratios, f"\nText: {summary['text']}")


def main(
    data: Annotated[Path | None, typer.Option(exists=True, help="See docs/performance.md.")] = None,
    json: Annotated[Path | None, typer.Option(help="Write the figures here too.")] = None,
    posts: Annotated[int, typer.Option(min=1000)] = 200_000,
    reviews: Annotated[int, typer.Option(min=20)] = 1000,
    rounds: Annotated[int, typer.Option(min=1)] = 3,
) -> None:
    events = {
        "posts": [post for post in corpus.posts(data, posts) if post["title"].strip()],
        "reviews": list({each["text"]: each for each in corpus.reviews(data, reviews)}.values()),
    }
    with local_services(Settings().topics) as services:
        runs = cpu_costs.measure(services, events, rounds)
        http = http_costs.measure(services, events["posts"])
    summary = summarise(runs, http) | {"text": "real" if data else "recombined samples; see --data"}
    show(summary)
    if json:
        json.write_bytes(orjson.dumps(summary, option=orjson.OPT_INDENT_2))


if __name__ == "__main__":
    typer.run(main)
