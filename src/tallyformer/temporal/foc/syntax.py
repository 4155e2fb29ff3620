"""Sentences of FOC[+;MOD]. A variable stands for a position, or else for a rational number."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal, TypeVar

from tallyformer.temporal.nodes import Relation

K = TypeVar("K")
Trait = str | tuple[int, int]
"""A position's symbol, or a modulus and the position's residue, counting from 1."""


@dataclass(eq=False)
class Variable:
    name: str
    sort: Literal["position", "count"] | None = None  # which its first use decides
    tested: list[Trait] = field(default_factory=list)  # what the sentence asks of a position


Term = dict[Variable | None, Fraction]
"""The coefficient of each count variable, and under None the constant."""


@dataclass(frozen=True, eq=False)
class Has:
    position: Variable
    trait: Trait


@dataclass(frozen=True, eq=False)
class Comparison:
    left: Term
    relation: Relation
    right: Term


@dataclass(frozen=True, eq=False)
class Connective:
    """Of no operands, ``and`` is true and ``or`` is false."""

    op: Literal["not", "and", "or", "iff"]
    operands: tuple[Formula, ...]


@dataclass(frozen=True, eq=False)
class Exists:
    number: Variable
    body: Formula


@dataclass(frozen=True, eq=False)
class Counting:
    """The number of positions that satisfy the body stands in this relation to the term."""

    relation: Relation
    term: Term
    position: Variable
    body: Formula


Formula = Has | Comparison | Connective | Exists | Counting


def negation(formula: Formula) -> Formula:
    return Connective("not", (formula,))


def added(terms: Iterable[dict[K, Fraction]]) -> dict[K, Fraction]:
    """Return the sum of linear terms, each given by its coefficients."""
    total: dict[K, Fraction] = {}
    for term in terms:
        for key, a in term.items():
            total[key] = total.get(key, 0) + a
    return total


def scaled(term: dict[K, Fraction], factor: Fraction | int) -> dict[K, Fraction]:
    return {key: a * factor for key, a in term.items()}
