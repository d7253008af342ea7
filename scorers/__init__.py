"""Events in, scored events out.

>>> import scorers
>>> [result] = scorers.load("posts").score([{"id": 1, "community": "books", "title": "Hello"}])
>>> 0 < result["popularity"] < 1
True
"""

from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from model_store.errors import FeedscoreError

if TYPE_CHECKING:
    from scorers.caching import Cache
    from scorers.scorer import Scorer

__all__ = ["Device", "FeedscoreError", "Kind", "MaskStyle", "load"]


class Kind(StrEnum):
    POSTS = "posts"
    REVIEWS = "reviews"
    BOOKS = "books"


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"
    TENSORRT = "tensorrt"


class MaskStyle(StrEnum):
    PLACEHOLDER = "placeholder"
    REDDIT = "reddit"
    DISCORD = "discord"
    GOODREADS = "goodreads"
    BBCODE = "bbcode"
    HTML = "html"


def load(
    kind: str,
    model: str | Path = "default",
    *,
    device: str = Device.AUTO,
    threads: int | None = None,
    store: Path | None = None,
    fields: Mapping[str, str] | None = None,
    threshold: float | None = None,
    mask_style: str = MaskStyle.PLACEHOLDER,
    hide_out_of_scope: bool = True,
    encoder: str | Path | None = None,
    cache: "Cache | None" = None,
    lazily: bool = False,
) -> "Scorer[Any]":
    """Verify, load and warm a model: `name`, `name@version` or a bundle's folder.

    `lazily` leaves a model whose encoder must be fetched until `scorer.model.open()`.
    """
    # Imported here so that `feedscore --help` does not wait for ONNX Runtime.
    from model_store.store import ModelStore
    from scorers.books import BookScorer
    from scorers.masking import Policy
    from scorers.model import Model
    from scorers.posts import PostScorer
    from scorers.reviews import ReviewScorer

    for value, choices in (kind, Kind), (device, Device), (mask_style, MaskStyle):
        if value not in list(choices):
            raise FeedscoreError(f"{value!r} is not one of {', '.join(choices)}")
    found = ModelStore(store).find(kind, str(model))
    found = replace(found, encoder_folder=Path(encoder) if encoder else None)
    loaded = Model(found, Device(device), threads)
    if not (lazily and found.manifest.encoder and not encoder):
        loaded.open()
    if kind == Kind.BOOKS:
        return BookScorer(loaded, fields or {}, cache)
    if kind == Kind.POSTS:
        return PostScorer(loaded, fields or {})
    threshold = found.manifest.threshold if threshold is None else threshold
    if threshold is None or not 0 <= threshold <= 1:
        raise FeedscoreError(f"the threshold is {threshold}: give one from 0 to 1")
    policy = Policy(threshold, MaskStyle(mask_style), hide_out_of_scope)
    return ReviewScorer(loaded, fields or {}, policy, cache)
