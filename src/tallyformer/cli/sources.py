"""Opening what a command's argument names: a program, or a model."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import tallyformer
from tallyformer.core.errors import TallyformerError

if TYPE_CHECKING:
    from tallyformer.model import Model
    from tallyformer.temporal.program import Program


def open_program(source: str) -> Program:
    if source.endswith(".fo"):
        raise TallyformerError(f"{source}: this command takes a program, not a first-order formula")
    return tallyformer.read_program(source)


def open_model(source: str, **options: Any) -> Model:
    """Load a folder, or compile a program with those options that were given."""
    given = {name: value for name, value in options.items() if value is not None}
    if not Path(source).is_dir():
        return tallyformer.compile(open_program(source), **given)
    if given:
        raise TallyformerError(f"{source} is compiled already, so --{min(given)} does not apply")
    return tallyformer.load(source)
