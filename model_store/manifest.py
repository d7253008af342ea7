"""What `manifest.json` says about a bundle."""

import hashlib
from functools import cached_property
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints

FORMAT_VERSION = 1

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
"""One path component, so that nothing in a manifest can point outside its folder."""

Target = Literal["portable", "cpu", "cuda"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Calibration(Frozen):
    """A served score is `sigmoid(slope * logit + intercept)`."""

    slope: float = 1.0
    intercept: float = 0.0


class Graph(Frozen):
    file: Name
    tolerance: float
    """How far its outputs may lie from the references."""


class Reference(Frozen):
    """One input, with what the portable graph made of it at export."""

    text: str
    tokens: list[int]
    community: int
    logit: float
    attention: list[float]


class Dataset(Frozen):
    file: str
    use: Literal["training", "evaluation"]
    rows: int
    credit: str = "not given"
    terms: str = "not given"


class Manifest(Frozen):
    format_version: int = FORMAT_VERSION
    kind: Name
    name: Name
    architecture: str
    base_model: str
    window: int
    """Most tokens in one model input, with [CLS] and [SEP]."""
    communities: list[str] = []
    """Case-folded. The model knows the first as 1; 0 is its fallback for the rest."""
    calibration: Calibration = Calibration()
    threshold: float | None = None
    metrics: dict[str, dict[str, float]] = {}
    data: list[Dataset] = []
    graphs: dict[Target, Graph] = {}
    sha256: dict[Name, str] = {}
    references: list[Reference] = []

    @cached_property
    def version(self) -> str:
        """A digest of all that decides a score."""
        deciding = (
            sorted(self.sha256.items()),
            self.window,
            self.communities,
            self.calibration.slope,
            self.calibration.intercept,
            self.threshold,
        )
        return hashlib.sha256(repr(deciding).encode()).hexdigest()[:12]
