"""A bundle's model card, in Markdown, from its manifest."""

import re
from collections.abc import Iterable

from model_store.manifest import Manifest

PURPOSES = {
    "posts": "Gives a post's expected percentile in its community, from its title alone. It "
    "learnt what its data's voters liked, which is not what is true or good.",
    "reviews": "Gives the probability that each sentence of an English review is a spoiler. It "
    "misses some spoilers and hides some harmless sentences.",
    "books": "Gives the probability that readers rate an English book 3.5 or more, and its genre, "
    "from its opening. Much of what it knows is which kinds of book its data's readers liked.",
}


def model_card(manifest: Manifest) -> str:
    facts = {
        "architecture": manifest.architecture,
        "started from": manifest.base_model,
        "encoder, fetched on first use": manifest.encoder and manifest.encoder.name,
        "distilled from": ", ".join(manifest.teachers),
        "window": f"{manifest.window} tokens",
        "threshold": manifest.threshold,
        "reads sentences together": (manifest.context or manifest.sentence_tokens) and "yes",
        "gate's cutoff": manifest.gate and manifest.gate.cutoff,
        **{f"known {field}": _some(names) for field, names in manifest.known.items()},
    }
    parts = [
        f"# {manifest.kind} model {manifest.reference}",
        PURPOSES.get(manifest.kind),
        _table(["", ""], [fact for fact in facts.items() if fact[1]]),
        manifest.history and f"## How the weights were made\n\n{manifest.history.strip()}",
        "## Data",
        _table(
            ["source", "use", "rows", "credit", "terms"],
            [(each.file, each.use, each.rows, each.credit, each.terms) for each in manifest.data],
        ),
    ]
    for title, figures in manifest.metrics.items():
        rows = [(each.measure, each.slice, each.written(), each.count) for each in figures]
        header = ["measure", "on", "value (95% interval)", "count"]
        parts += f"## Figures: {_escaped(title)}", _table(header, rows)
    if manifest.command:
        parts += "## Made by", "    " + " ".join(manifest.command.splitlines())
    return "\n\n".join(filter(None, parts)) + "\n"


def _some(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 20 else f"{len(names)} of them"


def _table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---"] * len(header), *([_escaped(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escaped(value: object) -> str:
    return re.sub(r"[\\`*<>\[\]|]", r"\\\g<0>", " ".join(str(value).split()))
