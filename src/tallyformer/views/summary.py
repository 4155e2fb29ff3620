"""What `compile` and `info` say of a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from tallyformer.core.columns import aligned
from tallyformer.formats import description
from tallyformer.formats.description import headline as headline
from tallyformer.model import Model


def facts(model: Model) -> dict[str, Any]:
    notes = model.notes
    return {
        "construction": notes and notes.construction,
        "dtype": description.dtype_name(model),
        "language_model": description.kind(model) == "language model",
        "kind": description.kind(model),
        "faithful": bool(notes and notes.faithful),
        "edited": bool(notes and notes.edited),
        "layers": model.layers,
        "width": model.width,
        "parameters": model.parameters,
        "modal_depth": notes and notes.modal_depth,
        "alphabet": list(model.alphabet.symbols),
        "definitions": {name: asdict(place) for name, place in model.directions.items()},
        "guarantee": asdict(model.guarantee),
        "estimate": model.estimate,
        "tested": model.tested and asdict(model.tested),
    }


def overview(model: Model) -> str:
    lengths = _indented(description.guarantee_rows(model.notes))
    return "\n".join([headline(model), *description.guarantee_lines(model.notes), lengths]).rstrip()


def definitions(model: Model) -> str:
    return _indented(description.definition_rows(model.notes))


def _indented(rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"  {line}" for line in aligned(rows))
