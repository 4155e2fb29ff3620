"""The constant-depth circuit of a sentence, for words of one length.

A quantifier becomes an AND or OR over its range, and a count becomes threshold gates. A term has
polynomially many values, with a wire for each that says whether it is the value. So the depth
depends only on the formula, and the size is polynomial in the length. Parts that cannot depend on
the symbols are evaluated, and leave no gate.
"""

from __future__ import annotations

import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Literal, NamedTuple

from tallyformer.core.budget import Budget, Meter
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_WIRES
from tallyformer.core.words import Alphabet, Word
from tallyformer.firstorder import syntax as s
from tallyformer.firstorder.document import Document
from tallyformer.firstorder.evaluation.checker import Checker
from tallyformer.firstorder.logic import as_definition
from tallyformer.firstorder.recursion import deep_recursion

_FALSE, _TRUE = 0, 1

Values = dict[int, int]
"""For each value that a term may take, the gate that is true when it does."""

_OPERATIONS: dict[type, Callable[[int, int], int]] = {
    s.Sum: operator.add,
    s.Product: operator.mul,
    s.Equal: operator.eq,
    s.Less: operator.lt,
    s.Bit: lambda number, index: number >> index & 1,
}


class Gate(NamedTuple):
    """A gate reads earlier gates, by number. With none, an OR is false and an AND true."""

    kind: Literal["input", "not", "and", "or", "threshold"]
    inputs: tuple[int, ...] = ()
    least: int = 0
    """A threshold gate is true if at least this many inputs are."""
    test: tuple[int, str] | None = None
    """An input gate is true if the word has, at this position, this symbol."""


@dataclass(frozen=True, repr=False)
class Circuit:
    """Gates in order of evaluation. The last is the output."""

    gates: tuple[Gate, ...]
    length: int
    alphabet: Alphabet

    @property
    def size(self) -> int:
        """Return the number of gates, not counting inputs."""
        return sum(gate.kind != "input" for gate in self.gates)

    @property
    def wires(self) -> int:
        return sum(len(gate.inputs) for gate in self.gates)

    @property
    def threshold_gates(self) -> int:
        return sum(gate.kind == "threshold" for gate in self.gates)

    @cached_property
    def depth(self) -> int:
        """Return the most gates, negations included, on a path from an input to the output."""
        depths: list[int] = []
        for gate in self.gates:
            depths.append(max((depths[k] + 1 for k in gate.inputs), default=0))
        return depths[-1]

    def accepts(self, word: Word) -> bool:
        self.alphabet.encode(word)  # refuses a symbol outside a closed alphabet
        symbols = self.alphabet.split(word)
        if len(symbols) != self.length:
            raise TallyformerError(f"this circuit reads {self.length} symbols, not {len(symbols)}")
        values: list[bool] = []
        for gate in self.gates:
            if gate.test is not None:
                values.append(symbols[gate.test[0]] == gate.test[1])
            else:
                needed = {"and": len(gate.inputs), "threshold": gate.least}.get(gate.kind, 1)
                reached = sum(values[k] for k in gate.inputs) >= needed
                values.append(reached != (gate.kind == "not"))
        return values[-1]

    def __repr__(self) -> str:
        return f"<Circuit for length {self.length}: size {self.size}, depth {self.depth}>"


def circuit(document: Document, length: int, *, budget: Budget | None = None) -> Circuit:
    """Return the circuit of the document's sentence. It has threshold gates only if that counts.

    The budget applies to each part that is evaluated instead of wired.
    """
    if not isinstance(length, int) or not 0 <= length <= MAX_WIRES:
        raise TallyformerError(
            f"a length is a whole number from 0 to {MAX_WIRES:,}, not {length!r}"
        )
    wiring = _Wiring(length, Checker(budget=budget))
    with deep_recursion():
        output = wiring.truth(document.sentence.body, {})
    return Circuit(_feeding(wiring.gates, output), length, document.alphabet)


def _feeding(gates: Sequence[Gate], output: int) -> tuple[Gate, ...]:
    """Return the output and the gates that it depends on, renumbered."""
    needed = {output}
    for number in range(output, -1, -1):
        if number in needed:
            needed.update(gates[number].inputs)
    numbers = {old: new for new, old in enumerate(sorted(needed))}
    return tuple(
        gates[k]._replace(inputs=tuple(numbers[i] for i in gates[k].inputs)) for k in numbers
    )


