"""A step over plain integers, written as straight-line Python so that it runs quickly."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from tallyformer.analysis.counters.registers import StepArithmetic
from tallyformer.analysis.counters.system import InState
from tallyformer.languages.automaton import Automaton

_LONGEST_SUM = 20  # terms joined by `+`; Python's compiler recurses once for each


class PythonStep(StepArithmetic[str]):
    """A function that is being written. No text of a user's goes into it, only numbers.

    A value is a Python expression, and the parameter ``symbol`` is the symbol read.
    """

    def __init__(self, *parameters: str) -> None:
        self.lines = [f"def step(symbol, {', '.join(parameters)}):"]
        self._tables: dict[str, object] = {}

    def let(self, expression: str) -> str:
        """Return the name of a new variable that holds the expression."""
        name = f"x{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def unpacked(self, parameter: str, count: int) -> list[str]:
        """Return the names of new variables that hold the items of a parameter."""
        names = [f"{parameter}{k}" for k in range(count)]
        self.lines.append(f"{self.tuple_of(names)} = {parameter}")
        return names

    def table(self, values: object) -> str:
        """Return the name under which the code can look values up in this list."""
        name = f"table{len(self._tables)}"
        self._tables[name] = values
        return name

    @staticmethod
    def tuple_of(expressions: Iterable[str]) -> str:
        return f"({''.join(f'{each}, ' for each in expressions)})"

    def returning(self, *results: str) -> Any:
        """Return the finished function."""
        names = dict(self._tables)
        exec("\n ".join([*self.lines, f"return {', '.join(results)}"]), names)
        return names["step"]

    def reads(self, ids: frozenset[int]) -> str:
        return self.let(f"symbol in {set(ids) or ()}")

    def negation(self, truth: str) -> str:
        return f"(not {truth})"

    def conjunction(self, truths: Sequence[str]) -> str:
        return self.let(" and ".join(truths))

    def choice(self, condition: str, if_true: str, if_false: str) -> str:
        return self.let(f"{if_true} if {condition} else {if_false}")

    def counted(self, counter: str, terms: Sequence[tuple[str, int]]) -> str:
        parts = [counter, *(f"({a:#x} if {truth} else 0)" for truth, a in terms)]
        is_short = len(parts) < _LONGEST_SUM
        return self.let(" + ".join(parts) if is_short else f"sum({self.tuple_of(parts)})")

    def at_least(self, counter: str, bound: int) -> str:
        return self.let(f"{counter} >= {bound:#x}")  # hexadecimal has no limit on its digits

    def ticked(self, clock: str, modulus: int) -> str:
        return self.let(f"({clock} + 1) % {modulus}")

    def equals(self, clock: str, residue: int) -> str:
        return self.let(f"{clock} == {residue}")

    def moved(self, state: str, automaton: Automaton) -> str:
        return self.let(f"{self.table(automaton.moves)}[{state}][symbol]")

    def marked(self, state: str, gate: InState) -> str:
        return self.let(f"{self.table(gate.marked)}[{state}]")
