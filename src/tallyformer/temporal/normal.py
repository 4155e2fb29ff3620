"""Lowering a program to symbols, position predicates, Boolean gates and linear thresholds.

Equality becomes two thresholds. Conditionals, min and max become case splits. A comparison of
averages is multiplied through by ``#[true]``. A comparison with `here` becomes a case split
over the current symbol, unless one attention head can take it whole.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from itertools import chain, combinations
from typing import Never, cast

from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_CASES, MAX_EXPANSION, MAX_KEYS
from tallyformer.core.words import quote
from tallyformer.temporal import affine, gates, nodes
from tallyformer.temporal.affine import Affine, Cases, Counted, TooManyCasesError, total
from tallyformer.temporal.gates import (
    FALSE,
    TRUE,
    Barrier,
    Extra,
    GateTable,
    spell_gate,
    spell_literal,
)
from tallyformer.temporal.nodes import Node
from tallyformer.temporal.program import Program
from tallyformer.temporal.syntax import Formula, Term, common_unit

_THE_WAY = (
    "`eval` decides words, and `tallyformer hard` (in Python, `compile_hard`) builds a transformer "
    "with average-hard attention"
)
_LOOKS_AHEAD = f"this looks at later positions, which masked attention cannot see; {_THE_WAY}"
_TESTS_A_COUNT = f"a test of a count, other than a comparison, is outside C-RASP; {_THE_WAY}"


class Lowering(GateTable[Extra]):
    """A program's gates. A subclass may lower some operators to gates of an `Extra` kind.

    With ``faithful``, each named Boolean is a `Barrier` of its own. With ``keyed``, a comparison
    whose counts all need the same ``prev(here, k)`` is one `Inequality` with a `Key`.
    """

    def __init__(self, program: Program, *, faithful: bool = False, keyed: bool = False) -> None:
        super().__init__()
        self.program, self.faithful, self.keyed = program, faithful, keyed
        self._keys: dict[int, gates.Key] = {}
        self._split = 0  # cases made for `here`
        self.literals: dict[Node, int] = {}
        """The literal of every Boolean subformula that has a value by itself."""
        self.cases: dict[Node, Cases] = {}
        """The cases of every term that has at most `MAX_CASES`."""
        self._origins: dict[int, Node] = {}
        for node in program.nodes:
            known = len(self.gates)
            try:
                if isinstance(node, Term):
                    self.cases[node] = self._term(node)
                elif isinstance(node, Formula) and not node.is_open:
                    self.literals[node] = self._readable(self._formula(node))
            except TooManyCasesError:
                if isinstance(node, Formula):
                    raise node.error(
                        "conditionals, min and max split this comparison into more than the "
                        f"limit of {MAX_CASES:,} cases"
                    ) from None
            self._origins.update(dict.fromkeys(range(known + 1, len(self.gates) + 1), node))

    def __str__(self) -> str:
        program = self.program
        spell = partial(spell_gate, name=spell_literal, symbols=program.alphabet.symbols)
        lines = [
            f"g{number} = {spell(gate) if isinstance(gate, gates.Gate) else gate}"
            for number, gate in self.gates.items()
            if number != FALSE
        ]
        results = {
            name: node for name, node in program.definitions.items() if node in self.literals
        }
        lines += [f"{name} is {spell_literal(self.literals[x])}" for name, x in results.items()]
        for keyword, rules in (("next", program.next), ("output", program.outputs)):
            for symbol, rule in (rules or {}).items():
                lines.append(f"{keyword} {quote(symbol)} is {spell_literal(self.literals[rule])}")
        if program.outputs is None:
            lines.append(f"the word may end if {spell_literal(self.literals[program.formula])}")
        return "\n".join(lines)

    def error(self, number: int, message: str) -> TallyformerError:
        """Return a refusal that points at the text which a gate came from."""
        origin = self._origins.get(number)
        return TallyformerError(message) if origin is None else origin.error(message)

    def _readable(self, literal: int) -> int:
        """Return the literal, or for a negated barrier a new gate that reads the barrier."""
        negates_barrier = literal < 0 and isinstance(self.gates[-literal], Barrier)
        return self.add(Barrier(literal, None)) if negates_barrier else literal

    def _formula(self, node: Formula) -> int:
        operands = [self.literals[each] for each in node.operands if isinstance(each, Formula)]
        match node.op:
            case nodes.Named():
                number = len(self.literals)
                return self.add(Barrier(operands[0], number)) if self.faithful else operands[0]
            case nodes.IsSymbol(symbol):
                return self.add(gates.Symbols(frozenset([self.program.alphabet.index[symbol]])))
            case nodes.Truth(truth):
                return TRUE if truth else FALSE
            case nodes.Mod(1, _):
                return self.at_least_zero({TRUE: 1}, -1)
            case nodes.Mod(modulus, residue):
                return self.add(gates.Residue(modulus, residue))
            case nodes.Prev(distance):
                return self._previous(operands[0], distance)
            case "initially":
                is_first = -self.at_least_zero({TRUE: 1}, -2)
                return self.at_least_zero({self.conjunction([is_first, operands[0]]): 1}, -1)
            case "since":
                stays, starts = operands
                return self.add(gates.Since(self.conjunction([stays, -starts]), starts))
            case nodes.Ahead() | "until":
                raise node.error(_LOOKS_AHEAD)
            case nodes.Congruent() | nodes.Satisfies():
                raise node.error(_TESTS_A_COUNT)
            case nodes.Here():
                raise AssertionError("`here` has a value only inside a count")
            case nodes.Compare(relation):
                left, right = map(self._cases_of, node.operands)
                averaged = common_unit(node.operands) == "average"
                return self.disjunction(
                    self.conjunction([guard, self._related_to_zero(difference, relation, averaged)])
                    for difference, guard in self._sum([left, affine.scaled(right, -1)]).items()
                )
            case "not" | "and" | "or" | "implies" | "iff":
                return self._connected(node.op, operands)

    def _previous(self, literal: int, distance: int) -> int:
        if literal == FALSE or not distance:
            return literal
        return self.add(gates.Previous(literal, distance))

    def _connected(self, connective: nodes.Connective, operands: list[int]) -> int:
        match connective:
            case "not":
                return -operands[0]
            case "and":
                return self.conjunction(operands)
            case "or":
                return self.disjunction(operands)
            case "implies":
                return self.disjunction([-operands[0], operands[1]])
            case "iff":
                return reduce(lambda left, right: -self.exclusive_or(left, right), operands)

    def _related_to_zero(self, value: Affine, relation: nodes.Relation, averaged: bool) -> int:
        if relation in ("<", ">", "!="):
            return -self._related_to_zero(value, nodes.OPPOSITE[relation], averaged)
        signs = {">=": [1], "<=": [-1], "==": [1, -1]}[relation]
        return self.conjunction(self._nonnegative(value.times(s), averaged) for s in signs)

    def _nonnegative(self, value: Affine, averaged: bool) -> int:
        if averaged:
            times_length = Affine(((Counted(TRUE), value.constant.numerator),))
            value = total(
                [value._replace(constant=0).times(value.constant.denominator), times_length]
            )
        constant = math.floor(value.constant)
        keys = {counted.distances for counted, _ in value.terms}
        if self.keyed and len(keys) == 1 and len(distances := keys.pop()) == 1:
            coefficients = {counted.literal: a for counted, a in value.terms}
            return self.at_least_zero(coefficients, constant, self._key(distances[0]))
        return self._tested(value, partial(self.at_least_zero, constant=constant))

    def _key(self, distance: int) -> gates.Key:
        if distance not in self._keys:
            size = self.program.alphabet.other
            with_digit = (
                (k for k in range(size) if k + 1 >> d & 1) for d in range(size.bit_length())
            )
            own = tuple(self.add(gates.Symbols(frozenset(ids))) for ids in with_digit)
            earlier = tuple(self._previous(digit, distance) for digit in own)
            self._keys[distance] = gates.Key(distance, own, earlier)
        return self._keys[distance]

    def _tested(self, value: Affine, test: Callable[[dict[int, int]], int]) -> int:
        """Return the literal that ``test`` makes of the value's coefficients, by counted literal.

        With `here`, there is a case for each current symbol. The empty word has none, and there
        every count is 0.
        """
        if not any(counted.distances for counted, _ in value.terms):
            return test({counted.literal: a for counted, a in value.terms})
        size = self.program.alphabet.other
        self._split += size * len(value.terms)
        if self._split > MAX_EXPANSION:
            raise TallyformerError(
                f"split by symbol, `here` is past the limit of {MAX_EXPANSION:,} parts"
            )
        as_on_empty, exceptions = (1 if test({}) == TRUE else -1), []
        for symbol in range(size):
            is_current = self.add(gates.Symbols(frozenset([symbol])))
            coefficients: dict[int, int] = defaultdict(int)
            for (literal, distances), a in value.terms:
                matches = (self._previous(is_current, distance) for distance in distances)
                coefficients[self.conjunction([literal, *matches])] += a
            exceptions.append(self.conjunction([is_current, -as_on_empty * test(coefficients)]))
        return -as_on_empty * self.disjunction(exceptions)

    def _count_ahead(self, node: Term) -> Affine:
        raise node.error(_LOOKS_AHEAD)

    def _count(self, node: Term) -> Affine:
        """Return a count, by inclusion and exclusion over which of the `here` in it hold."""
        [body] = node.operands
        if not body.is_open:
            return total([Affine(((Counted(self.literals[body]), 1),))])
        parts = nodes.walk([body], only=lambda part: part.is_open)
        distances = sorted({part.op.distance for part in parts if isinstance(part.op, nodes.Here)})
        if len(distances) > MAX_KEYS:
            raise node.error(
                f"this count has `here` at more than the limit of {MAX_KEYS} distances"
            )
        terms = []
        for holding in _subsets(distances):
            literals: dict[Node, int] = {}
            for part in parts:
                operands = [literals[x] if x.is_open else self.literals[x] for x in part.operands]
                if isinstance(part.op, nodes.Here):
                    literals[part] = TRUE if part.op.distance in holding else FALSE
                else:  # a node refuses any other operator over `here`
                    literals[part] = self._connected(cast(nodes.Connective, part.op), operands)
            for more in _subsets([d for d in distances if d not in holding]):
                matched = tuple(sorted(holding + more))
                terms.append((Counted(literals[body], matched), (-1) ** len(more)))
        return total([Affine(tuple(terms))])

    def _cases_of(self, node: Node) -> Cases:
        if node not in self.cases:
            raise TooManyCasesError
        return self.cases[node]

    def _term(self, node: Term) -> Cases:
        operands = [self._cases_of(each) for each in node.operands if isinstance(each, Term)]
        match node.op:
            case nodes.Constant(value):
                return {Affine(constant=value): TRUE}
            case "count" | "average":
                return {self._count(node): TRUE}
            case "count ahead":
                return {self._count_ahead(node): TRUE}
            case nodes.Named():
                return operands[0]
            case nodes.Scale(factor):
                return affine.scaled(operands[0], factor)
            case "sum":
                return self._sum(operands)
            case "if":
                condition = self.literals[node.operands[0]]
                return self._merged(
                    (value, [side, guard])
                    for side, cases in zip((condition, -condition), operands, strict=True)
                    for value, guard in cases.items()
                )
            case "min" | "max":
                if all(len(cases) == 1 for cases in operands):
                    return self._merged(self._extreme(node, [*chain.from_iterable(operands)], []))
                return reduce(partial(self._extreme_of_two, node), operands)

    def _extreme_of_two(self, node: Term, first: Cases, second: Cases) -> Cases:
        return self._merged(
            case
            for (left, if_left), (right, if_right) in affine.pairs(first, second)
            for case in self._extreme(node, [left, right], [if_left, if_right])
        )

    def _extreme(
        self, node: Term, values: list[Affine], guards: list[int]
    ) -> Iterator[tuple[Affine, list[int]]]:
        """Yield each value, with the literals that all hold where it is the `min` or the `max`.

        A tie goes to one of the values, so exactly one is chosen at each position.
        """
        if len(values) ** 2 > MAX_EXPANSION:
            raise TooManyCasesError
        beats: list[list[int]] = [[] for _ in values]
        for (i, left), (j, right) in combinations(enumerate(values), 2):
            larger = self._nonnegative(total([left, right.times(-1)]), node.unit == "average")
            beats[i].append(larger if node.op == "max" else -larger)
            beats[j].append(-beats[i][-1])
        return ((value, guards + wins) for value, wins in zip(values, beats, strict=True))

    def _sum(self, summands: list[Cases]) -> Cases:
        result = {total(value for cases in summands if len(cases) == 1 for value in cases): TRUE}
        for cases in summands:
            if len(cases) > 1:
                result = self._merged(
                    (total([left, right]), [if_left, if_right])
                    for (left, if_left), (right, if_right) in affine.pairs(result, cases)
                )
        return result

    def _merged(self, cases: Iterable[tuple[Affine, list[int]]]) -> Cases:
        """Drop impossible cases and join those with one value, so k indicators sum to k + 1."""
        guards: dict[Affine, list[int]] = defaultdict(list)
        for value, conditions in cases:
            if (guard := self.conjunction(conditions)) != FALSE:
                guards[value].append(guard)
            if len(guards) > MAX_CASES:
                raise TooManyCasesError
        return {value: self.disjunction(each) for value, each in guards.items()}


class NormalForm(Lowering[Never]):
    """The gates of a program that a softmax transformer can follow."""


def _subsets(items: list[int]) -> Iterator[tuple[int, ...]]:
    return chain.from_iterable(combinations(items, size) for size in range(len(items) + 1))
