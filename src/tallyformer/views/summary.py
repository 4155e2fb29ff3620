"""What `compile` and `info` say of a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, astuple
from typing import Any

from tallyformer.core.guarantee import SIGNIFICANT_BITS
from tallyformer.model import Model
from tallyformer.transformer.weights import NextSymbol

_ENCODINGS = {"bit": "1 or 0", "sign": "+1 or -1", "mean": "count / places"}


def facts(model: Model) -> dict[str, Any]:
    notes = model.notes
    return {
        "construction": notes and notes.construction,
        "dtype": notes.dtype if notes else model.acceptor.transformer.embedding.dtype.name,
        "language_model": isinstance(model.acceptor.rule, NextSymbol),
        "faithful": bool(notes and notes.faithful),
        "edited": bool(notes and notes.edited),
        "layers": model.layers,
        "width": model.width,
        "parameters": model.parameters,
        "modal_depth": notes and notes.modal_depth,
        "alphabet": list(model.alphabet.symbols),
        "definitions": {name: asdict(place) for name, place in model.directions.items()},
        "guarantee": asdict(model.guarantee),
    }


def headline(model: Model) -> str:
    known = facts(model)
    kind = "language model" if known["language_model"] else "recogniser"
    kind = f"{'faithful ' * known['faithful']}{known['construction'] or 'imported'} {kind}"
    sizes = f"layers {model.layers}, width {model.width}, parameters {model.parameters:,}"
    depth = f", modal depth {known['modal_depth']}" if model.notes else ""
    return f"{kind} in {known['dtype']}: {sizes}{depth}"


def guarantee_line(model: Model) -> str:
    if model.guarantee.runtime is not None:
        return f"proved right to {model.guarantee.runtime:,} symbols in Tallyformer; elsewhere to:"
    return (
        f"no length is proved: {model.notes.why_unproved if model.notes else 'it has no program'}"
    )


def guarantee_rows(model: Model) -> list[list[str]]:
    if model.guarantee.runtime is None:
        return []
    rows = [["dtype", "kernels that sum first", "any order of summation"]]
    for dtype in SIGNIFICANT_BITS:
        lengths = astuple(model.guarantee.lengths(dtype))
        rows.append([dtype, *("not proved" if n is None else f"{n:,}" for n in lengths)])
    return rows


def definition_rows(model: Model) -> list[list[str]]:
    return [["definition", "layer", "dimension", "holds"]] + [
        [name, str(place.layer), str(place.dimension), _ENCODINGS[place.encoding]]
        for name, place in model.directions.items()
    ]


def overview(model: Model) -> str:
    return f"{headline(model)}\n{guarantee_line(model)}\n{aligned(guarantee_rows(model))}".rstrip()


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """A table as text, its first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in rows
    )
