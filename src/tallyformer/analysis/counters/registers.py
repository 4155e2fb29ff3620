"""What a counter system remembers between two symbols, and how one symbol changes that.

The memory is a set of *registers*, each a whole number or a truth value that starts at 0 or false.
`StepArithmetic.step` says once what a symbol does to them. Each search supplies its own values:
plain integers to list states, intervals to bound them, or z3's terms to solve for them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar, assert_never

import numpy as np
from numpy.typing import NDArray

from tallyformer.analysis.counters.system import InState, SystemGate
from tallyformer.languages.automaton import Automaton
from tallyformer.temporal.gates import And, Inequality, Previous, Residue, Since, Symbols, Xor

Value = TypeVar("Value")


@dataclass(frozen=True, slots=True)
class Counter:
    """This register holds ``Σ coefficient · #[literal]``."""

    terms: tuple[tuple[int, int], ...]  # (literal, coefficient)


@dataclass(frozen=True, slots=True)
class Clock:
    """This register holds the number of symbols read, modulo ``modulus``."""

    modulus: int


@dataclass(frozen=True, slots=True)
class Delay:
    """This register holds the value that the literal had ``age`` positions before the latest."""

    literal: int
    age: int


Register = Counter | Clock | Delay | Since | Automaton
"""A `since` gate keeps its own value, and an automaton the number of its state."""


@dataclass(frozen=True)
class Boxes:
    """A box holds the states in which each register lies between its two bounds."""

    registers: Sequence[Register]
    low: NDArray[np.float64]  # [box, register]
    high: NDArray[np.float64]
    moves: NDArray[np.int64]
    """By box and symbol, a box that holds all that the symbol leads to. Box 0 holds the start."""


def registers_of(gates: Iterable[SystemGate]) -> list[Register]:
    """Return the registers that these gates keep, each once."""
    found: list[Register] = []
    for gate in gates:
        match gate:
            case Inequality(terms):
                found.append(Counter(terms))
            case Residue(modulus):
                found.append(Clock(modulus))
            case Previous(literal, distance):
                found += [Delay(literal, age) for age in range(distance)]
            case Since():
                found.append(gate)
            case InState(automaton):
                found.append(automaton)
            case Symbols() | And() | Xor():
                pass
            case _:
                assert_never(gate)
    return list(dict.fromkeys(found))


class StepArithmetic(ABC, Generic[Value]):
    """A kind of value, for truths and numbers alike, with the operations that a step needs."""

    @abstractmethod
    def reads(self, ids: frozenset[int]) -> Value:
        """Return whether the symbol that is being read is one of these."""

    @abstractmethod
    def negation(self, truth: Value) -> Value: ...

    @abstractmethod
    def conjunction(self, truths: Sequence[Value]) -> Value: ...

    def differ(self, left: Value, right: Value) -> Value:
        return self.choice(left, self.negation(right), right)

    @abstractmethod
    def choice(self, condition: Value, if_true: Value, if_false: Value) -> Value: ...

    @abstractmethod
    def counted(self, counter: Value, terms: Sequence[tuple[Value, int]]) -> Value:
        """Return the counter plus the coefficient of each truth that holds."""

    @abstractmethod
    def at_least(self, counter: Value, bound: int) -> Value: ...

    @abstractmethod
    def ticked(self, clock: Value, modulus: int) -> Value: ...

    @abstractmethod
    def equals(self, clock: Value, residue: int) -> Value: ...

    @abstractmethod
    def moved(self, state: Value, automaton: Automaton) -> Value:
        """Return the automaton's state after the symbol that is being read."""

    @abstractmethod
    def marked(self, state: Value, gate: InState) -> Value: ...

    def step(
        self,
        gates: Mapping[int, SystemGate],
        before: Mapping[Register, Value],
        given: Mapping[int, Value],
    ) -> tuple[dict[int, Value], dict[Register, Value]]:
        """Return the truth of each literal at one position, and the registers after it.

        ``given`` has the truth of any gate that these read and that is not among them.
        """
        holds = {**given, **{-number: self.negation(truth) for number, truth in given.items()}}
        after: dict[Register, Value] = {}
        for number, gate in gates.items():
            match gate:
                case Symbols(ids):
                    truth = self.reads(ids)
                case And(literals):
                    truth = self.conjunction([holds[literal] for literal in literals])
                case Xor((left, right)):
                    truth = self.differ(holds[left], holds[right])
                case Inequality(terms, constant):
                    if (counter := Counter(terms)) not in after:
                        steps = [(holds[literal], a) for literal, a in terms]
                        after[counter] = self.counted(before[counter], steps)
                    truth = self.at_least(after[counter], -constant)
                case Residue(modulus, residue):
                    if (clock := Clock(modulus)) not in after:
                        after[clock] = self.ticked(before[clock], modulus)
                    truth = self.equals(before[clock], residue)
                case Previous(literal, distance):
                    truth = holds[literal]
                    for delay in (Delay(literal, age) for age in range(distance)):
                        after[delay], truth = truth, before[delay]
                case Since(skip, literal):
                    truth = after[gate] = self.choice(holds[skip], before[gate], holds[literal])
                case InState(automaton):
                    if automaton not in after:
                        after[automaton] = self.moved(before[automaton], automaton)
                    truth = self.marked(after[automaton], gate)
                case _:
                    assert_never(gate)
            holds[number], holds[-number] = truth, self.negation(truth)
        return holds, after
