"""Whether a counter system can reach a target.

The question has no algorithm, so incomplete methods take turns, with growing slices of time.
A method that finds no way to the target offers an invariant, which `checker` must pass.
"""

from __future__ import annotations

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property
from typing import Literal

from tallyformer.analysis.counters.intervals import BoxesByPlace, BoxSteps
from tallyformer.analysis.counters.registers import Boxes
from tallyformer.analysis.counters.state_space import StateSpace
from tallyformer.analysis.counters.system import CounterSystem
from tallyformer.analysis.prove import checker
from tallyformer.analysis.prove.affine_hull import Hulls
from tallyformer.analysis.prove.horn_solver import BoundedSearch, find_invariant
from tallyformer.analysis.prove.listing import BreadthFirst, listed_boxes
from tallyformer.analysis.prove.symbolic_step import SymbolicStep, Z3Term
from tallyformer.core.budget import BudgetSpent, Meter
from tallyformer.languages.automaton import Automaton

Method = Literal["listing", "bounds", "z3"]
"""How an invariant was found: from a list of states, from intervals, or as one of z3's formulas."""

_FIRST_SLICE = 0.1  # seconds; most claims are settled in the first turn
_GROWTH = 1.6  # of the slices in each turn, so that a query that starts again wastes only a part
_GROWING_TURNS = 50  # after which a slice is longer than any timeout
_SECONDS_A_TERM = 0.0005  # about what z3's Python bindings take to write one gate


class Reachability:
    """This finds a shortest nonempty word that reaches the target, or a proof that none does."""

    def __init__(self, system: CounterSystem, target: int, meter: Meter) -> None:
        self.word: list[int] | None = None
        self.proof: Method | None = None
        self.cleared = 0
        """No nonempty word up to this length reaches the target."""
        self.refuted = False
        """The Horn solver says that some word does."""
        self._system, self._target, self._meter = system, target, meter
        self._known: list[Z3Term] = []  # inductive facts, each stronger than the one before
        self._setup = system.size(target) * _SECONDS_A_TERM
        """Writing z3's terms takes this long, so it waits for a slice that is long enough."""

    @property
    def listed(self) -> int:
        """How many states have been listed."""
        return len(self._search.parents)

    def run(self) -> None:
        """Work in another thread, and wait for Ctrl-C in this one.

        Python takes no signal during a query, and z3's bindings swallow those taken inside them.
        """
        with ThreadPoolExecutor(1) as pool:
            work = None
            try:
                work = pool.submit(self._take_turns_in_time)
                while not work.done():
                    wait([work], timeout=0.1)
                    if self._meter.spent and "_step" in vars(self):
                        self._step.context.interrupt()
                work.result()
            finally:
                self._meter.stop()
                while work and wait([work], timeout=0.01).not_done:
                    if "_step" in vars(self):
                        self._step.context.interrupt()

    def _take_turns_in_time(self) -> None:
        with contextlib.suppress(BudgetSpent), self._meter.enforced():
            self._take_turns()

    def _take_turns(self) -> None:
        """Run each method for a slice of time, by its weight. Those that prove most get most."""
        without_z3 = [(self._list, 1.0), (self._bound, 4)]
        with_z3 = [(self._equate, 4), (self._induct, 4), (self._unroll, 0.5)]
        for turn in itertools.count():
            seconds = _FIRST_SLICE * _GROWTH ** min(turn, _GROWING_TURNS)
            for method, weight in without_z3 + with_z3:
                share = self._meter.share(weight * seconds)
                z3_is_worth_it = share.seconds_left > self._setup or self._search.full
                if z3_is_worth_it or (method, weight) in without_z3:
                    with contextlib.suppress(BudgetSpent):
                        method(share, turn)
                if self.proof or self.word is not None or self._meter.spent:
                    return

    @cached_property
    def _search(self) -> BreadthFirst:
        return BreadthFirst(StateSpace(self._system, self._target))

    @cached_property
    def _step(self) -> SymbolicStep:
        return SymbolicStep(self._system, self._target, self._meter)

    @cached_property
    def _box_steps(self) -> BoxSteps | None:
        usable = checker.has_small_numbers(self._system, self._target)
        return BoxSteps(self._system, self._target) if usable else None

    @cached_property
    def _by_place(self) -> list[BoxesByPlace]:
        """Return the searches by place, or none where no automaton tells the cases apart."""
        steps = self._box_steps
        if steps is None or not any(isinstance(each, Automaton) for each in steps.registers):
            return []
        return [BoxesByPlace(steps, finely=finely) for finely in (False, True)]

    @cached_property
    def _formula_checker(self) -> checker.FormulaChecker:
        step = self._step
        return checker.FormulaChecker(
            self._system, self._target, step.variables, step.context, self._meter
        )

    @cached_property
    def _hulls(self) -> list[Hulls]:
        return [Hulls(self._step, []), Hulls(self._step, self._step.tests)]

    @cached_property
    def _unrolling(self) -> BoundedSearch:
        return BoundedSearch(self._step)

    def _list(self, meter: Meter, _: int) -> None:
        """List states breadth first, and offer the list if it ends."""
        search = self._search
        if search.closed:  # in an earlier turn, and the checker did not pass it
            return
        search.run(meter)
        self.word, self.cleared = search.word, max(self.cleared, search.cleared)
        if search.closed and self._box_steps:
            boxes = listed_boxes(search.space, self._box_steps, self._meter)
            self._check_boxes(boxes, "listing")

    def _bound(self, meter: Meter, _: int) -> None:
        """Offer intervals for the counters in each state of an automaton."""
        while self._by_place and not self.proof:
            boxes = self._by_place[0].invariant(meter)
            self._check_boxes(boxes, "bounds")
            del self._by_place[0]

    def _check_boxes(self, boxes: Boxes | None, method: Method) -> None:
        if boxes and checker.boxes_prove(self._system, self._target, boxes, self._meter):
            self.proof = method

    def _equate(self, meter: Meter, _: int) -> None:
        """Offer the linear equations that hold between the counters."""
        while len(self._known) < len(self._hulls) and not (self.refuted or self.proof):
            fact = self._hulls[len(self._known)].invariant(meter)
            self._check(fact, meter)
            self._known.append(fact)

    def _induct(self, meter: Meter, turn: int) -> None:
        """Have the Horn solver strengthen those equations, with other settings in each turn."""
        if self._known and not self.refuted:
            known = self._known[turn // 2 % len(self._known)]
            fact = find_invariant(self._step, known, meter, turn)
            self.refuted = fact is None
            if fact is not None:
                self._check(fact, meter)

    def _check(self, fact: Z3Term, meter: Meter) -> None:
        if self._formula_checker.proves(fact, meter):
            self.proof = "z3"

    def _unroll(self, meter: Meter, _: int) -> None:
        """Ask z3 for a word of each further length."""
        while (word := self._unrolling.word(self.cleared + 1, meter)) is None:
            self.cleared += 1
        self.word = word
