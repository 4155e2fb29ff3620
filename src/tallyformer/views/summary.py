"""What `compile` and `info` say of a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from tallyformer.compiler.programs import open_program
from tallyformer.compiler.sources import is_folder, open_model
from tallyformer.core.columns import aligned
from tallyformer.formats import description
from tallyformer.formats.description import headline
from tallyformer.model import Model
from tallyformer.temporal.program import Program

_NO_MODEL = (
    "no softmax construction takes these operators; `eval` decides words, and `hard` builds a "
    "transformer with average-hard attention"
)


def described(source: str, alphabet: str | None, **reading: Any) -> tuple[dict[str, Any], str]:
    """Return what `info` says of a folder, a program or a formula, as plain data and as text."""
    if is_folder(source) or any(value is not None for value in reading.values()):
        model = open_model(source, alphabet, **reading)
        program = None if model.notes is None else model.program
    elif source.lower().endswith(".fo") and alphabet is None:
        from tallyformer import firstorder

        document = firstorder.load(source)
        logic, count = str(document.logic), len(document.definitions)
        noun = "definitions" if count > 1 else "definition"
        text = f"a first-order formula of {count:,} {noun}\nlogic: {logic}"
        return {"kind": "formula", "alphabet": document.alphabet.symbols, "logic": logic}, text
    elif (program := open_program(source, alphabet)).logic.has_softmax_model:
        model = open_model(program)
    else:
        data = {
            "construction": None,
            "kind": program.kind,
            "modal_depth": program.modal_depth,
            "alphabet": program.alphabet.symbols,
            **_logic(program),
            "reason": _NO_MODEL,
        }
        text = f"a {program.kind} of modal depth {program.modal_depth}\nlogic: {program.logic}"
        return data, f"{text}\n{_NO_MODEL}"
    lines = [overview(model), *([] if program is None else [f"logic: {program.logic}"])]
    if model.directions:
        lines += ["", _indented(description.definition_rows(model.notes))]
    return facts(model) | _logic(program), "\n".join(lines)


def _logic(program: Program | None) -> dict[str, object]:
    if program is None:
        return {"logic": None, "operators": None}
    return {"logic": program.logic.name, "operators": program.logic.operators}


def facts(model: Model) -> dict[str, Any]:
    notes = model.notes
    return {
        "construction": notes and notes.construction,
        "dtype": description.dtype_name(model),
        "language_model": model.kind == "language model",
        "kind": model.kind,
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


def _indented(rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"  {line}" for line in aligned(rows))
