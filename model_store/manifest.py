"""What `manifest.json` says about a bundle."""

import hashlib
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, StringConstraints

FORMAT_VERSION = 2

TOKENIZER = "tokenizer.json"
WEIGHTS = "weights.bin"
ENCODER = "model.safetensors"
PARAMETERS = "parameters.json"
"""Says where each torch parameter lies in the graphs, so that training can continue."""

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


class Gate(Frozen):
    """A tiny model that reads every sentence, and decides which windows the encoder reads."""

    file: Name
    cutoff: float
    """The encoder reads a window whose highest logit, less the log of its length, reaches this."""


class Encoder(Frozen):
    """Pretrained weights that the graphs read, and that the bundle does not hold."""

    name: str
    """On Hugging Face."""
    revision: str | None = None
    sha256: str


class Reference(Frozen):
    """One input, with what the portable graph made of it at export."""

    text: str
    tokens: list[int]
    metadata: dict[str, int | list[int]] = Field(validation_alias=AliasChoices("metadata", "sides"))
    """Format 1 calls it `sides`."""
    features: list[float]
    attention: list[float]


class Figure(Frozen):
    """A measure on some of the data, with its 95% interval."""

    measure: str
    slice: str
    value: float
    low: float
    high: float
    count: int

    def written(self) -> str:
        return f"{self.value:z.3f} ({self.low:z.3f} to {self.high:z.3f})"


class Dataset(Frozen):
    file: str
    use: Literal["training", "distillation", "evaluation"]
    rows: int
    credit: str = "not given"
    terms: str = "not given"


class Manifest(Frozen):
    format_version: int = FORMAT_VERSION
    kind: Name
    name: Name
    architecture: str
    base_model: str
    encoder: Encoder | None = None
    teachers: list[str] = []
    command: str = ""
    """What trained it."""
    history: str = ""
    """How the weights that it started from were made, in Markdown."""
    window: int
    """Most tokens in one model input, with the opening and the closing one."""
    sentence_tokens: int | None = None
    """If set, an input packs several sentences, each cut into pieces of at most this length."""
    wordpiece: bool = True
    known: dict[str, list[str]] = {}
    """Case-folded, by event field. The model knows the first as 1; 0 stands for all others."""
    calibration: Calibration = Calibration()
    outcome_calibration: Calibration | None = None
    """For the second logit of a model that has learnt which spoilers are outcomes."""
    threshold: float | None = None
    metrics: dict[str, list[Figure]] = {}
    data: list[Dataset] = []
    trained_on: list[int] = []
    """A sample of the hashes of its training texts."""
    context: Name | None = None
    """The graph that reads a review's or a book's sentences together."""
    gate: Gate | None = None
    graphs: dict[Target, Graph] = {}
    sha256: dict[Name, str] = {}
    references: list[Reference] = []

    @property
    def files(self) -> set[str]:
        graphs = [self.context, *(each.file for each in (self.gate, *self.graphs.values()) if each)]
        return {TOKENIZER, WEIGHTS, *filter(None, graphs), *self.sha256.keys() & {PARAMETERS}}

    @cached_property
    def version(self) -> str:
        """Return a digest of all that decides a score."""
        deciding = (
            sorted(self.sha256.items()),
            self.window,
            sorted(self.known.items()),
            self.calibration.slope,
            self.calibration.intercept,
            self.threshold,
            *([self.encoder.sha256] if self.encoder else []),
            *([self.sentence_tokens] if self.sentence_tokens else []),
            *(self.outcome_calibration.model_dump().values() if self.outcome_calibration else []),
            *([self.gate.cutoff] if self.gate else []),
        )
        return hashlib.sha256(repr(deciding).encode()).hexdigest()[:12]

    @property
    def reference(self) -> str:
        """Return the name by which commands and the store know it."""
        return f"{self.name}@{self.version}"
