"""Questions to z3: an inductive invariant that excludes the target, or a word of a given length."""

from __future__ import annotations

from typing import Any

import z3

from tallyformer.analysis.prove.symbolic_step import SymbolicStep, Z3Term
from tallyformer.core.budget import BudgetSpent, Meter


def find_invariant(step: SymbolicStep, known: Z3Term, meter: Meter, attempt: int) -> Z3Term | None:
    """Find a fact about ``step.before`` that holds at first, is kept, and excludes the target.

    ``known`` is an inductive fact to build on. None means that some word reaches the target.
    """
    solver = z3.SimpleSolver(ctx=step.context)
    solver.add(known, step.legal, step.reached)
    if not satisfiable(solver, meter):
        return known
    if not step.before:
        return None
    sorts = [variable.sort() for variable in step.before]
    reachable = z3.Function("reachable", *sorts, z3.BoolSort(step.context))
    variables = [*step.before, step.symbol]
    premise = z3.And(reachable(*step.before), known, step.legal)
    solver = z3.SolverFor("HORN", ctx=step.context)
    solver.set("fp.spacer.global", attempt % 2 == 0)
    solver.set("fp.spacer.random_seed", attempt)
    solver.add(
        reachable(*step.start),
        z3.ForAll(variables, z3.Implies(premise, reachable(*step.after))),
        z3.ForAll(variables, z3.Implies(z3.And(premise, step.reached), False)),
    )
    if not satisfiable(solver, meter):
        return None
    return z3.And(known, solver.model().eval(reachable(*step.before), model_completion=False))


class BoundedSearch:
    """Bounded model checking: this asks z3 for a word of each length in turn."""

    def __init__(self, step: SymbolicStep) -> None:
        self.step = step
        self._solver = z3.Solver(ctx=step.context)
        self._state = step.start
        self._symbols: list[Z3Term] = []
        self._reached = step.reached

    def word(self, length: int, meter: Meter) -> list[int] | None:
        """Find a word of this length that reaches the target. Lengths must not decrease."""
        step = self.step
        while len(self._symbols) < length:
            meter.spend()
            symbol = z3.FreshConst(step.symbol.sort())
            renaming = [*zip(step.before, self._state, strict=True), (step.symbol, symbol)]
            self._state = [z3.FreshConst(variable.sort()) for variable in step.before]
            moved = [new == old for new, old in zip(self._state, step.after, strict=True)]
            self._solver.add(z3.substitute(z3.And(step.legal, *moved), *renaming))
            self._reached = z3.substitute(step.reached, *renaming)
            self._symbols.append(symbol)
        if not satisfiable(self._solver, meter, self._reached):
            return None
        model = self._solver.model()
        return [model.eval(symbol, model_completion=True).as_long() for symbol in self._symbols]


def satisfiable(solver: Any, meter: Meter, *assumptions: Z3Term) -> bool:
    """Return z3's answer, or raise `BudgetSpent` if it has none in the time."""
    meter.spend()
    solver.set("timeout", int(min(max(meter.seconds_left, 0), 1e6) * 1000) + 1)
    solver.set("ctrl_c", False)  # or z3 takes the signal for itself
    answer = solver.check(*assumptions)
    if answer == z3.unknown:
        raise BudgetSpent(f"z3 gave no answer: {solver.reason_unknown()}")
    return bool(answer == z3.sat)
