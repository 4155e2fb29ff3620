"""Formulas and programs as text that parses back to the same meaning."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from tallyformer.core.words import quote
from tallyformer.temporal.expressions import (
    AND,
    ATOM,
    COMPARE,
    IF,
    IFF,
    IMPLIES,
    MINUS,
    NOT,
    OR,
    PRODUCT,
    SUM,
)
from tallyformer.temporal.syntax import Node, walk

if TYPE_CHECKING:
    from tallyformer.temporal.program import Program

_INFIX = {"and": ("&&", AND), "or": ("||", OR), "implies": ("->", IMPLIES), "iff": ("<->", IFF)}
_LONGEST_REPEAT = 80  # a shared node with longer text gets a name, so text stays linear in the DAG
_LONGEST_LINE = 2000  # and so does any node this long, which keeps nesting in bounds


def spell(node: Node) -> str:
    """One expression, or a definition's right-hand side. Other definitions appear by name."""
    root = node.operands[0] if node.op == "name" else node
    nodes = walk([root])
    printer = _Printer(nodes, {each: each.value for each in nodes if each.op == "name"})
    return "\n".join([*printer.helpers, printer.text[root][0]])


def spell_nodes(program: Program) -> dict[Node, str]:
    """Every node of a program as it appears inside another: a definition, by its name."""
    printer = _Printer(program.nodes, {node: name for name, node in program.definitions.items()})
    return {node: text for node, (text, _) in printer.text.items()}


def spell_program(program: Program) -> str:
    printer = _Printer(program.nodes, {node: name for name, node in program.definitions.items()})
    lines = [f"{name} = {body}" for name, body in printer.bodies.items()]
    if program.alphabet.closed:
        lines.insert(0, " ".join(["alphabet", *map(quote, program.alphabet.symbols)]))
    deciding = printer.text[program.formula][0]
    if program.next is not None:
        lines += [f"next {quote(a)} = {printer.text[rule][0]}" for a, rule in program.next.items()]
        lines.append(f"next end = {deciding}")
    elif next(reversed(printer.bodies), None) != deciding:
        lines.append(deciding)
    return "\n".join(lines) + "\n"


class _Printer:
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
                self.bodies[name], self.text[node] = text, (name, ATOM)
                self.helpers += [] if node in names else [f"{name} = {text}"]

    def _at(self, level: int, nodes: Iterable[Node]) -> list[str]:
        """The nodes' texts, bracketed where they bind less tightly than the level."""
        texts = (self.text[node] for node in nodes)
        return [text if own >= level else f"({text})" for text, own in texts]

    def _spell(self, node: Node) -> tuple[str, int]:
        operands, value = node.operands, node.value
        match node.op:
            case "name":
                return self.text[operands[0]]
            case "symbol":
                return quote(value), ATOM
            case "truth" | "constant":
                return str(value).lower(), MINUS if value < 0 else ATOM
            case "mod":
                is_odd = value == (2, 1) and "odd" not in self.taken
                return "odd" if is_odd else f"mod{value}", ATOM
            case "prev" | "min" | "max":
                distance = [str(value)] if node.op == "prev" and value > 1 else []
                return f"{node.op}({', '.join(self._at(IF, operands) + distance)})", MINUS
            case "count" | "average":
                return f"{'#' if node.op == 'count' else '%'}[{self._at(IF, operands)[0]}]", MINUS
            case "not":
                negates_not = self.text[operands[0]][1] == NOT
                return "!" + self._at(NOT if negates_not else MINUS, operands)[0], NOT
            case "compare":
                return f" {value} ".join(self._at(SUM, operands)), COMPARE
            case "scale":
                [operand] = self._at(MINUS, operands)
                return (f"-{operand}", MINUS) if value == -1 else (f"{value}*{operand}", PRODUCT)
            case "sum":
                rest = self._at(PRODUCT, operands[1:])
                signed = (f"- {text[1:]}" if text[0] == "-" else f"+ {text}" for text in rest)
                return " ".join([*self._at(SUM, operands[:1]), *signed]), SUM
            case "if":
                condition, then = self._at(IFF, operands[:2])
                return f"{then} if {condition} else {self._at(IF, operands[2:])[0]}", IF
            case _:
                operator, level = _INFIX[node.op]
                first = self._at(level + (node.op == "implies"), operands[:1])
                return f" {operator} ".join(first + self._at(level + 1, operands[1:])), level
