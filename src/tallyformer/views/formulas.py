"""What `trace` shows of a first-order formula."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from tallyformer import firstorder
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_FORMULA_SECONDS, MAX_LISTED_TUPLES
from tallyformer.core.words import Word
from tallyformer.firstorder.answering import Solutions
from tallyformer.views.spelling import folded

_BUDGET = firstorder.Budget(seconds=MAX_FORMULA_SECONDS)


@dataclass(frozen=True, repr=False)
class FormulaTrace:
    """The definitions of a first-order file on one word."""

    symbols: list[str]
    values: dict[str, list[int]]
    """For each definition of one variable, its value at each position."""
    constants: dict[str, int]
    """The value of each definition that has no variable."""
    solutions: Solutions | None
    """Where no sentence decides, the tuples that satisfy the last formula."""

    def table(self, width: int = 100) -> str:
        """Return the trace as text, folded to this many columns."""
        rows = [["position", *map(str, range(len(self.symbols)))], ["symbol", *self.symbols]]
        rows += [[head, *map(_cell, row)] for head, row in self.values.items()]
        lines = [f"{name} = {_spelled(value)}" for name, value in self.constants.items()]
        if self.solutions:
            lines.append(f"{self.solutions.name} holds for {self.solutions}")
        return "\n\n".join([*folded(rows, width), "\n".join(lines)]).strip()

    __repr__ = table

    def as_json(self) -> dict[str, object]:
        rows = {name: [*map(_plain, row)] for name, row in self.values.items()}
        constants = {name: _plain(value) for name, value in self.constants.items()}
        solutions = self.solutions.as_json() if self.solutions else {}
        return {"symbols": self.symbols, "values": rows | constants, **solutions}


def trace_formula(file: str, word: Word, options: Mapping[str, object]) -> FormulaTrace:
    """Return the trace of a `.fo` file, to which none of a model's options apply."""
    if given := [name for name, value in options.items() if value is not None]:
        raise TallyformerError(f"--{min(given)} does not apply to a first-order formula (.fo)")
    document = firstorder.load(file)
    structure = firstorder.Checker(document.alphabet, budget=_BUDGET).on(word)
    symbols, values, constants = document.alphabet.split(word), {}, {}
    try:
        for definition in document.definitions[document.imported :]:
            if len(definition.parameters) == 1:
                head = f"{definition.name}({definition.parameters[0].name})"
                values[head] = [structure.evaluate(definition, i) for i in range(len(symbols))]
            elif not definition.parameters:
                constants[definition.name] = structure.evaluate(definition)
        query = document.query
        solutions = Solutions(structure, query, MAX_LISTED_TUPLES) if query else None
    except TallyformerError as error:
        raise TallyformerError(f"{file}: {error}") from None
    return FormulaTrace(symbols, values, constants, solutions)


def _plain(value: int) -> int | str:
    return value if value.bit_length() <= 256 else hex(value)


def _cell(value: int) -> str:
    return "·T"[value] if isinstance(value, bool) else _spelled(value)


def _spelled(value: int) -> str:
    return str(_plain(value)).lower()
