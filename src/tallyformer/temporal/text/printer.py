"""Formulas and terms as text that parses back to the same meaning."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable

from tallyformer.core.words import quote
from tallyformer.temporal.nodes import (
    Ahead,
    Compare,
    Congruent,
    Constant,
    Here,
    IsSymbol,
    Mod,
    Named,
    Node,
    Prev,
    Satisfies,
    Scale,
    Truth,
    walk,
)

IF, IFF, IMPLIES, OR, AND, SINCE, NOT, COMPARE, SUM, PRODUCT, MINUS, ATOM = range(12)
"""Levels of precedence, loosest first."""

_INFIX = {"and": ("&&", AND), "or": ("||", OR), "implies": ("->", IMPLIES), "iff": ("<->", IFF)}
_COUNTS = {"count": "#", "average": "%", "count ahead": "#>"}
_LONGEST_REPEAT = 80  # a shared node with longer text gets a name, so text stays linear in the DAG
_LONGEST_LINE = 2000  # and so does any node this long, which keeps nesting in bounds


def spell(node: Node) -> str:
    """Spell an expression, or a definition's right-hand side. Other definitions appear by name."""
    root = node.operands[0] if isinstance(node.op, Named) else node
    nodes = walk([root])
    printer = Printer(nodes, {each: each.op.name for each in nodes if isinstance(each.op, Named)})
    return "\n".join([*printer.helpers, printer.text[root][0]])


class Printer:
    def __init__(self, nodes: list[Node], names: dict[Node, str]) -> None:
        self.text: dict[Node, tuple[str, int]] = {}  # with the level of its outermost operator
        self.bodies: dict[str, str] = {}
        self.helpers: list[str] = []
        self.taken = set(names.values())
        fresh = (name for k in itertools.count(1) if (name := f"_{k}") not in self.taken)
        uses = Counter(operand for node in nodes for operand in node.operands)
        bodies = {node.operands[0] for node in names}
        for node in nodes:
            text, level = self.text[node] = self._spell(node)
            longest = _LONGEST_REPEAT if uses[node] > 1 else _LONGEST_LINE
            inner = uses[node] > (node in bodies) and level != ATOM
            if node in names or (inner and len(text) > longest):
                name = names.get(node) or next(fresh)
                name += "()" if node.is_open else ""  # only a function can hold `here`
                self.bodies[name], self.text[node] = text, (name, ATOM)
                self.helpers += [] if node in names else [f"{name} = {text}"]

    def _at(self, level: int, nodes: Iterable[Node]) -> list[str]:
        """Return the nodes' texts, bracketed where they bind less tightly than the level."""
        texts = (self.text[node] for node in nodes)
        return [text if own >= level else f"({text})" for text, own in texts]

    def _spell(self, node: Node) -> tuple[str, int]:
        operands = node.operands
        match node.op:
            case Named():
                return self.text[operands[0]]
            case IsSymbol(symbol):
                return quote(symbol), ATOM
            case Truth(truth):
                return str(truth).lower(), ATOM
            case Constant(value):
                return str(value), MINUS if value < 0 else ATOM
            case Mod(2, 1) if "odd" not in self.taken:
                return "odd", ATOM
            case Mod(modulus, residue):
                return f"mod({modulus}, {residue})", ATOM
            case Here(0):
                return "here", ATOM
            case Here(distance):
                return _shifted("prev", "here", distance)
            case Prev(distance):
                return _shifted("prev", self._at(IF, operands)[0], distance)
            case Ahead(distance):
                return _shifted("ahead", self._at(IF, operands)[0], distance)
            case Congruent(modulus, residue):
                return f"mod({self._at(IF, operands)[0]}, {modulus}, {residue})", MINUS
            case Satisfies(predicate):
                name = getattr(predicate, "__name__", "predicate").strip("<>")
                return f"<{name}>({self._at(IF, operands)[0]})", MINUS
            case "min" | "max" | "initially":
                return f"{node.op}({', '.join(self._at(IF, operands))})", MINUS
            case "count" | "average" | "count ahead":
                return f"{_COUNTS[node.op]}[{self._at(IF, operands)[0]}]", MINUS
            case "since" | "until":
                return f" {node.op} ".join(self._at(NOT, operands)), SINCE
            case "not":
                negates_not = self.text[operands[0]][1] == NOT
                return "!" + self._at(NOT if negates_not else MINUS, operands)[0], NOT
            case Compare(relation):
                return f" {relation} ".join(self._at(SUM, operands)), COMPARE
            case Scale(factor):
                [operand] = self._at(MINUS, operands)
                return (f"-{operand}", MINUS) if factor == -1 else (f"{factor}*{operand}", PRODUCT)
            case "sum":
                rest = self._at(PRODUCT, operands[1:])
                signed = (f"- {text[1:]}" if text[0] == "-" else f"+ {text}" for text in rest)
                return " ".join([*self._at(SUM, operands[:1]), *signed]), SUM
            case "if":
                condition, then = self._at(IFF, operands[:2])
                return f"{then} if {condition} else {self._at(IF, operands[2:])[0]}", IF
            case "and" | "or" | "implies" | "iff":
                operator, level = _INFIX[node.op]
                groups_to_the_right = node.op == "implies"
                first = self._at(level + 1 if groups_to_the_right else level, operands[:1])
                return f" {operator} ".join(first + self._at(level + 1, operands[1:])), level


def _shifted(operator: str, operand: str, distance: int) -> tuple[str, int]:
    return f"{operator}({operand}, {distance})" if distance > 1 else f"{operator}({operand})", MINUS
