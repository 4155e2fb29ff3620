"""What a compiled model says of itself, beside its weights. Plain data; nothing runs on it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from tallyformer.core.guarantee import DType, Guarantee

Construction = Literal["exact", "textbook", "printed"]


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
    """Something that affects an answer has been changed, so the guarantee is withdrawn."""
    estimate: int | None = None
    """Where no length is proved: one up to which rounding is not expected to change an answer."""

    @property
    def why_unproved(self) -> str:
        if self.edited:
            return "its weights or settings were changed after it was compiled"
        return f"the {self.construction} construction has no rounding-error bound; exact has"
