"""One bundle: a folder whose files match the hashes in its manifest."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import orjson
from pydantic import ValidationError

from model_store.card import model_card
from model_store.errors import BundleError
from model_store.manifest import FORMAT_VERSION, Figure, Manifest

MANIFEST = "manifest.json"
CARD = "README.md"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    encoder_folder: Path | None = None
    """Where to find `manifest.encoder`, in place of Hugging Face."""

    @classmethod
    def open(cls, folder: Path) -> "Bundle":
        """Read the manifest, and hold every file to its hash."""
        manifest = read_manifest(folder)
        for name in manifest.files:
            path = folder / name
            if path.is_symlink() and not path.resolve().is_relative_to(folder.resolve()):
                raise BundleError(f"{path} is a link that leaves the bundle's folder")
            try:
                with path.open("rb") as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
            except OSError as error:
                raise BundleError(f"cannot read {path}: {error.strerror}") from error
            if digest != manifest.sha256.get(name):
                raise BundleError(f"{path} does not match its hash in the manifest")
        return cls(folder, manifest)

    @classmethod
    def write(cls, folder: Path, manifest: Manifest, files: Mapping[str, bytes]) -> "Bundle":
        """Fill `folder` with `files`, a manifest that holds their hashes, and a model card."""
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        manifest = Manifest.model_validate(manifest.model_dump() | {"sha256": hashes})
        folder.mkdir(parents=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        return cls(folder, manifest).with_metrics(manifest.metrics)

    def with_metrics(self, metrics: dict[str, list[Figure]]) -> "Bundle":
        """Add figures to a bundle that is not yet in a store. Its version does not change."""
        manifest = self.manifest.model_copy(update={"metrics": metrics})
        (self.folder / MANIFEST).write_text(manifest.model_dump_json() + "\n", encoding="utf-8")
        (self.folder / CARD).write_text(model_card(manifest), encoding="utf-8")
        return Bundle(self.folder, manifest)


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        fields = orjson.loads(path.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise BundleError(
                f"{path} has format {fields['format_version']}, and this feedscore reads up to "
                f"{FORMAT_VERSION}: upgrade feedscore"
            )
        return Manifest.model_validate(fields)
    except OSError as error:
        raise BundleError(f"cannot read {path}: {error.strerror}") from error
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise BundleError(f"{path} is damaged: {field}: {first['msg']}") from error
    except (orjson.JSONDecodeError, KeyError, TypeError) as error:
        raise BundleError(f"{path} is not a bundle manifest: {error}") from error
