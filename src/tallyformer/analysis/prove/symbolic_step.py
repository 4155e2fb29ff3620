"""One step of a counter system as z3's terms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, assert_never

import z3

from tallyformer.analysis.counters.registers import (
    Clock,
    Counter,
    Delay,
    Register,
    StepArithmetic,
    registers_of,
)
from tallyformer.analysis.counters.system import CounterSystem, InState
from tallyformer.core.budget import Meter
from tallyformer.languages.automaton import Automaton
from tallyformer.temporal.gates import Inequality, Since

Z3Term = Any

_MOST_CASES = 256  # combinations of finite registers in `tests`; each may cost the solver a query


class SymbolicStep(StepArithmetic[Z3Term]):
    """This is one step of a counter system, in z3's terms.

    ``before`` and ``symbol`` are variables, and ``after`` and ``reached`` are terms in them.
    """

    def __init__(self, system: CounterSystem, target: int, meter: Meter) -> None:
        self.context, self._meter = z3.Context(), meter
        self.symbol = z3.Int("symbol", self.context)
        self.legal = z3.And(self.symbol >= 0, self.symbol < len(system.symbols))
        gates = {number: system.gate(number) for number in system.cone(target)}
        self.variables: dict[Register, Z3Term] = {}
        self.guesses: list[Z3Term] = []
        """Facts about ``before`` that may hold in every reachable state."""
        self.tests: list[Z3Term] = []
        """Terms in ``before`` with few values: the smaller finite registers, and the thresholds."""
        self._cases = 1
        for register in registers_of(gates.values()):
            self._declare(register)
        for gate in gates.values():
            if isinstance(gate, Inequality):
                self.tests.append(self.variables[Counter(gate.terms)] >= -gate.constant)
        holds, after = self.step(gates, self.variables, {})
        self.before = list(self.variables.values())
        self.start = [variable.sort().cast(False) for variable in self.before]
        self.after = [after[register] for register in self.variables]
        self.reached = holds[target]

    def at(self, fact: Z3Term, state: list[Z3Term]) -> Z3Term:
        """Return a fact about ``before``, said of another state."""
        return z3.substitute(fact, *zip(self.before, state, strict=True))

    def _declare(self, register: Register) -> None:
        self._meter.spend()
        kind = z3.Bool if isinstance(register, Delay | Since) else z3.Int
        variable = self.variables[register] = kind(f"v{len(self.variables)}", self.context)
        if kind is z3.Int:
            self.guesses += [variable >= 0, variable <= 0]
        match register:
            case Counter():
                return
            case Delay() | Since():
                values = 2
            case Clock() | Automaton():
                values = register.modulus if isinstance(register, Clock) else len(register.moves)
                self.guesses.append(variable < values)
            case _:
                assert_never(register)
        if self._cases * values <= _MOST_CASES:
            self._cases *= values
            self.tests.append(variable)

    def reads(self, ids: frozenset[int]) -> Z3Term:
        return z3.Or([self.symbol == k for k in sorted(ids)], self.context)

    def negation(self, truth: Z3Term) -> Z3Term:
        self._meter.spend()  # every gate is negated once
        return z3.Not(truth)

    def conjunction(self, truths: Sequence[Z3Term]) -> Z3Term:
        return z3.And(list(truths), self.context)

    def differ(self, left: Z3Term, right: Z3Term) -> Z3Term:
        return z3.Xor(left, right)  # with a choice in its place, some proofs take far longer

    def choice(self, condition: Z3Term, if_true: Z3Term, if_false: Z3Term) -> Z3Term:
        return z3.If(condition, if_true, if_false)

    def counted(self, counter: Z3Term, terms: Sequence[tuple[Z3Term, int]]) -> Z3Term:
        return counter + z3.Sum([z3.If(truth, a, 0) for truth, a in terms])

    def at_least(self, counter: Z3Term, bound: int) -> Z3Term:
        return counter >= bound

    def ticked(self, clock: Z3Term, modulus: int) -> Z3Term:
        return z3.If(clock == modulus - 1, 0, clock + 1)

    def equals(self, clock: Z3Term, residue: int) -> Z3Term:
        return clock == residue

    def moved(self, state: Z3Term, automaton: Automaton) -> Z3Term:
        rows = []
        for row in automaton.moves:
            self._meter.spend()
            rows.append(_entry(self.symbol, [z3.IntVal(to, self.context) for to in row]))
        return _entry(state, rows)

    def marked(self, state: Z3Term, gate: InState) -> Z3Term:
        return _entry(state, [z3.BoolVal(mark, self.context) for mark in gate.marked])


def _entry(index: Z3Term, options: list[Z3Term], low: int = 0) -> Z3Term:
    """Return ``options[index - low]``, found by bisection."""
    if len(options) == 1:
        return options[0]
    half = len(options) // 2
    below = _entry(index, options[:half], low)
    above = _entry(index, options[half:], low + half)
    return below if below.eq(above) else z3.If(index < low + half, below, above)