class _Wiring:
    def __init__(self, length: int, checker: Checker) -> None:
        self.gates = [Gate("or"), Gate("and")]
        self._numbers: dict[Gate, int] = {}
        self._length, self._structure = length, checker.on_length(length)
        self._known: dict[tuple[s.Node, tuple[int, ...]], Values] = {}
        self._definitions: dict[s.Node, s.Definition] = {}
        refusal = f"the circuit is past the limit of {MAX_WIRES:,} wires"
        self._meter = Meter(Budget(steps=MAX_WIRES), refusal)

    def truth(self, node: s.Node, env: Mapping[s.Var, int]) -> int:
        return self._values(node, env).get(1, _FALSE)

    def _values(self, node: s.Node, env: Mapping[s.Var, int]) -> Values:
        """Return a gate for each of the node's values. A formula has only the value 1."""
        self._meter.spend(1)
        if isinstance(node, s.Var):
            return {env[node]: _TRUE}
        key = node, tuple([env[variable] for variable in node.free])
        if key not in self._known:
            if not node.reads_word:
                result = {self._evaluated(node, env): _TRUE}
            elif isinstance(node, s.Term):
                result = self._term(node, env)
            else:
                result = {1: self._formula(node, env)}
            self._known[key] = result
        return self._known[key]

    def _evaluated(self, node: s.Node, env: Mapping[s.Var, int]) -> int:
        if node not in self._definitions:
            self._definitions[node] = as_definition(node)
        whole = self._definitions[node]
        return self._structure.evaluate(whole, *[env[p] for p in whole.parameters])

    def _formula(self, node: s.Node, env: Mapping[s.Var, int]) -> int:
        match node:
            case s.Symbol(symbol, position):
                places = self._values(position, env)
                tests = {at: Gate("input", test=(at, symbol)) for at in places if at < self._length}
                return self._or([self._and([places[at], self._add(tests[at])]) for at in tests])
            case s.Equal(left, right):
                a, b = self._values(left, env), self._values(right, env)
                return self._or([self._and([a[v], b[v]]) for v in a.keys() & b.keys()])
            case s.Less(left, right) | s.Bit(left, right):
                a, b = self._values(left, env), self._values(right, env)
                return self._combined(_OPERATIONS[type(node)], a, b).get(1, _FALSE)
            case s.Not(operand):
                return self._not(self.truth(operand, env))
            case s.And(operands) | s.Or(operands):
                inputs, is_and = [], isinstance(node, s.And)
                for operand in operands:
                    inputs.append(self.truth(operand, env))
                    if inputs[-1] == (_FALSE if is_and else _TRUE):
                        break
                return self._and(inputs) if is_and else self._or(inputs)
            case s.Iff(first, second):
                both = [self.truth(first, env), self.truth(second, env)]
                return self._or([self._and(both), self._not(self._or(both))])
            case s.Exists() | s.ExistsBelow():
                return self._or([self._and(pair) for pair in self._range(node, env)])
            case s.Forall() | s.ForallBelow():
                pairs = self._range(node, env)
                return self._and([self._or([self._not(inside), holds]) for inside, holds in pairs])
            case s.Most():
                members = [holds for _, holds in self._range(node, env)]
                return self._at_least(self._length // 2 + 1, members)
        return self._substituted(node, env).get(1, _FALSE)

    def _term(self, node: s.Term, env: Mapping[s.Var, int]) -> Values:
        match node:
            case s.Sum(terms) | s.Product(terms):
                operation = _OPERATIONS[type(node)]
                operands = [self._values(term, env) for term in terms]
                return reduce(lambda a, b: self._combined(operation, a, b), operands)
            case s.Count() | s.CountBelow():
                members = [self._and(pair) for pair in self._range(node, env)]
                steps = [self._at_least(k, members) for k in range(len(members) + 2)]
                exact = [self._and([a, self._not(b)]) for a, b in itertools.pairwise(steps)]
                return self._merged(enumerate(exact))
            case s.Least():
                members = [self._and(pair) for pair in self._range(node, env)]
                first = [
                    self._and([m, self._not(self._or(members[:k]))]) for k, m in enumerate(members)
                ]
                return self._merged([*enumerate(first), (0, self._not(self._or(members)))])
            case s.Choice(condition, then, otherwise):
                holds = self.truth(condition, env)
                branches = [(holds, then), (self._not(holds), otherwise)]
                return self._cases([(gate, term, env) for gate, term in branches])
        return self._substituted(node, env)

    def _substituted(self, node: s.Node, env: Mapping[s.Var, int]) -> Values:
        """Expand a call or a ``let``: the body once for each choice of the values put into it."""
        if isinstance(node, s.Call):
            variables, terms, body = node.definition.parameters, node.children, node.definition.body
        else:
            variables, terms, body = node.binds, node.children[:1], node.children[1]
        cases = []
        for choice in itertools.product(*[self._values(term, env).items() for term in terms]):
            inner = {**env, **{x: value for x, (value, _) in zip(variables, choice, strict=True)}}
            cases.append((self._and([gate for _, gate in choice]), body, inner))
        return self._cases(cases)

    def _cases(self, cases: Sequence[tuple[int, s.Node, Mapping[s.Var, int]]]) -> Values:
        """Return the value of whichever node has its gate true."""
        return self._merged(
            [
                (value, self._and([chosen, gate]))
                for chosen, node, env in cases
                if chosen != _FALSE
                for value, gate in self._values(node, env).items()
            ]
        )

    def _range(self, node: s.Node, env: Mapping[s.Var, int]) -> list[list[int]]:
        """Return, for each tuple of a binder, whether it is in range and whether the body holds."""
        *written, body = node.children
        limits = [self._values(limit, env) for limit in written] or [{self._length: _TRUE}]
        self._meter.spend(reduce(operator.mul, [max(limit) + 1 for limit in limits]))
        pairs = []
        for values in itertools.product(*[range(max(limit)) for limit in limits]):
            inside = [
                self._or([gate for end, gate in limit.items() if value < end])
                for value, limit in zip(values, limits, strict=True)
            ]
            inner = {**env, **dict(zip(node.binds, values, strict=True))}
            pairs.append([self._and(inside), self.truth(body, inner)])
        return pairs

    def _combined(self, operation: Callable[[int, int], int], a: Values, b: Values) -> Values:
        self._meter.spend(len(a) * len(b))
        return self._merged([(operation(x, y), self._and([a[x], b[y]])) for x in a for y in b])

    def _merged(self, cases: Iterable[tuple[int, int]]) -> Values:
        gates: dict[int, list[int]] = defaultdict(list)
        for value, gate in cases:
            if gate != _FALSE:
                gates[value].append(gate)
        return {value: self._or(each) for value, each in gates.items()}

    # Gates, shared and simplified

    def _add(self, gate: Gate) -> int:
        if gate not in self._numbers:
            self._numbers[gate] = len(self.gates)
            self.gates.append(gate)
        return self._numbers[gate]

    def _not(self, number: int) -> int:
        if number in (_FALSE, _TRUE):
            return _TRUE - number
        gate = self.gates[number]
        return gate.inputs[0] if gate.kind == "not" else self._add(Gate("not", (number,)))

    def _and(self, inputs: Sequence[int]) -> int:
        return self._joined("and", inputs, neutral=_TRUE)

    def _or(self, inputs: Sequence[int]) -> int:
        return self._joined("or", inputs, neutral=_FALSE)

    def _joined(self, kind: Literal["and", "or"], inputs: Sequence[int], neutral: int) -> int:
        self._meter.spend(len(inputs))
        rest = set(inputs) - {neutral}
        if self._not(neutral) in rest:
            return self._not(neutral)
        if len(rest) > 1:
            return self._add(Gate(kind, tuple(sorted(rest))))
        return min(rest, default=neutral)

    def _at_least(self, k: int, inputs: Sequence[int]) -> int:
        self._meter.spend(len(inputs))
        rest = tuple(sorted(number for number in inputs if number > _TRUE))
        k -= inputs.count(_TRUE)
        if not 0 < k <= len(rest):
            return _TRUE if k <= 0 else _FALSE
        return self._add(Gate("threshold", rest, k))
