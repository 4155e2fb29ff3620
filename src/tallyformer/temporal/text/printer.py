"""Formulas and terms as text that parses back to the same meaning."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable

from tallyformer.core.words import quote
from tallyformer.temporal import nodes
from tallyformer.temporal.nodes import Named, Node
from tallyformer.temporal.text import surface as s
from tallyformer.temporal.text.surface import AND, ATOM, IF, IFF, IMPLIES, MINUS, OR

_INFIX = {"and": ("&&", AND), "or": ("||", OR), "implies": ("->", IMPLIES), "iff": ("<->", IFF)}
_COUNTS = {"count": "#", "average": "%", "count ahead": "#>"}
_LONGEST_REPEAT = 80  # a shared node with longer text gets a name, so text stays linear in the DAG
_LONGEST_LINE = 2000  # and so does any node this long, which keeps nesting in bounds


def spell(node: Node) -> str:
    """Spell an expression, or a definition's right-hand side. Other definitions appear by name."""
    root = node.operands[0] if isinstance(node.op, Named) else node
    parts = nodes.walk([root])
    printer = Printer(parts, {each: each.op.name for each in parts if isinstance(each.op, Named)})
    return "\n".join([*printer.helpers, printer.text[root][0]])


class Printer:
    def __init__(self, parts: list[Node], names: dict[Node, str]) -> None:
        self.text: dict[Node, tuple[str, int]] = {}  # with the level of its outermost operator
        self.bodies: dict[str, str] = {}
        self.helpers: list[str] = []
        self.taken = set(names.values())
        fresh = (name for k in itertools.count(1) if (name := f"_{k}") not in self.taken)
        uses = Counter(operand for node in parts for operand in node.operands)
        bodies = {node.operands[0] for node in names}
        for node in parts:
            text, level = self.text[node] = self._spell(node)
            longest = _LONGEST_REPEAT if uses[node] > 1 else _LONGEST_LINE
            inner = uses[node] > (node in bodies) and level != ATOM
            if node in names or (inner and len(text) > longest):
                name = names.get(node) or next(fresh)
                name += "()" if node.is_open else ""  # only a function can hold `here`
                self.bodies[name], self.text[node] = text, (name, ATOM)
                self.helpers += [] if node in names else [f"{name} = {text}"]

    def _at(self, level: int, parts: Iterable[Node]) -> list[str]:
        """Return the nodes' texts, bracketed where they bind less tightly than the level."""
        texts = (self.text[node] for node in parts)
        return [text if own >= level else f"({text})" for text, own in texts]

    def _spell(self, node: Node) -> tuple[str, int]:
        operands = node.operands
        match node.op:
            case Named():
                return self.text[operands[0]]
            case nodes.IsSymbol(symbol):
                return quote(symbol), ATOM
            case nodes.Truth(truth):
                return str(truth).lower(), ATOM
            case nodes.Constant(value):
                return str(value), MINUS if value < 0 else ATOM
            case nodes.Mod(2, 1) if "odd" not in self.taken:
                return "odd", ATOM
            case nodes.Mod(modulus, residue):
                return f"mod({modulus}, {residue})", ATOM
            case nodes.Here(0):
                return "here", ATOM
            case nodes.Here(distance):
                return _shifted("prev", "here", distance)
            case nodes.Prev(distance):
                return _shifted("prev", self._at(IF, operands)[0], distance)
            case nodes.Ahead(distance):
                return _shifted("ahead", self._at(IF, operands)[0], distance)
            case nodes.Congruent(modulus, residue):
                return f"mod({self._at(IF, operands)[0]}, {modulus}, {residue})", MINUS
            case nodes.Satisfies(predicate):
                name = getattr(predicate, "__name__", "predicate").strip("<>")
                return f"<{name}>({self._at(IF, operands)[0]})", MINUS
            case "min" | "max" | "initially":
                return f"{node.op}({', '.join(self._at(IF, operands))})", MINUS
            case "count" | "average" | "count ahead":
                return f"{_COUNTS[node.op]}[{self._at(IF, operands)[0]}]", MINUS
            case "since" | "until":
                return f" {node.op} ".join(self._at(s.NOT, operands)), s.SINCE
            case "not":
                negates_not = self.text[operands[0]][1] == s.NOT
                return "!" + self._at(s.NOT if negates_not else MINUS, operands)[0], s.NOT
            case nodes.Compare(relation):
                return f" {relation} ".join(self._at(s.SUM, operands)), s.COMPARE
            case nodes.Scale(factor):
                [operand] = self._at(MINUS, operands)
                if factor == -1:
                    return f"-{operand}", MINUS
                return f"{factor}*{operand}", s.PRODUCT
            case "sum":
                rest = self._at(s.PRODUCT, operands[1:])
                signed = (f"- {text[1:]}" if text[0] == "-" else f"+ {text}" for text in rest)
                return " ".join([*self._at(s.SUM, operands[:1]), *signed]), s.SUM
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
