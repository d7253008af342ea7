"""A folder of bundles, `<kind>/<name>/<version>/`, in front of the bundled ones.

A name's `history` file lists what was promoted to it, the current one last. Every change is one
rename, so a reader sees all of it or none.
"""

import fcntl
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
from model_store.manifest import NAME_PATTERN

BUNDLED = Path(__file__).parent / "bundles"
HISTORY = "history"


def check_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise BundleError(f"model name {name!r}: use up to 64 letters, digits, '.', '_' and '-'")


class ModelStore:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = Path(folder or platformdirs.user_data_path("feedscore") / "models")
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
        """Each as `name@version`. A bundled model stays beneath whatever is promoted over it."""
        if not re.fullmatch(NAME_PATTERN, name):
            return []
        paths = dict.fromkeys(shelf / kind / name / HISTORY for shelf in reversed(self._shelves))
        return [line for path in paths for line in _lines(path)]

    def names(self, kind: str) -> list[str]:
        found = {path.name for shelf in self._shelves for path in (shelf / kind).glob("*")}
        return sorted(name for name in found if self.history(kind, name))

    def versions(self, kind: str) -> list[Path]:
        found = {path for shelf in self._shelves for path in (shelf / kind).glob(f"*/*/{MANIFEST}")}
        return sorted(path.parent for path in found if not path.parent.name.startswith("."))

    def add(self, bundle: Bundle) -> Bundle:
        """Copy a bundle in, unless its version is here already. No name moves to it."""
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

    def _rewrite(self, scratch: Path, history: list[str]) -> None:
        (scratch / HISTORY).write_text("".join(f"{entry}\n" for entry in history))
        (scratch / HISTORY).replace(scratch.parent / HISTORY)

    @contextmanager
    def _changing(self, kind: str, name: str) -> Iterator[Path]:
        """A scratch folder inside the name's own, for one writer at a time."""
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
