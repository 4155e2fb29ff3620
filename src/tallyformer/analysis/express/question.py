"""What `express` was asked, and which operators a program uses."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tallyformer.analysis.express.checker import Asked, Operators
from tallyformer.temporal.nodes import Here, IsSymbol, Mod, Node, Prev
from tallyformer.temporal.program import Program


@dataclass(frozen=True)
class Question:
    """The options of one call of `express`, and what it has learned of the language given."""

    asked: Asked = "verdict"
    plain: bool = False
    end_token: bool = False
    depth: int | None = None
    timeout: float = math.inf
    given: Program | None = None
    """The language, if it came as a program."""
    unnamed: str | None = None
    """The symbol that stands for all those that this program does not name."""


def operators_of(program: Program, end_token: bool) -> Operators:
    """Return the modulus and the look-back that a program needs.

    From an end token the word's last symbol is one place back. So there, each test of a symbol
    and each `prev` reaches one further, unless it is inside a count or `initially`.
    """
    reach: dict[Node, int] = {}
    from_end: dict[Node, int] = {}
    for node in program.nodes:
        reach[node] = max((reach[each] for each in node.operands), default=0)
        if isinstance(node.op, Prev):
            reach[node] += node.op.distance
        if isinstance(node.op, IsSymbol | Prev | Here) or any(x.is_open for x in node.operands):
            from_end[node] = reach[node] + 1
        elif node.counts or node.op == "initially":
            from_end[node] = reach[node]
        else:
            from_end[node] = max((from_end[each] for each in node.operands), default=0)
    distance = max(reach.values())
    if end_token:
        answers = [program.formula, *program.answering_lines.values()]
        distance = max(distance, *(from_end[each] for each in answers))
    moduli = (node.op.modulus for node in program.nodes if isinstance(node.op, Mod))
    return Operators(math.lcm(*moduli), distance)
