"""Events in, scored events out.

>>> import scorers
>>> [result] = scorers.load("posts").score([{"id": 1, "community": "books", "title": "Hello"}])
>>> 0 < result["popularity"] < 1
True
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from model_store.errors import FeedscoreError
from scorers.options import Device, Kind, MaskStyle

if TYPE_CHECKING:
    from scorers.scorer import LiveState, Scorer

__all__ = ["Device", "FeedscoreError", "Kind", "MaskStyle", "load"]


def load(
    kind: str,
    model: str | Path = "default",
    *,
    device: str = Device.AUTO,
    threads: int | None = None,
    store: str | Path | None = None,
    fields: Mapping[str, str] | None = None,
    threshold: float | None = None,
    mask_style: str = MaskStyle.PLACEHOLDER,
    hide_out_of_scope: bool = True,
    encoder: str | Path | None = None,
    live: "LiveState | None" = None,
    lazily: bool = False,
) -> "Scorer[Any]":
    """Verify, load and warm a model: `name`, `name@version` or a bundle's folder.

    `lazily` leaves a model whose encoder must be fetched until `scorer.model.open()`.
    """
    # Imported here so that `feedscore --help` does not wait for ONNX Runtime.
    from model_store.store import ModelStore
    from scorers.kinds import KINDS
    from scorers.runtime.model import Model
    from scorers.scorer import LiveState, ScorerOptions

    for value, choices in (kind, Kind), (device, Device), (mask_style, MaskStyle):
        if value not in list(choices):
            raise FeedscoreError(f"{value!r} is not one of {', '.join(choices)}")
    found = ModelStore(store).find(kind, str(model))
    found = replace(found, encoder_folder=Path(encoder) if encoder else None)
    loaded = Model(found, Device(device), threads)
    if not (lazily and found.manifest.encoder and not encoder):
        loaded.open()
    options = ScorerOptions(
        fields or {}, live or LiveState(), threshold, MaskStyle(mask_style), hide_out_of_scope
    )
    return KINDS[Kind(kind)].scorer(loaded, options)
