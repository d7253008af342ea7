"""A load test's figures as tables, and as the README's chart."""

from pathlib import Path

from load_tests.field import FEEDSCORE, PEERS
from streams.commands.output import write_table

TARGETS = {
    "posts_vs_best_peer": "at least 4",
    "posts_vs_plain_faust": "at least 12",
    "reviews_vs_best_peer": "at least 5",
    "long_reviews_vs_best_peer": "none",
    "posts_vs_peer_with_our_scorer": "at least 1.3",
    "two_processes_cost_vs_one": "about 1",
    "transport_cost_vs_bare_aiokafka": "at most 1.6",
    "p99_vs_echo_at_200": "at most 2",
    "p99_vs_echo_at_2000": "at most 2",
    "p99_vs_best_peer_at_200": "below 1",
    "p99_vs_best_peer_at_2000": "below 1",
    "p99_vs_best_peer_at_80_percent": "below 1",
    "p99_behind_reviews": "at most 3",
    "lookup_cost_vs_floor": "at most 2",
    "feed_page_cost_vs_floor": "at most 2",
}


def table(title: str, rows: dict[str, dict]) -> None:
    columns = list(dict.fromkeys(name for row in rows.values() for name in row))
    cells = [[name, *(_cell(row.get(each)) for each in columns)] for name, row in rows.items()]
    write_table(title, ["", *columns], cells)


def _cell(value: object) -> str:
    if isinstance(value, dict):
        return " / ".join(map(str, value.values()))
    return "" if value is None else str(value)


def show(found: dict) -> None:
    for kind in "posts", "reviews":
        table(f"Cost of {kind}", found[kind])
        table(f"CPU µs of {kind} by stage, and the floor's share", found[f"{kind}_floor"])
    if "long reviews" in found:
        table("Cost of long reviews", found["long reviews"])
    table("Capacity under a flow", {n: {"posts/s": each} for n, each in found["capacity"].items()})
    table("Latency of posts in ms: p50 / p99 / p99.9", found["latency"])
    table("HTTP", {name: {"µs": each} for name, each in found["http_microseconds"].items()})
    targets = {n: {"measured": value, "target": TARGETS[n]} for n, value in found["ratios"].items()}
    table(f"Ratios, on {found['text']} text, in {found['seconds']} s", targets)


def draw(found: dict, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"svg.fonttype": "none", "font.size": 10, "svg.hashsalt": "0"}):
        figure = Figure(figsize=(8.4, 2.2), layout="constrained")
        for axes, kind in zip(figure.subplots(1, 2), ("posts", "reviews"), strict=True):
            rates = {n: 1e6 / found[kind][n]["cpu_microseconds"] for n in (FEEDSCORE.name, *PEERS)}
            names = sorted(rates, key=rates.get)
            colours = ["#2563eb" if name == FEEDSCORE.name else "#94a3b8" for name in names]
            bars = axes.barh(names, [rates[name] for name in names], color=colours)
            axes.bar_label(
                bars, [f"{float(f'{rates[name]:.2g}'):,.0f}" for name in names], padding=4
            )
            axes.set(xticks=[], xlim=(0, 1.2 * max(rates.values())))
            axes.set_title(f"{kind.title()} for each CPU second", loc="left", fontsize=11)
            axes.tick_params(length=0)
            axes.spines[:].set_visible(False)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
