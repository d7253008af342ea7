"""Find, verify and publish bundles. A store holds `<kind>/<name>/<version>/`."""

import hashlib
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import orjson
import platformdirs
from pydantic import ValidationError

from model_store.errors import BundleError
from model_store.manifest import FORMAT_VERSION, NAME_PATTERN, Manifest

BUNDLED_STORE = Path(__file__).parent / "bundles"
USER_STORE = platformdirs.user_data_path("feedscore") / "models"

MANIFEST = "manifest.json"
TOKENIZER = "tokenizer.json"
WEIGHTS = "weights.bin"
CURRENT = "current"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Bundle":
        """Read the manifest, and hold every file to its hash."""
        try:
            manifest = _read_manifest(folder / MANIFEST)
            for name in {TOKENIZER, WEIGHTS, *(graph.file for graph in manifest.graphs.values())}:
                with (folder / name).open("rb") as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
                if digest != manifest.sha256.get(name):
                    raise BundleError(f"{folder / name} does not match its hash in the manifest")
        except OSError as error:
            raise BundleError(f"cannot read {error.filename}: {error.strerror}") from error
        return cls(folder, manifest)


def _read_manifest(path: Path) -> Manifest:
    try:
        fields = orjson.loads(path.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise BundleError(
                f"{path} has format {fields['format_version']}, and this feedscore reads up to "
                f"{FORMAT_VERSION}: upgrade feedscore"
            )
        return Manifest.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise BundleError(f"{path} is damaged: {field}: {first['msg']}") from error
    except (orjson.JSONDecodeError, KeyError, TypeError) as error:
        raise BundleError(f"{path} is not a bundle manifest: {error}") from error


def find(kind: str, model: str, store: Path = USER_STORE) -> Bundle:
    """Open `name`, `name@version` or a bundle's folder. `store` goes before the bundled models."""
    bundle = Bundle.open(_locate(kind, model, [store / kind, BUNDLED_STORE / kind]))
    if bundle.manifest.kind != kind:
        raise BundleError(f"model {model!r} scores {bundle.manifest.kind}, not {kind}")
    return bundle


def _locate(kind: str, model: str, shelves: list[Path]) -> Path:
    name, _, version = model.partition("@")
    for shelf in shelves:
        if version and (shelf / name / version).is_dir():
            return shelf / name / version
        if not version and (shelf / name / CURRENT).is_file():
            return shelf / name / (shelf / name / CURRENT).read_text().strip()
    if Path(model).is_dir():
        return Path(model)
    known = sorted({path.parent.name for shelf in shelves for path in shelf.glob(f"*/{CURRENT}")})
    raise BundleError(f"no {kind} model {model!r}: choose from {known}, or give a bundle's folder")


def check_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise BundleError(f"model name {name!r}: use up to 64 letters, digits, '.', '_' and '-'")


def write(folder: Path, manifest: Manifest, files: Mapping[str, bytes]) -> Bundle:
    """Fill `folder` with `files` and a manifest that holds their hashes."""
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    manifest = Manifest.model_validate(manifest.model_dump() | {"sha256": hashes})
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")
    return Bundle(folder, manifest)


def publish(store: Path, manifest: Manifest, files: Mapping[str, bytes]) -> Bundle:
    """Add a version and make it its name's current one. Readers see all of it or none."""
    versions = store / manifest.kind / manifest.name
    versions.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=versions, prefix=".") as scratch:
        staged = write(Path(scratch, "bundle"), manifest, files)
        folder = versions / staged.manifest.version
        if not folder.exists():
            staged.folder.rename(folder)
        pointer = Path(scratch, CURRENT)
        pointer.write_text(f"{folder.name}\n")
        pointer.replace(versions / CURRENT)
    return Bundle.open(folder)
