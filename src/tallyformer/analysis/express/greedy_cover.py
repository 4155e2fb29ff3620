"""A short clause that holds on some points and fails on others. A set of points is a bit mask."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from tallyformer.analysis.search import clauses
from tallyformer.analysis.search.clauses import Clause
from tallyformer.core.budget import Meter

EVERYWHERE = -1  # the mask with every bit set
_COST_OF_DEPTH = 1.5  # in units of size, so a level is worth about one test and its symbol
_DEPTHS_TRIED = 3  # from the least that suffices; deeper facts are seldom cheaper


class Fact(NamedTuple):
    """A clause, with the points where it is sure to hold and those where it is sure to fail."""

    clause: Clause
    holds: int
    fails: int
    depth: int
    cost: float
    size: float
    """The size of the clause without its counts, which are those that it `needs`."""
    needs: frozenset[clauses.Count]

    @classmethod
    def of(cls, clause: Clause, holds: int, fails: int) -> Fact:
        size, needs = clauses.size(clause), clauses.counts_behind([clause])
        depth = max((count.depth for count in needs), default=0)
        return cls(clause, holds, fails, depth, _cost(size, needs, depth), size, needs)

    def __invert__(self) -> Fact:
        return Fact.of(clauses.negation(self.clause), self.fails, self.holds)


def cost(rules: Sequence[Clause]) -> float:
    """Return the size of the rules, with a charge for their depth."""
    return clauses.total_size(rules) + _COST_OF_DEPTH * max(map(clauses.depth, rules))


def _cost(size: float, needs: frozenset[clauses.Count], depth: int) -> float:
    return size + clauses.size_of_counts(needs) + _COST_OF_DEPTH * depth


def conjunction(facts: Sequence[Fact]) -> Fact:
    if len(facts) == 1:
        return facts[0]._replace(cost=_cost(facts[0].size, facts[0].needs, facts[0].depth))
    holds = reduce(operator.and_, (fact.holds for fact in facts), EVERYWHERE)
    fails = reduce(operator.or_, (fact.fails for fact in facts), 0)
    return Fact.of(clauses.all_of(fact.clause for fact in facts), holds, fails)


def disjunction(facts: Sequence[Fact]) -> Fact:
    if len(facts) == 1:
        return conjunction(facts)
    holds = reduce(operator.or_, (fact.holds for fact in facts), 0)
    fails = reduce(operator.and_, (fact.fails for fact in facts), EVERYWHERE)
    return Fact.of(clauses.some_of(fact.clause for fact in facts), holds, fails)


def separable(facts: Sequence[Fact], yes: int, no: int, meter: Meter) -> bool:
    """Return whether some fact tells each point of ``yes`` from each point of ``no``.

    ``facts`` must hold each fact's negation, here and in `cover`.
    """
    if yes.bit_count() > no.bit_count():
        yes, no = no, yes
    while yes:
        meter.spend()
        point = _first(yes)
        alike, left = yes, no  # those that the facts taken do not tell from the point
        for fact in facts:
            if fact.holds & point and fact.fails & left:
                alike, left = alike & fact.holds, left & ~fact.fails
                if not left:
                    break
        if left:
            return False
        yes &= ~alike
    return True


def cover(facts: Sequence[Fact], yes: int, no: int, meter: Meter) -> Fact | None:
    """Return a fact that holds on ``yes`` and fails on ``no``: the cheapest of some greedy tries.

    It is None only if the points are not `separable`.
    """
    if not (yes and no):
        return conjunction([]) if yes else disjunction([])
    facts = [
        f for f in facts if (f.holds & yes and f.fails & no) or (f.holds & no and f.fails & yes)
    ]
    if not separable(facts, yes, no, meter):
        return None
    tries: list[Fact] = []
    depths = sorted({fact.depth for fact in facts})
    levels = ([fact for fact in facts if fact.depth <= depth] for depth in depths)
    enough = (level for level in levels if separable(level, yes, no, meter))
    for level in itertools.islice(enough, _DEPTHS_TRIED):
        tries += _tries(level, yes, no, meter)
        tries += [~fact for fact in _tries(level, no, yes, meter)]
    return min(tries, key=lambda fact: fact.cost)


def _tries(facts: Sequence[Fact], yes: int, no: int, meter: Meter) -> Iterator[Fact]:
    """Give a disjunction of conjunctions, alone and after conditions that all of ``yes`` meets."""
    yield _terms(facts, yes, no, meter)
    necessary = [fact for fact in facts if not yes & ~fact.holds]
    chosen: list[Fact] = []
    left = no
    while useful := [fact for fact in necessary if fact.fails & left]:
        chosen.append(max(useful, key=lambda f: (f.fails & left).bit_count() / math.sqrt(f.cost)))
        left &= ~chosen[-1].fails
        facts = _discounted(facts, chosen[-1])
        yield conjunction(_pruned([*chosen, _terms(facts, yes, left, meter)], no))
    if len(chosen) > 1 and not left:  # the first may have a rival that the later ones paid for
        left = no & ~conjunction(chosen[1:]).fails
        rivals = (fact for fact in facts if not (yes & ~fact.holds or left & ~fact.fails))
        yield conjunction(_pruned([min(rivals, key=lambda fact: fact.cost), *chosen[1:]], no))


def _discounted(facts: Sequence[Fact], bought: Fact) -> list[Fact]:
    """Return the facts, with no charge for the counts that a chosen fact needs anyway."""
    return [
        fact._replace(cost=fact.size)
        if fact.cost > fact.size and fact.needs <= bought.needs
        else fact
        for fact in facts
    ]


def _terms(facts: Sequence[Fact], yes: int, no: int, meter: Meter) -> Fact:
    """Return a disjunction of conjunctions that covers ``yes``, with no needless one."""
    terms: list[Fact] = []
    left = yes
    while left:
        terms.append(_term(facts, left, no, meter))
        left &= ~terms[-1].holds
    for term in sorted(terms, key=lambda fact: -fact.cost):
        others = [each for each in terms if each is not term]
        if not yes & ~reduce(operator.or_, (each.holds for each in others), 0):
            terms = others
    return disjunction(terms)


def _term(facts: Sequence[Fact], yes: int, no: int, meter: Meter) -> Fact:
    """Return a conjunction that fails on ``no``, and holds on many of ``yes`` and on its first."""
    first = _first(yes)
    options = [fact for fact in facts if fact.holds & first]
    chosen: list[Fact] = []
    left = no

    def merit(fact: Fact) -> float:
        kept, excluded = (fact.holds & yes).bit_count(), (fact.fails & left).bit_count()
        return kept * excluded / math.sqrt(fact.cost)

    while left:
        meter.spend()
        options = [fact for fact in options if fact.fails & left]
        chosen.append(max(options, key=merit))
        yes, left = yes & chosen[-1].holds, left & ~chosen[-1].fails
    return conjunction(_pruned(chosen, no))


def _first(points: int) -> int:
    """Return the mask of the first of these points."""
    return points & -points


def _pruned(conditions: list[Fact], no: int) -> list[Fact]:
    """Return the conditions without those that the others make needless, the dearest first."""
    for condition in sorted(conditions, key=lambda fact: -fact.cost):
        others = [each for each in conditions if each is not condition]
        if not no & ~reduce(operator.or_, (each.fails for each in others), 0):
            conditions = others
    return conditions
