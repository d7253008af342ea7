"""`feedscore models`: look after the bundles in the model store."""

import contextlib
import logging
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from model_store.bundle import Bundle, read_manifest
from model_store.card import model_card
from model_store.errors import BundleError
from model_store.manifest import Manifest
from model_store.store import ModelStore
from scorers import Kind
from streams.commands.options import MODEL, RUNNING, AsJson, with_settings
from streams.commands.output import write, write_checks, write_json, write_table
from streams.settings import Settings

log = logging.getLogger("feedscore")
app = Typer(help="List, show, verify, import, promote and roll back models.", no_args_is_help=True)

Model = Annotated[str, Argument(help=MODEL)]
Name = Annotated[str, Option(help="The name that workers are set to serve.")]


@app.command("list", epilog="Example: feedscore models list")
@with_settings("models")
def list_(settings: Settings, json: AsJson = False) -> None:
    """Every version, and the names that stand for it now."""
    store, rows = settings.model_store, []
    for kind in Kind:
        current = {name: store.history(kind, name)[-1] for name in store.names(kind)}
        for folder in store.versions(kind):
            model = f"{folder.parent.name}@{folder.name}"
            try:
                architecture = read_manifest(folder).architecture
            except BundleError:
                architecture = "unreadable"
            names = [name for name, entry in current.items() if entry == model]
            megabytes = round(sum(file.stat().st_size for file in folder.iterdir()) / 1e6, 1)
            about = {"architecture": architecture, "megabytes": megabytes}
            rows.append({"kind": kind.value, "model": model, **about, "current_for": names})
    if json:
        write_json(rows)
    else:
        cells = [(row | {"current_for": ", ".join(row["current_for"])}).values() for row in rows]  # type: ignore[arg-type]
        write_table("Models", ["kind", "model", "architecture", "MB", "current for"], cells)


@app.command(epilog="Example: feedscore models show reviews default")
@with_settings("models")
def show(settings: Settings, kind: Kind, model: Model = "default", json: AsJson = False) -> None:
    """Print a model's card, or with --json its manifest."""
    manifest = settings.model_store.find(kind, model).manifest
    if json:
        write_json(
            manifest.model_dump(exclude={"references", "trained_on"})
            | {"version": manifest.version}
        )
    else:
        write(model_card(manifest).encode())


@app.command(epilog="Example: feedscore models verify posts mine")
@with_settings(*RUNNING)
def verify(
    settings: Settings,
    kind: Annotated[Kind | None, Argument(help="Leave out for every model.")] = None,
    model: Annotated[str | None, Argument(help=MODEL)] = None,
) -> None:
    """Check each file's hash, and that this device reproduces the reference outputs."""

    def check(kind: Kind, name: str) -> str:
        return f"gives its references on {settings.scorer(kind, name).device}"

    def names(kind: Kind) -> Iterable[str]:
        stored = (f"{path.parent.name}@{path.name}" for path in settings.model_store.versions(kind))
        return [model] if model else dict.fromkeys(stored)

    write_checks(
        (f"{each} {name}", partial(check, each, name))
        for each in ([kind] if kind else Kind)
        for name in names(each)
    )


@app.command("import", epilog="Example: feedscore models import downloads/mine")
@with_settings(*RUNNING)
def import_(settings: Settings, folder: Annotated[Path, Argument(help="A bundle.")]) -> None:
    """Verify a bundle and copy it into the store. Nothing that is served changes."""
    store, bundle = settings.model_store, Bundle.open(folder)
    manifest = bundle.manifest
    settings.scorer(manifest.kind, str(folder.resolve()))  # type: ignore[arg-type]
    is_new_name = not store.history(manifest.kind, manifest.name)
    store.publish(bundle) if is_new_name else store.add(bundle)
    write(f"{manifest.reference}\n".encode())


@app.command(epilog="Example: feedscore models promote posts candidate")
@with_settings(*RUNNING)
def promote(
    settings: Settings,
    kind: Kind,
    model: Model,
    name: Name = "default",
    force: Annotated[bool, Option("--force", help="Even if it looks like a mistake.")] = False,
) -> None:
    """Verify a model, and make a name stand for it. Running workers then switch to it."""
    bundle = settings.model_store.find(kind, model)
    settings.scorer(kind, str(bundle.folder.resolve()))
    if not force and (doubt := _doubt(settings.model_store, bundle.manifest, name)):
        raise BundleError(f"{bundle.manifest.reference} {doubt}; to promote it anyway, add --force")
    _report(name, settings.model_store.promote(bundle, name))


def _doubt(store: ModelStore, candidate: Manifest, name: str) -> str | None:
    """A gate has judged the candidate on real traffic, so it settles the matter either way."""
    if (passed := store.last_gate(candidate)) is not None:
        return None if passed else "failed its last gate"
    with contextlib.suppress(BundleError):
        live = read_manifest(store.locate(candidate.kind, name)).known.get("community", [])
        if forgotten := sorted(set(live) - set(candidate.known.get("community", []))):
            more = ", ..." * (len(forgotten) > 5)
            return f"forgets communities that {name} knows ({', '.join(forgotten[:5])}{more})"
    return None


@app.command(epilog="Example: feedscore models rollback posts")
@with_settings("models")
def rollback(settings: Settings, kind: Kind, name: Name = "default") -> None:
    """Undo a name's last promotion."""
    _report(name, settings.model_store.roll_back(kind, name))


def _report(name: str, bundle: Bundle) -> None:
    manifest = bundle.manifest
    log.info("%s model %s is now %s", manifest.kind, name, manifest.reference)
