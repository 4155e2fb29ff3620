"""Bound propagation: how wide a formula's short numbers are, and how far its counts reach.

Both answers are constants that hold for every length n ≥ 2. The lowering needs them, and the
checker asserts them as it runs.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from tallyformer.core.budget import Budget, Meter
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_BOUNDING_STEPS, MAX_WIDTH
from tallyformer.firstorder import syntax as s
from tallyformer.firstorder.recursion import deep_recursion

_PARTS = 24  # a degree is a whole number of these parts


class Growth(NamedTuple):
    """The bound ``start * (n/2) ** degree``, for all n ≥ 2. Tuples order by degree first."""

    parts: int
    start: int

    @property
    def degree(self) -> Fraction:
        return Fraction(self.parts, _PARTS)

    def plus(self, other: Growth) -> Growth:
        return Growth(max(self.parts, other.parts), self.start + other.start)

    def times(self, other: Growth) -> Growth:
        return Growth(self.parts + other.parts, self.start * other.start)

    def join(self, other: Growth) -> Growth:
        return Growth(max(self.parts, other.parts), max(self.start, other.start))

    def rounded(self) -> Growth:
        """Round up to five significant bits, so that near bounds share their analysis."""
        dropped = max(self.start.bit_length() - 5, 0)
        return Growth(self.parts, -(-self.start >> dropped) << dropped)

    @property
    def width(self) -> int:
        """Return a K ≥ 1 for which this is at most n^K: enough at n = 2, and growing no slower."""
        return max(1, -(-self.parts // _PARTS), (self.start - 1).bit_length())


LINEAR = Growth(_PARTS, 2)
_ZERO, _ONE = Growth(0, 0), Growth(0, 1)

Env = dict[s.Var, Growth]


@dataclass(frozen=True)
class Bounds:
    """For n ≥ 2, short numbers are below n^width, and counts range over at most multiplier·n."""

    width: int = 1
    multiplier: int = 1


def growth_of(term: s.TermLike) -> Growth:
    """Return a bound on a term without free variables."""
    with deep_recursion():
        return Propagation().value(s.Function("a limit", (), s.as_term(term)), ())


class Propagation:
    """Abstract evaluation over `Growth`.

    A call's value is bounded from its own arguments, of which only those that can reach the
    result matter. What a body needs is bounded once for all its calls, from the join of their
    arguments, callers before callees. So the cost is near linear in the size of the formula.
    """

    def __init__(self) -> None:
        self._values: dict[tuple[str, tuple[Growth, ...]], Growth] = {}
        self._relevant: dict[str, list[bool]] = {}
        self._joined: dict[str, tuple[Growth, ...]] = {}
        self._waiting: list[tuple[int, str]] = []  # a heap, deepest first
        self._pending: dict[str, s.Definition] = {}
        self._width = self._multiplier = 1
        self._name, self._meter = "", Meter(Budget(steps=MAX_BOUNDING_STEPS))

    def bounds(self, definition: s.Definition, arguments: Sequence[Growth]) -> Bounds:
        """Return bounds that serve this call, and every one asked about before."""
        self._meter.steps = 0
        self._demand(definition, tuple(arguments))
        try:
            with deep_recursion():
                while self._waiting:
                    current = self._pending.pop(heapq.heappop(self._waiting)[1])
                    self._name = current.name
                    env = dict(zip(current.parameters, self._joined[current.digest], strict=True))
                    self._hold(self._visit(current.body, env, True))
        except BaseException:
            self._joined, self._waiting, self._pending = {}, [], {}
            raise
        return Bounds(self._width, self._multiplier)

    def value(self, function: s.Definition, arguments: Sequence[Growth]) -> Growth:
        flags = self._flags(function)
        given = tuple(a if flag else _ZERO for a, flag in zip(arguments, flags, strict=True))
        if (function.digest, given) not in self._values:
            self._meter.steps += function.body.size
            if self._meter.spent:
                raise TallyformerError(
                    f"`{function.name}` is called with numbers of too many different sizes "
                    "to bound them all; cap its arguments, as in `x if x < t else t`"
                )
            caller, self._name = self._name, function.name
            env = dict(zip(function.parameters, given, strict=True))
            self._values[function.digest, given] = self._visit(function.body, env, False)
            self._name = caller
        return self._values[function.digest, given]

    def _demand(self, definition: s.Definition, arguments: tuple[Growth, ...]) -> None:
        digest, known = definition.digest, self._joined.get(definition.digest)
        joined = arguments if known is None else tuple(map(Growth.join, arguments, known))
        if joined != known:
            self._joined[digest] = joined
            if digest not in self._pending:
                self._pending[digest] = definition
                heapq.heappush(self._waiting, (-definition.body.depth, digest))

    def _hold(self, value: Growth) -> Growth:
        """Make room for a value that the lowering puts in a short number."""
        self._width = max(self._width, self._checked(value).plus(_ONE).width)
        return value

    def _checked(self, growth: Growth) -> Growth:
        if growth.width > MAX_WIDTH:
            raise TallyformerError(
                f"numbers in `{self._name}` may pass the limit of n^{MAX_WIDTH:,}"
            )
        return growth

    def _visit(self, node: s.Node, env: Env, whole: bool) -> Growth:
        """Bound the node's value, by 0 for a formula. If ``whole``, note what all of it needs."""
        if isinstance(node, s.Formula) and not whole:
            return _ZERO
        match node:
            case s.Var():
                return env[node]
            case s.Numeral(value):
                return self._checked(Growth(0, value))
            case s.Length():
                return LINEAR
            case s.Sum(terms) | s.Product(terms):
                combine = Growth.plus if isinstance(node, s.Sum) else Growth.times
                result = self._visit(terms[0], env, whole)
                for term in terms[1:]:
                    result = self._checked(combine(result, self._visit(term, env, whole)))
                return result
            case s.Call(definition, arguments):
                given = tuple([self._visit(a, env, whole).rounded() for a in arguments])
                if whole:
                    self._demand(definition, given)
                return self.value(definition, given) if isinstance(node, s.Term) else _ZERO
            case s.Choice(condition, then, otherwise):
                self._visit(condition, env, whole)
                result = self._visit(then, self._assuming(condition, True, env), whole)
                other = self._visit(otherwise, self._assuming(condition, False, env), whole)
                return self._hold(result.join(other)) if whole else result.join(other)
            case s.LetTerm(variable, term, body) | s.LetFormula(variable, term, body):
                inner = _with(env, body, {variable: self._visit(term, env, whole)})
                result = self._visit(body, inner, whole)
                return self._hold(result) if whole else result
        if node.binds:
            return self._binder(node, env, whole)
        for child in node.children:
            self._visit(child, env, whole)
        return _ZERO

    def _binder(self, node: s.Node, env: Env, whole: bool) -> Growth:
        *written, body = node.children
        limits = [self._visit(limit, env, whole) for limit in written] or [LINEAR]
        extent = _ONE
        for limit in limits:
            extent = self._checked(extent.times(limit))
        if whole:
            self._visit(body, _with(env, body, dict(zip(node.binds, limits, strict=True))), True)
            self._width = max(self._width, *[limit.width for limit in limits])
        if whole and isinstance(node, s.CountBelow):
            if extent.parts > _PARTS:
                raise TallyformerError(
                    f"a count in `{self._name}` may range over n^{extent.degree} values, "
                    "but `#` reaches only a constant times n"
                )
            self._multiplier = max(self._multiplier, -(-extent.start // 2))
        if (square := _square(node)) is not None:
            bound = self._visit(square, env, False)
            return min(extent, Growth(-(-bound.parts // 2), math.isqrt(bound.start) + 2))
        return extent if isinstance(node, s.Term) else _ZERO

    def _assuming(self, condition: s.Formula, truth: bool, env: Env) -> Env:
        """Return the bounds, tightened for a variable that the condition puts under a term."""
        if (order := _order(condition, truth)) is None:
            return env
        return {**env, order[0]: min(env[order[0]], self._visit(order[1], env, False))}

    def _flags(self, function: s.Definition) -> list[bool]:
        """Return which parameters' bounds can reach the bound of the result."""
        if function.digest not in self._relevant:
            reaching = self._reaching(function.body)
            self._relevant[function.digest] = [p in reaching for p in function.parameters]
        return self._relevant[function.digest]

    def _reaching(self, node: s.Node) -> set[s.Var]:
        parts: list[s.Node] = [child for child in node.children if isinstance(child, s.Term)]
        match node:
            case s.Var():
                return {node}
            case s.Call(definition, arguments):
                parts = list(itertools.compress(arguments, self._flags(definition)))
            case s.Choice(condition):
                orders = _order(condition, True), _order(condition, False)
                parts += [order[1] for order in orders if order is not None]
            case s.LetTerm(variable, value, body):
                inner = self._reaching(body)
                return inner - {variable} | self._reaching(value) if variable in inner else inner
            case s.Least() if (square := _square(node)) is not None:
                parts.append(square)
        found: set[s.Var] = set()
        for part in parts:
            found |= self._reaching(part)
        return found


def _with(env: Env, body: s.Node, new: Env) -> Env:
    return {variable: new.get(variable) or env[variable] for variable in body.free}


def _order(condition: s.Formula, truth: bool) -> tuple[s.Var, s.Term] | None:
    """Return a variable and a term that it cannot exceed, if the condition has this truth value."""
    match condition:
        case s.Not(operand):
            return _order(operand, not truth)
        case s.Less(left, right):
            small, large = (left, right) if truth else (right, left)
            if isinstance(small, s.Var):
                return small, large
    return None


def _square(node: s.Node) -> s.Term | None:
    """Return the a of ``least x. a < f(x)`` where f(x) ≥ x², so that ⌊√a⌋ + 1 is a solution."""
    match node:
        case s.Least(x, _, s.Less(target, rising)) if x not in target.free:
            return target if _least_power(rising, x) >= 2 else None
    return None


def _least_power(term: s.Term, x: s.Var) -> int:
    """Return a d for which term ≥ x^d whenever x ≥ 1, or -1 if the term may be 0."""
    match term:
        case s.Var():
            return 1 if term == x else -1
        case s.Numeral(value):
            return 0 if value else -1
        case s.Sum(terms):
            return max([_least_power(each, x) for each in terms])
        case s.Product(terms):
            powers = [_least_power(each, x) for each in terms]
            return -1 if -1 in powers else sum(powers)
    return -1
