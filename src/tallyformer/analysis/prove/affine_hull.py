"""Invariants that are linear equations between counters, case by case.

Two spellings of a language usually keep counters that are linear in each other, once it is known
which thresholds hold. A Horn solver is slow to find equations, and this finds the strongest ones:
states are sorted into cells, and each cell keeps the affine hull of the states seen in it. While
some step leaves the hulls, its result is joined in. That ends, since each join costs a cell an
equation or a guess, and what is left is inductive.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import z3

from tallyformer.analysis.prove.horn_solver import satisfiable
from tallyformer.analysis.prove.symbolic_step import SymbolicStep, Z3Term
from tallyformer.core.budget import Meter


@dataclass
class _Cell:
    """The states on which the tests have some values, and what is known to hold in those seen."""

    membership: list[Z3Term]
    equations: list[list[int]]  # each row, times the integer variables and then 1, gives 0
    guesses: list[Z3Term]
    fact: Z3Term = None


class Hulls:
    """This finds the affine hull of the reachable states in each cell.

    Cells are told apart by the values of ``tests``. It can be run a slice of time at a time.
    """

    def __init__(self, step: SymbolicStep, tests: list[Z3Term]) -> None:
        self.step, self.tests = step, tests
        self._integers = [variable for variable in step.before if z3.is_int(variable)]
        self._cells: dict[tuple[str, ...], _Cell] = {}
        self._pending: dict[tuple[str, ...], None] = {}
        self._solver = z3.SimpleSolver(ctx=step.context)
        self._solver.add(step.legal)
        self._next = [z3.FreshConst(variable.sort()) for variable in step.before]
        self._solver.add([new == old for new, old in zip(self._next, step.after, strict=True)])
        self._join(step.start)

    def invariant(self, meter: Meter) -> Z3Term:
        """Return the union of the hulls, once no step leaves it."""
        while self._pending:
            key = next(iter(self._pending))
            if satisfiable(self._solver, meter, self._cells[key].fact):
                model = self._solver.model()
                self._join([model.eval(variable, model_completion=True) for variable in self._next])
            else:
                del self._pending[key]
        return z3.Or([cell.fact for cell in self._cells.values()], self.step.context)

    def _join(self, state: list[Z3Term]) -> None:
        """Weaken the fact of a state's cell, until it holds of that state too."""
        step = self.step
        point = [*(value.as_long() for value in state if z3.is_int(value)), 1]
        model = z3.Model(step.context)
        for variable, value in zip(step.before, state, strict=True):
            model.update_value(variable, value)
        values = [model.eval(test) for test in self.tests]
        key = tuple(value.sexpr() for value in values)
        if key not in self._cells:
            membership = [test == value for test, value in zip(self.tests, values, strict=True)]
            size = len(point)
            impossible = [[1 if i == j else 0 for j in range(size)] for i in range(size)]
            self._cells[key] = _Cell(membership, impossible, step.guesses)
        cell = self._cells[key]
        cell.equations = _through(cell.equations, point)
        cell.guesses = [guess for guess in cell.guesses if z3.is_true(model.eval(guess))]
        equations = [
            z3.Sum([a * x for a, x in zip(row, self._integers, strict=False) if a]) == -row[-1]
            for row in cell.equations
        ]
        cell.fact = z3.And([*cell.membership, *equations, *cell.guesses], step.context)
        self._solver.add(z3.Not(step.at(cell.fact, self._next)))
        self._pending[key] = None


def _through(equations: list[list[int]], point: list[int]) -> list[list[int]]:
    """Return a basis of the combinations of the equations that the point satisfies too."""
    misses = [sum(a * x for a, x in zip(row, point, strict=True)) for row in equations]
    pivot = max((at for at, miss in enumerate(misses) if miss), default=None)
    if pivot is None:
        return equations
    rows = [
        [a * misses[pivot] - b * miss for a, b in zip(row, equations[pivot], strict=True)]
        for at, (row, miss) in enumerate(zip(equations, misses, strict=True))
        if at != pivot
    ]
    divisors = [math.gcd(*row) for row in rows]
    return [[a // divisor for a in row] for row, divisor in zip(rows, divisors, strict=True)]
