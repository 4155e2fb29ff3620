"""A program as it is written, before names are looked up and abbreviations are written out."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

IF, IFF, IMPLIES, OR, AND, SINCE, NOT, COMPARE, SUM, PRODUCT, MINUS, ATOM = range(12)
"""Levels of precedence, loosest first."""


@dataclass(eq=False, slots=True)
class Span:
    start: int
    end: int


@dataclass(eq=False, slots=True)
class Name(Span):
    text: str


@dataclass(eq=False, slots=True)
class Quoted(Span):
    symbol: str


@dataclass(eq=False, slots=True)
class Numeral(Span):
    value: Fraction


@dataclass(eq=False, slots=True)
class Range(Span):
    first: Tree
    last: Tree


@dataclass(eq=False, slots=True)
class Bracketed(Span):
    inner: Tree


@dataclass(eq=False, slots=True)
class Prefixed(Span):
    operator: str  # ! - # % or #>
    operand: Tree


@dataclass(eq=False, slots=True)
class Guarded(Span):
    """``#[pred] B``, as `.cr` files write it."""

    distance: int
    operand: Tree


@dataclass(eq=False, slots=True)
class Chain(Span):
    """Parts joined by operators of one level of precedence."""

    level: int
    operators: list[str]
    parts: list[Tree]


@dataclass(eq=False, slots=True)
class Call(Span):
    name: Name
    arguments: list[Tree]


@dataclass(eq=False, slots=True)
class Member(Span):
    family: Name
    indices: list[Tree]


@dataclass(eq=False, slots=True)
class Binder:
    """``variable in items if condition``."""

    variable: Name
    items: list[Tree]
    condition: Tree | None


@dataclass(eq=False, slots=True)
class Fold(Span):
    """``any(x in S: B)``, and the like."""

    name: str
    binders: list[Binder]
    body: Tree


Tree = (
    Name | Quoted | Numeral | Range | Bracketed | Prefixed | Guarded | Chain | Call | Member | Fold
)


@dataclass
class AlphabetLine:
    keyword: Name
    items: list[Tree]


@dataclass
class SetLine:
    name: Name
    items: list[Tree]


@dataclass
class Definition:
    name: Name
    indices: list[Binder | Tree]  # none, unless it defines members of a family
    body: Tree


@dataclass
class Function:
    name: Name
    parameters: list[Name]
    body: Tree


@dataclass
class NextLine:
    subject: Binder | Quoted | Name  # the name is `end`
    body: Tree


@dataclass
class OutputLine:
    subject: Binder | Quoted
    body: Tree


@dataclass
class EvenImport:
    name: Name


@dataclass
class BareFormula:
    body: Tree


Line = (
    AlphabetLine
    | SetLine
    | Definition
    | Function
    | NextLine
    | OutputLine
    | EvenImport
    | BareFormula
)
