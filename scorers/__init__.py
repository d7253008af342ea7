"""Events in, scored events out.

>>> import scorers
>>> [result] = scorers.load("posts").score([{"id": 1, "community": "books", "title": "Hello"}])
>>> 0 < result["popularity"] < 1
True
"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from model_store.errors import FeedscoreError

if TYPE_CHECKING:
    from scorers.reviews import Cache
    from scorers.scorer import Scorer

__all__ = ["Device", "FeedscoreError", "Kind", "load"]


class Kind(StrEnum):
    POSTS = "posts"
    REVIEWS = "reviews"


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


def load(
    kind: str,
    model: str | Path = "default",
    *,
    device: str = Device.AUTO,
    threads: int | None = None,
    store: Path | None = None,
    cache: "Cache | None" = None,
) -> "Scorer[Any]":
    """Verify, load and warm a model: `name`, `name@version` or a bundle's folder."""
    # Imported here so that `feedscore --help` does not wait for ONNX Runtime.
    from model_store import bundle
    from scorers.model import Model
    from scorers.posts import PostScorer
    from scorers.reviews import ReviewScorer
    from scorers.sessions import open_session

    for name, value, choices in ("kind", kind, Kind), ("device", device, Device):
        if value not in list(choices):
            raise FeedscoreError(f"no {name} {value!r}: choose from {', '.join(choices)}")
    found = bundle.find(kind, str(model), store or bundle.USER_STORE)
    loaded = Model(found, open_session(found, Device(device), threads))
    return PostScorer(loaded) if kind == Kind.POSTS else ReviewScorer(loaded, cache)
