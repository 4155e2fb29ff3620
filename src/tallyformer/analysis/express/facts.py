"""What clauses are sure to say on each edge of a machine, whatever word led there.

The points are the edges by number, and after them one for the empty word.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tallyformer.analysis.express.deciding import usable_divisors
from tallyformer.analysis.express.greedy_cover import EVERYWHERE, Fact
from tallyformer.analysis.express.machine import Component, Machine
from tallyformer.analysis.search import clauses
from tallyformer.analysis.search.clauses import ALWAYS, Between, Clause, Count, Letter, Position
from tallyformer.core.budget import BudgetSpent, Meter
from tallyformer.core.limits import MAX_MASK_BITS

Terms = Sequence[tuple[int, Fact]]
Range = tuple[float, float]


def mask(numbers: Iterable[int]) -> int:
    """Return the set of these numbers, as the bits of an integer."""
    return sum(1 << number for number in numbers)


def require_room(masks: int, machine: Machine) -> None:
    """Give up where so many sets of the machine's edges would not fit in memory."""
    if masks * len(machine.edges) > MAX_MASK_BITS:
        raise BudgetSpent("the automaton is too large to build a program from")


class Facts:
    """The cheapest known fact for each pattern of holding and failing, and its negation."""

    def __init__(self, machine: Machine, meter: Meter) -> None:
        self.machine, self._meter = machine, meter
        self.empty_word = 1 << len(machine.edges)
        self._everything = 2 * self.empty_word - 1
        self._cheapest: dict[tuple[int, int, bool], Fact] = {}
        self.always = Fact.of(ALWAYS, EVERYWHERE, 0)
        holding: dict[Clause, int] = defaultdict(int)
        divisors = usable_divisors(machine.operators.modulus)
        for number, (source, letter, _) in enumerate(machine.edges):
            residue, recent = machine.contexts[source]
            now, *before = (
                Letter(machine.letters[each], back) for back, each in enumerate((letter, *recent))
            )
            holding[now] |= 1 << number
            for count, atom in enumerate(before, 1):  # of `endings`, only whole ones are known
                known = atom if machine.endings is None else clauses.all_of(before[:count])
                holding[known] |= 1 << number
            for divisor in divisors:
                holding[Position(divisor, residue % divisor)] |= 1 << number
        self.letters: dict[tuple[str, ...], Fact] = {}
        for clause, holds in holding.items():
            fact = self._add(clause, holds, self._everything ^ holds)
            if isinstance(clause, Letter) and not clause.back:
                self.letters[clause.symbols] = fact

    @property
    def all(self) -> list[Fact]:
        return list(self._cheapest.values())

    @property
    def readable(self) -> list[Fact]:
        """Those that a rule may use outside its counts."""
        return [fact for fact in self._cheapest.values() if self._is_readable(fact)]

    def latch(self, trigger: Fact, name: str, comment: str) -> Fact:
        """Learn and return the fact that the trigger has held at some position so far."""
        count = Count([(1, trigger.clause)], name, comment, latch=True)
        ranges = [*self.ranges([(1, trigger)]), (0, 0)]
        holds = mask(at for at, (least, _) in enumerate(ranges) if least > 0)
        fails = mask(at for at, (_, most) in enumerate(ranges) if most == 0)
        return self._add(Between(count, 1, math.inf), holds, fails)

    def count(self, terms: Terms, name: str = "", comment: str = "") -> None:
        """Learn every comparison of this count that says something."""
        count = Count([(weight, fact.clause) for weight, fact in terms], name, comment)
        by_least: dict[float, int] = defaultdict(int)
        by_most: dict[float, int] = defaultdict(int)
        ranges = [*self.ranges(terms), (0, 0)]
        # Each fact has two masks, and each range adds about four facts.
        require_room(2 * (len(self._cheapest) + 4 * len(set(ranges))), self.machine)
        for number, (least, most) in enumerate(ranges):
            by_least[least] |= 1 << number
            by_most[most] |= 1 << number
        at_least, below = self._everything, 0  # the points where it is surely ≥, and <, the value
        for value in sorted({*by_least, *by_most}):
            self._meter.spend()
            above, at_most = at_least & ~by_least[value], below | by_most[value]
            if math.isfinite(value):
                if not (count.never_negative and value == 0):
                    self._add(Between(count, value, value), at_least & at_most, above | below)
                self._add(Between(count, value + 1, math.inf), above, at_most)
                self._add(Between(count, value, math.inf), at_least, below)
            at_least, below = above, at_most

    def ranges(self, terms: Terms) -> list[Range]:
        """Return the least and the most that ``Σ weight · #[fact]`` can be after each edge."""
        lows, highs = [0] * len(self.machine.edges), [0] * len(self.machine.edges)
        for weight, fact in terms:
            for number in range(len(lows)):
                if fact.holds >> number & 1:
                    lows[number] += weight
                    highs[number] += weight
                elif not fact.fails >> number & 1:
                    lows[number] += min(weight, 0)
                    highs[number] += max(weight, 0)
        least, negated_most = self._least(lows), self._least([-high for high in highs])
        return [
            (least[edge.source] + low, high - negated_most[edge.source])
            for edge, low, high in zip(self.machine.edges, lows, highs, strict=True)
        ]

    def _add(self, clause: Clause, holds: int, fails: int) -> Fact:
        """Learn a fact and its negation, and return the cheapest that says the same."""
        fact = Fact.of(clause, holds, fails)
        if not (holds and fails):
            return fact
        is_readable = self._is_readable(fact)
        for each in (fact, ~fact):
            key = each.holds, each.fails, is_readable
            if key not in self._cheapest or each.cost < self._cheapest[key].cost:
                self._cheapest[key] = each
        return self._cheapest[holds, fails, is_readable]

    def _is_readable(self, fact: Fact) -> bool:
        """Return whether the fact can be read where the answers are given."""
        if not self.machine.has_end_token:
            return True
        return not any(isinstance(test, Letter) for test in clauses.literals(fact.clause))

    def _least(self, weights: list[int]) -> list[float]:
        """Return, for each state, a lower bound on the weight of the paths to it."""
        machine = self.machine
        least = [0, *[math.inf] * (len(machine.moves) - 1)]
        for component in machine.components:
            self._meter.spend()
            if all(weights[number] >= 0 for number in component.inner):
                self._spread(component, weights, least)
            else:
                self._level(component, weights, least)
            for number in component.exits:
                source, _, target = machine.edges[number]
                least[target] = min(least[target], least[source] + weights[number])
        return least

    def _spread(self, component: Component, weights: list[int], least: list[float]) -> None:
        """Lower the bounds inside a component by Dijkstra's algorithm, from all its entries."""
        members = set(component.states)
        heap = sorted((least[state], state) for state in members)
        while heap:
            value, state = heapq.heappop(heap)
            for number in self.machine.numbers_from[state]:
                target = self.machine.edges[number].target
                if target in members and value + weights[number] < least[target]:
                    least[target] = value + weights[number]
                    heapq.heappush(heap, (least[target], target))

    def _level(self, component: Component, weights: list[int], least: list[float]) -> None:
        """Set the bounds inside a component that has a negative weight.

        If every cycle weighs 0, each state has a fixed height. If not, there is no bound.
        """
        heights, balanced = {component.states[0]: 0}, True
        for number in component.inner:
            source, _, target = self.machine.edges[number]
            height = heights[source] + weights[number]
            balanced &= heights.setdefault(target, height) == height
        base = min(least[state] - heights[state] for state in heights) if balanced else -math.inf
        for state, height in heights.items():
            least[state] = base + height
