"""What a compiled model says of itself, beside its weights. Plain data; nothing runs on it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

DType = Literal["float32", "bfloat16", "float64"]
Construction = Literal["exact", "textbook", "printed"]

SIGNIFICANT_BITS: dict[DType, int] = {"float32": 24, "bfloat16": 8, "float64": 53}


@dataclass(frozen=True)
class Direction:
    """Where a definition can be read, and the circuit that computes it.

    ``layer`` counts the blocks before the residual stream in question, so 0 is the embedding.
    There, coordinate ``dimension`` holds 1 or 0 (``bit``), +1 or −1 (``sign``), or a count divided
    by the number of places so far, BOS included (``mean``).
    """

    layer: int
    dimension: int
    encoding: Literal["bit", "sign", "mean"]
    heads: tuple[tuple[int, int], ...] = ()
    """(block, head), both from 0."""
    neurons: tuple[tuple[int, int], ...] = ()
    """(block, hidden unit), both from 0."""
    reads: tuple[str, ...] = ()
    """The other definitions that these read: their directions, or unless faithful their parts."""


@dataclass(frozen=True)
class Label:
    """What a dimension is for, from this layer until its next label. The text is for people."""

    layer: int
    dimension: int
    text: str


@dataclass(frozen=True)
class Lengths:
    """Symbols up to which a model is proved right in one dtype. None: no length is proved."""

    sum_first: int | None = None
    """For attention kernels that add the values, then divide."""
    any_order: int | None = None
    """For any kernel, also those that round the weights 1/(i+1) first."""


@dataclass(frozen=True)
class Guarantee:
    runtime: int | None = None
    """In Tallyformer's own runtime."""
    float32: Lengths = Lengths()
    bfloat16: Lengths = Lengths()
    float64: Lengths = Lengths()

    def lengths(self, dtype: DType) -> Lengths:
        return {"float32": self.float32, "bfloat16": self.bfloat16, "float64": self.float64}[dtype]


@dataclass(frozen=True)
class Notes:
    construction: Construction
    dtype: DType
    source: str
    modal_depth: int
    directions: dict[str, Direction]
    labels: tuple[Label, ...]
    guarantee: Guarantee
    faithful: bool = False
    edited: bool = False
    """The weights are no longer those that were compiled, so the guarantee is withdrawn."""

    @property
    def why_unproved(self) -> str:
        if self.edited:
            return "its weights were changed after it was compiled"
        return f"the {self.construction} construction has no rounding-error bound; exact has"
