"""Pretrained weights that stay outside a bundle: from Hugging Face, or from a folder."""

import hashlib
from pathlib import Path

from model_store.errors import BundleError
from model_store.manifest import ENCODER, Encoder


def locate(name: str, folder: Path | None = None, revision: str | None = None) -> Path:
    """Without `folder`, it is downloaded once, into Hugging Face's cache."""
    if folder:
        return folder / ENCODER
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, ENCODER, revision=revision))
    except Exception as error:  # The hub's, its HTTP client's or the disk's.
        raise BundleError(
            f"cannot fetch the encoder {name} from Hugging Face ({type(error).__name__}): "
            f"set FEEDSCORE_ENCODER to a folder that holds its {ENCODER}"
        ) from error


def is_at_hand(encoder: Encoder | None) -> bool:
    """Return whether a model can open with no download."""
    from huggingface_hub import try_to_load_from_cache

    return not encoder or isinstance(
        try_to_load_from_cache(encoder.name, ENCODER, revision=encoder.revision), str
    )


def read(encoder: Encoder, folder: Path | None) -> bytes:
    path = locate(encoder.name, folder, encoder.revision)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise BundleError(f"cannot read {path}: {error.strerror}") from error
    if hashlib.sha256(content).hexdigest() != encoder.sha256:
        raise BundleError(f"{path} does not match the hash of {encoder.name} in the manifest")
    return content
