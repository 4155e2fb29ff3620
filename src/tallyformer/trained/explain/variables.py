"""The values of a program that a part of a model might hold, and the program with some swapped."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tallyformer.core.words import Truths
from tallyformer.temporal.evaluator import Column, Evaluator
from tallyformer.temporal.nodes import Compare, Constant, IsSymbol, Named, Node, Truth, walk
from tallyformer.temporal.program import Program
from tallyformer.temporal.rules import Rules
from tallyformer.temporal.syntax import FALSE, TRUE, Term, common_unit
from tallyformer.trained.explain.examples import Examples

Swaps = Mapping[Node, tuple[Truths, Column]]
"""For some nodes, where they are set from outside, and to what. Both are [word, place]."""


class Variable(NamedTuple):
    """A formula, a count, or the difference between the two sides of a comparison."""

    name: str
    nodes: tuple[Node, ...]
    """What a swap of it sets: each copy of it, or for a difference each comparison of it."""
    is_difference: bool = False

    @property
    def is_count(self) -> bool:
        return self.is_difference or isinstance(self.nodes[0], Term)

    @property
    def is_named(self) -> bool:
        return isinstance(self.nodes[0].op, Named)


def variables_of(program: Program) -> list[Variable]:
    """Return the variables, each after those that it is computed from.

    A family of definitions, such as one for each symbol, is left out with what is inside or
    just around it.
    """
    names = {node: name for name, node in program.definitions.items()}
    roots = [*names, *(program.answering_lines.values() if program.outputs is None else ())]
    roots += [rule for _, rule in program.output_lines]
    nodes = [n for n in walk(roots, lambda n: "[" not in names.get(n, "")) if not n.is_open]
    bodies = {node.operands[0] for node in names}
    sides = {x for n in nodes if isinstance(n.op, Compare) for x in n.operands if x.operands}
    copies: dict[tuple[str, bool], list[Node]] = {}
    for node in nodes:
        if isinstance(node.op, Compare) and (name := _difference(program, node)):
            copies.setdefault((name, True), []).append(node)
        is_plain = isinstance(node.op, IsSymbol | Truth) or node.op == "not"
        is_step = isinstance(node, Term) and not (node.counts or node in names or node in sides)
        if not (is_plain or is_step or node in bodies or re.search(r"\w\[", program.spell(node))):
            copies.setdefault((program.spell(node), False), []).append(node)
    return [Variable(name, tuple(own), kind) for (name, kind), own in copies.items()]


def _difference(program: Program, comparison: Node) -> str:
    """Return the text of the left side less the right, without a side that is a constant."""
    sides = [side for side in comparison.operands if not isinstance(side.op, Constant)]
    if len(sides) < 2:
        return "".join(map(program.spell, sides))
    left, right = map(program.spell, sides)
    needs_brackets = sides[1].op in ("sum", "if") or right.startswith("-")
    if sides[0].op == "if":
        left = f"({left})"
    return f"{left} - ({right})" if needs_brackets else f"{left} - {right}"


class Values(Evaluator):
    """This has a program's values at the places of some words, and its answers after swaps."""

    def __init__(self, program: Rules, examples: Examples) -> None:
        super().__init__(program)
        starts = np.cumsum(examples.lengths) - examples.lengths
        self._index = np.maximum(starts[:, None] + examples.positions, 0)
        is_symbol = np.arange(examples.rows.shape[1]) < examples.lengths[:, None]
        self._plain = self.read(examples.rows[is_symbol], np.nonzero(is_symbol)[1] + 1)

    @staticmethod
    def of(variables: Iterable[Variable], program: Program, examples: Examples) -> Values:
        """Return the values of these variables alone, which may be a small part of the program."""
        nodes = [node for variable in variables for node in variable.nodes]
        return Values(Rules(TRUE, alphabet=program.alphabet.symbols, definitions=nodes), examples)

    def node(self, node: Node) -> Column:
        """Return its values as [word, place]. They mean nothing at a place without a position."""
        return np.asarray(self._plain[node][self._index])

    def variable(self, variable: Variable) -> Column:
        node, self.values = variable.nodes[0], self._plain
        if not variable.is_difference:
            return self.node(node)
        left, right = (self._in_unit(side, common_unit(node.operands)) for side in node.operands)
        return np.asarray((left - right)[self._index])

    def answers(self, swaps: Swaps, labels: Sequence[str]) -> Truths:
        """Return [word, place, answer]: each of a tagger's labels, or what follows, and the end."""
        self.values, moved = dict(self._plain), set[Node]()
        for node in self.program.nodes:
            if not moved.isdisjoint(node.operands):
                self.values[node] = self._evaluate(node)
                moved.add(node)
            if node in swaps:
                where, values = swaps[node]
                self.values[node] = self.values[node].copy()
                self.values[node][self._index[where]] = values[where]
                moved.add(node)
        rules = [*(self.program.next or {}).values(), self.program.formula]
        if self.program.outputs is not None:
            self.values[FALSE] = np.zeros_like(self.values[self.program.formula])
            rules = [self.program.outputs.get(label, FALSE) for label in labels]
        return np.stack([self.values[rule] for rule in rules], axis=-1)[self._index]
