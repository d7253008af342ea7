"""The training loop that every network shares. It can be stopped, and goes on where it was."""

import copy
import io
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scorers.progress import tracked
from scorers.runtime.tokenizers.tokens import Ints

log = logging.getLogger("feedscore")

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
CHECKPOINT_SECONDS = 300
WARM_UP_SHARE = 0.06
MIN_STEPS = 50
"""Batches shrink until an epoch has this many, so that a small set is learnt too."""


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    learning_rate: float


def in_bf16(wanted: bool) -> torch.autocast:
    if DEVICE.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=wanted and native)


def fit(
    parts: nn.Module,
    epochs: Sequence[Sequence[Ints]],
    learning_rate: float,
    loss: Callable[[Ints], Tensor],
    dev_quality: Callable[[], float],
    checkpoint: Path | None = None,
) -> None:
    """Leave `parts` as they were after the epoch that did best on dev data."""
    if not (steps := sum(map(len, epochs))):
        return
    trained = [weight for weight in parts.to(DEVICE).parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(trained, learning_rate, fused=True)
    state: dict[str, Any] = {"epoch": 0, "batch": 0, "quality": -np.inf, "best": None}
    if checkpoint and checkpoint.exists():
        state = torch.load(checkpoint, "cpu", weights_only=True)
        parts.load_state_dict(state.pop("parts"))
        optimiser.load_state_dict(state.pop("optimiser"))
        torch.set_rng_state(state.pop("random"))
        log.info("resuming after %d epochs and %d batches", state["epoch"], state["batch"])

    def save() -> float:
        if checkpoint:
            now = {"parts": parts.state_dict(), "optimiser": optimiser.state_dict()}
            # Given a path, torch would report a full disk as a failed assertion.
            torch.save(state | now | {"random": torch.get_rng_state()}, buffer := io.BytesIO())
            Path(f"{checkpoint}.new").write_bytes(buffer.getbuffer())
            Path(f"{checkpoint}.new").replace(checkpoint)
        return time.monotonic()

    saved = time.monotonic()
    for epoch in range(state["epoch"], len(epochs)):
        parts.train()
        for batch in tracked(epochs[epoch][state["batch"] :], f"epoch {epoch + 1}/{len(epochs)}"):
            step = sum(map(len, epochs[:epoch])) + state["batch"]
            warm_then_decay = min((step + 1) / (WARM_UP_SHARE * steps), 1 - step / steps)
            optimiser.param_groups[0]["lr"] = learning_rate * warm_then_decay
            optimiser.zero_grad()
            loss(batch).backward()
            nn.utils.clip_grad_norm_(trained, 1.0)
            optimiser.step()
            state["batch"] += 1
            if time.monotonic() - saved > CHECKPOINT_SECONDS:
                saved = save()
                log.info("step %d of %d", step + 1, steps)
        parts.eval()
        quality = dev_quality()
        log.info("epoch %d: %.4f on dev data", epoch + 1, quality)
        if state["best"] is None or quality > state["quality"]:
            state |= {"quality": quality, "best": copy.deepcopy(parts.state_dict())}
        state |= {"epoch": epoch + 1, "batch": 0}
        saved = save()
    parts.load_state_dict(state["best"])
    parts.eval()
