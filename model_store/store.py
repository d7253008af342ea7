"""A folder of bundles, `<kind>/<name>/<version>/`, in front of the bundled ones.

A name's `history` file lists what was promoted to it, the current one last. Every change is one
rename, so a reader sees all of it or none.
"""

import fcntl
import hashlib
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from model_store.bundle import CARD, MANIFEST, Bundle
from model_store.card import model_card
from model_store.errors import BundleError
from model_store.manifest import NAME_PATTERN, Manifest
from model_store.remote import Remote

BUNDLED = Path(__file__).parent / "bundles"
HISTORY, GATES = "history", "gates"


def check_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise BundleError(f"model name {name!r}: use up to 64 letters, digits, '.', '_' and '-'")


class ModelStore:
    def __init__(self, location: str | Path | None = None) -> None:
        """`location` is a folder, or an object store's URL."""
        self.folder = Path(location or platformdirs.user_data_path("feedscore") / "models")
        self.location, self._remote = str(self.folder), None
        if "://" in (url := str(location)):
            name = hashlib.sha256(url.encode()).hexdigest()[:16]
            self.folder = platformdirs.user_cache_path("feedscore") / "stores" / name
            self._remote = Remote(url, self.folder)
            self._remote.check()
            self.location = self._remote.shown
        self._shelves = [self.folder, BUNDLED]

    def find(self, kind: str, model: str) -> Bundle:
        """Open `name`, `name@version` or a bundle's folder."""
        bundle = Bundle.open(self.locate(kind, model))
        if bundle.manifest.kind != kind:
            raise BundleError(f"model {model!r} scores {bundle.manifest.kind}, not {kind}")
        return bundle

    def locate(self, kind: str, model: str) -> Path:
        history = self.history(kind, model)
        name, _, version = (history[-1] if history else model).partition("@")
        if self._remote and all(re.fullmatch(NAME_PATTERN, each) for each in (name, version)):
            self._remote.pull_folder(self.folder / kind / name / version)
        for shelf in self._shelves:
            if version and (shelf / kind / name / version).is_dir():
                return shelf / kind / name / version
        if history:
            raise BundleError(f"{kind} model {model!r} stands for {history[-1]}, which is gone")
        if Path(model).is_dir():
            return Path(model)
        raise BundleError(
            f"no {kind} model {model!r}: choose from {self.names(kind)}, or give a bundle's folder"
        )

    def history(self, kind: str, name: str) -> list[str]:
        """Return each `name@version`. A bundled model stays beneath those promoted over it."""
        if not re.fullmatch(NAME_PATTERN, name):
            return []
        if self._remote:
            self._remote.pull_file(self.folder / kind / name / HISTORY)
        paths = dict.fromkeys(shelf / kind / name / HISTORY for shelf in reversed(self._shelves))
        return [line for path in paths for line in _lines(path)]

    def names(self, kind: str) -> list[str]:
        found = {path.name for shelf in self._shelves for path in (shelf / kind).glob("*")}
        found |= set(self._remote.children(self.folder / kind) if self._remote else ())
        return sorted(name for name in found if self.history(kind, name))

    def versions(self, kind: str) -> list[Path]:
        if remote := self._remote:
            for name in remote.children(self.folder / kind):
                for version in set(remote.children(self.folder / kind / name)) - {HISTORY, GATES}:
                    remote.pull_folder(self.folder / kind / name / version)
        found = {path for shelf in self._shelves for path in (shelf / kind).glob(f"*/*/{MANIFEST}")}
        return sorted(path.parent for path in found if not path.parent.name.startswith("."))

    def add(self, bundle: Bundle) -> Bundle:
        """Copy a bundle in, unless its version is here already. No name moves to it."""
        added = self._add_to_folder(bundle)
        if self._remote and MANIFEST not in self._remote.children(added.folder):
            self._remote.push(*added.folder.iterdir())
        return added

    def _add_to_folder(self, bundle: Bundle) -> Bundle:
        manifest = bundle.manifest
        folder = self.folder / manifest.kind / manifest.name / manifest.version
        with suppress(BundleError):
            return Bundle.open(folder)
        with self._changing(manifest.kind, manifest.name) as scratch:
            staged = scratch / "bundle"
            staged.mkdir()
            for name in MANIFEST, *manifest.files:
                shutil.copyfile(bundle.folder / name, staged / name)
            (staged / CARD).write_text(model_card(manifest), encoding="utf-8")
            Bundle.open(staged)
            if folder.exists():
                folder.rename(scratch / "damaged")
            staged.rename(folder)
        return Bundle(folder, manifest)

    def publish(self, bundle: Bundle) -> Bundle:
        """Add a bundle, and make it the current one under its own name."""
        return self.promote(bundle, bundle.manifest.name)

    def promote(self, bundle: Bundle, name: str) -> Bundle:
        added = self.add(bundle)
        kind, entry = added.manifest.kind, added.manifest.reference
        with self._changing(kind, name) as scratch:
            if self.history(kind, name)[-1:] != [entry]:
                self._rewrite(scratch, [*_lines(scratch.parent / HISTORY), entry])
        return added

    def roll_back(self, kind: str, name: str) -> Bundle:
        """Undo the last promotion."""
        with self._changing(kind, name) as scratch:
            history, own = self.history(kind, name), _lines(scratch.parent / HISTORY)
            if len(history) < 2 or not own:
                raise BundleError(f"{kind} model {name!r} has no earlier version")
            earlier = self.find(kind, history[-2])
            self._rewrite(scratch, own[:-1])
        return earlier

    def last_gate(self, manifest: Manifest) -> bool | None:
        """Return whether a model passed the last gate that `replay` put it through, if any."""
        results = (line.split(":") for line in self._gates(manifest))
        return {version: result == "passed" for version, result in results}.get(manifest.version)

    def record_gate(self, manifest: Manifest, passed: bool) -> None:
        with self._changing(manifest.kind, manifest.name) as scratch:
            line = f"{manifest.version}:{'passed' if passed else 'failed'}"
            self._rewrite(scratch, [*self._gates(manifest), line], GATES)

    def _gates(self, manifest: Manifest) -> list[str]:
        path = self.folder / manifest.kind / manifest.name / GATES
        if self._remote:
            self._remote.pull_file(path)
        return _lines(path)

    def _rewrite(self, scratch: Path, lines: list[str], name: str = HISTORY) -> None:
        (scratch / name).write_text("".join(f"{line}\n" for line in lines))
        (scratch / name).replace(scratch.parent / name)
        if self._remote:
            self._remote.push(scratch.parent / name)

    @contextmanager
    def _changing(self, kind: str, name: str) -> Iterator[Path]:
        """Yield a scratch folder inside the name's own, to one writer at a time."""
        check_name(name)
        folder = self.folder / kind / name
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with (
                (self.folder / ".lock").open("w") as lock,
                tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch,
            ):
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield Path(scratch)
        except OSError as error:
            raise BundleError(f"cannot write to {self.folder}: {error.strerror}") from error


def _lines(path: Path) -> list[str]:
    return path.read_text().split() if path.is_file() else []
