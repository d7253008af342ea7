"""feedscore and its peers, side by side.

python -m load_tests [--data DIR] [--json FILE] [--chart FILE]
"""

import statistics
import time
from pathlib import Path
from typing import Annotated

import orjson
import redis
import typer

from load_tests import corpus, cpu_costs, floor, http_costs, latency, report
from load_tests.cpu_costs import Costs, ratio
from load_tests.field import ECHO, FEEDSCORE, NO_OP, PLAIN_FAUST, TWO_PROCESSES, Contender, peers
from scorers import Kind
from scorers.progress import tracked
from streams.local.services import Services, local_services
from streams.process import prepare_process
from streams.settings import Settings

CONTROL = " with our scorer"
BEHIND_REVIEWS = "feedscore, behind reviews"
POSTS_IN_A_TURN = 24_000
REVIEWS_IN_A_TURN = {"reviews": 150, "long reviews": 75}
FIXED_LOADS = {"200/s": (200, 10.0), "2,000/s": (2000, 4.0)}
BUSY, OWN_LIMIT, BUSY_SECONDS = "80% of the best peer", "80% of its own", 2.5


def cpu(services: Services, posts: list, reviews: dict, rounds: int) -> dict[str, dict[str, Costs]]:
    rivals = peers()
    controls = [
        each.given("PEER_CONTROL=1", name=each.name + CONTROL)
        for each in rivals
        if each.name != PLAIN_FAUST
    ]
    turns = dict.fromkeys([ECHO, NO_OP, TWO_PROCESSES, FEEDSCORE, *controls], POSTS_IN_A_TURN)
    turns |= {each: POSTS_IN_A_TURN // (6 if each.name == PLAIN_FAUST else 3) for each in rivals}
    found = {"posts": cpu_costs.measure(services, "posts", turns, posts, rounds)}
    redis.Redis.from_url(services.redis).flushall()
    for name, events in reviews.items():
        turns = dict.fromkeys([FEEDSCORE, *rivals], REVIEWS_IN_A_TURN[name])
        found[name] = cpu_costs.measure(services, "reviews", turns, events, rounds)
    return found


def capacities(services: Services, posts: list, costs: dict[str, Costs]) -> dict[str, float]:
    return {
        who.name: round(
            latency.capacity(services, who, posts, statistics.median(costs[who.name].per_second)),
            -2,
        )
        for who in (FEEDSCORE, *_hasty_peers())
    }


def _hasty_peers() -> list[Contender]:
    return [each.given("PEER_HASTY=1") for each in peers()]


def delays(
    services: Services, posts: list, reviews: list, limits: dict[str, float], rounds: int
) -> dict:
    rate = 0.8 * max(limits[each.name] for each in peers())
    busy = FIXED_LOADS | {BUSY: (rate, BUSY_SECONDS)}
    plans = [
        (ECHO, busy),
        (FEEDSCORE, busy | {OWN_LIMIT: (0.8 * limits[FEEDSCORE.name], BUSY_SECONDS)}),
        # A peer that cannot keep up would only be timed on its backlog.
        *((who, busy if limits[who.name] > rate else FIXED_LOADS) for who in _hasty_peers()),
        (
            FEEDSCORE.given(name=BEHIND_REVIEWS),
            {"200/s": FIXED_LOADS["200/s"]},
            ("reviews", reviews),
        ),
    ]
    found = {who.name: [] for who, *_ in plans}
    for who, *plan in tracked(plans * rounds, "latency"):
        found[who.name].append(latency.measure(services, who, posts, *plan))
        redis.Redis.from_url(services.redis).flushall()
    return {name: latency.medians(runs) for name, runs in found.items()}


def ratios(costs: dict[str, dict[str, Costs]], waits: dict, http: dict[str, float]) -> dict:
    posts, names = costs["posts"], [each.name for each in peers()]

    def best(kind: str, among: list[str]) -> float:
        return min(ratio(costs[kind][name], costs[kind][FEEDSCORE.name]) for name in among)

    def p99(name: str, load: str, other: str = FEEDSCORE.name) -> float:
        return waits[other][load]["p99"] / waits[name][load]["p99"]

    def over_floor(name: str) -> float:
        return http[name] / (http[f"redis_{name}"] + http["empty_round_trip"])

    found = {
        "posts_vs_best_peer": best("posts", names),
        "posts_vs_plain_faust": best("posts", [PLAIN_FAUST]),
        **{
            f"{name.replace(' ', '_')}_vs_best_peer": best(name, names)
            for name in REVIEWS_IN_A_TURN
            if name in costs
        },
        "posts_vs_peer_with_our_scorer": best("posts", [n for n in posts if n.endswith(CONTROL)]),
        "two_processes_cost_vs_one": ratio(posts[TWO_PROCESSES.name], posts[FEEDSCORE.name]),
        "transport_cost_vs_bare_aiokafka": ratio(posts[NO_OP.name], posts[ECHO.name]),
        "p99_vs_echo_at_200": p99(ECHO.name, "200/s"),
        "p99_vs_echo_at_2000": p99(ECHO.name, "2,000/s"),
        "p99_vs_best_peer_at_200": max(p99(name, "200/s") for name in names),
        "p99_vs_best_peer_at_2000": max(p99(name, "2,000/s") for name in names),
        "p99_vs_best_peer_at_80_percent": max(p99(n, BUSY) for n in names if BUSY in waits[n]),
        "p99_behind_reviews": p99(FEEDSCORE.name, "200/s", BEHIND_REVIEWS),
        "lookup_cost_vs_floor": over_floor("lookup"),
        "feed_page_cost_vs_floor": over_floor("feed_page"),
    }
    return {name: round(value, 2) for name, value in found.items()}


def summarise(costs: dict[str, Costs], kind: str) -> dict:
    ours = costs[FEEDSCORE.name]
    return {
        name: {
            "cpu_microseconds": round(statistics.median(its.cpu_microseconds), 1),
            "least": round(min(its.cpu_microseconds), 1),
            "most": round(max(its.cpu_microseconds), 1),
            "per_second": round(statistics.median(its.per_second)),
            "agreement": cpu_costs.agreement(kind, ours, its, name) if its.scores else None,
        }
        for name, its in costs.items()
    }


def main(
    data: Annotated[Path | None, typer.Option(exists=True, help="See docs/performance.md.")] = None,
    json: Annotated[Path | None, typer.Option(help="Write the figures here too.")] = None,
    chart: Annotated[Path | None, typer.Option(help="Draw the costs here, as SVG.")] = None,
    rounds: Annotated[int, typer.Option(min=1, max=12, help="Of CPU cost.")] = 5,
    latency_rounds: Annotated[int, typer.Option(min=1)] = 3,
) -> None:
    peers()
    prepare_process()
    started = time.monotonic()
    posts = [p for p in corpus.posts(data, (rounds + 2) * POSTS_IN_A_TURN) if p["title"].strip()]
    reviews = list({each["text"]: each for each in corpus.reviews(data, 9000)}.values())
    sets = {"reviews": reviews} | ({"long reviews": corpus.long_reviews(data)} if data else {})
    with local_services(Settings().topics, java_options=latency.ROOMY_BROKER) as services:
        costs = cpu(services, posts, sets, rounds)
        found = {name: summarise(its, name.split()[-1]) for name, its in costs.items()}
        kafka = {"floor": ECHO.name, "ours": NO_OP.name}
        kafka = {who: found["posts"][name]["cpu_microseconds"] for who, name in kafka.items()}
        for kind, events in (Kind.POSTS, posts[:60_000]), (Kind.REVIEWS, reviews[:500]):
            found[f"{kind}_floor"] = floor.measure(services.redis, kind, events, kafka)
        found["capacity"] = capacities(services, posts, costs["posts"])
        found["latency"] = delays(services, posts, reviews, found["capacity"], latency_rounds)
        found["http_microseconds"] = http_costs.measure(services, posts)
    found["ratios"] = ratios(costs, found["latency"], found["http_microseconds"])
    found["text"] = "real" if data else "recombined samples; see --data"
    found["seconds"] = round(time.monotonic() - started)
    report.show(found)
    if json:
        json.write_bytes(orjson.dumps(found, option=orjson.OPT_INDENT_2))
    if chart:
        report.draw(found, chart)


if __name__ == "__main__":
    typer.run(main)
