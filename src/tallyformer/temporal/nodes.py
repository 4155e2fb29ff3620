"""The graph of a program as plain data: an operator at each node, applied to its operands.

Nodes are immutable, compare by identity, and may be shared. Nothing recurses on them: use `walk`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal, NamedTuple, get_args

from tallyformer.core.errors import SourceText, TallyformerError
from tallyformer.core.graphs import parts_first

Relation = Literal["==", "!=", "<", "<=", ">", ">="]
RELATIONS: dict[Relation, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
OPPOSITE: dict[Relation, Relation] = {"==": "!=", "<": ">=", ">": "<="}
OPPOSITE |= {opposite: relation for relation, opposite in OPPOSITE.items()}


@dataclass(frozen=True)
class Named:
    name: str


@dataclass(frozen=True)
class IsSymbol:
    symbol: str


@dataclass(frozen=True)
class Truth:
    value: bool


@dataclass(frozen=True)
class Mod:
    modulus: int
    residue: int


@dataclass(frozen=True)
class Prev:
    distance: int


@dataclass(frozen=True)
class Ahead:
    distance: int


@dataclass(frozen=True)
class Here:
    """The symbol ``distance`` before the counted position is the one where the count is taken."""

    distance: int


@dataclass(frozen=True)
class Congruent:
    """The operand, a count, is ``residue`` modulo ``modulus``."""

    modulus: int
    residue: int


@dataclass(frozen=True)
class Satisfies:
    predicate: Callable[[int], object]


@dataclass(frozen=True)
class Compare:
    relation: Relation


@dataclass(frozen=True)
class Constant:
    value: int | Fraction


@dataclass(frozen=True)
class Scale:
    factor: int


Connective = Literal["not", "and", "or", "implies", "iff"]
Temporal = Prev | Ahead | Literal["since", "until", "initially"]
FormulaOp = (
    Named | IsSymbol | Truth | Mod | Here | Compare | Congruent | Satisfies | Connective | Temporal
)
Counting = Literal["count", "average", "count ahead"]
TermOp = Named | Constant | Scale | Counting | Literal["sum", "min", "max", "if"]
"""The operands of ``if`` are the condition, the value if it holds, and the value otherwise."""


OPEN_HERE = (
    "`here` goes inside #[…], joined to the rest by Boolean operators and `prev` only; "
    "to name such a part, write a function such as `same() = prev(here)`"
)


class Place(NamedTuple):
    source: SourceText
    start: int
    end: int


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Node:
    op: FormulaOp | TermOp
    operands: tuple[Node, ...] = ()
    place: Place | None = None
    modal_depth: int = field(init=False)
    """The deepest nesting of counts and averages."""
    is_open: bool = field(init=False)
    """Whether it has a `Here` that is inside no count."""

    def __post_init__(self) -> None:
        depth, is_open = 0, isinstance(self.op, Here)
        for operand in self.operands:
            depth, is_open = max(depth, operand.modal_depth), is_open or operand.is_open
        object.__setattr__(self, "modal_depth", depth + self.counts)
        object.__setattr__(self, "is_open", is_open and not self.counts)
        if is_open and self.op not in ("count", "average", *get_args(Connective)) and self.operands:
            raise TallyformerError(OPEN_HERE)

    @property
    def counts(self) -> bool:
        return isinstance(self.op, str) and self.op in ("count", "average", "count ahead")

    def error(self, message: str) -> TallyformerError:
        """Return a refusal that points at this node's text, if it was parsed."""
        if self.place is None:
            return TallyformerError(message)
        return self.place.source.error(self.place.start, self.place.end, message)


def looks_ahead(node: Node) -> bool:
    return isinstance(node.op, Ahead) or (
        isinstance(node.op, str) and node.op in ("until", "count ahead")
    )


def walk(roots: Iterable[Node], only: Callable[[Node], bool] = lambda _: True) -> list[Node]:
    """List every node under the roots, once each, operands first, but not where ``only`` fails."""
    return parts_first(filter(only, roots), lambda node: filter(only, node.operands))
