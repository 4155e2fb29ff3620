"""The gates of the normal form, and a table that shares and simplifies them.

A *literal* is a gate's number, negated for the gate's negation. Every simplification holds at
every position of every word and on the empty word, whatever the alphabet.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar, assert_never

from tallyformer.core.budget import check_deadline
from tallyformer.core.words import quote

FALSE, TRUE = 1, -1  # gate 1 is the empty set of symbols


@dataclass(frozen=True, slots=True)
class Symbols:
    """The symbol here is one of these, by their numbers in the alphabet."""

    ids: frozenset[int]


@dataclass(frozen=True, slots=True)
class Residue:
    """The position, from 0, is ``residue`` modulo ``modulus``."""

    modulus: int
    residue: int


@dataclass(frozen=True, slots=True)
class Previous:
    literal: int
    distance: int


@dataclass(frozen=True, slots=True)
class Since:
    """The literal at the latest position where ``skip`` fails, and false if there is none."""

    skip: int
    literal: int


@dataclass(frozen=True, slots=True)
class Key:
    """Picks the positions that have, ``distance`` back, the symbol of the current position.

    Symbols are numbered from 1, and compared by their binary digits.
    """

    distance: int
    own: tuple[int, ...]  # a literal for each digit of the symbol at a position
    earlier: tuple[int, ...]  # and of the one ``distance`` before it, all false if there is none


@dataclass(frozen=True, slots=True)
class Inequality:
    """``Σ coefficient · #[literal] + constant ≥ 0``, with coprime coefficients."""

    terms: tuple[tuple[int, int], ...]  # (literal, coefficient)
    constant: int
    key: Key | None = None
    """Only these positions are counted. No form has one unless it was asked for ``keyed``."""


@dataclass(frozen=True, slots=True)
class And:
    literals: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Xor:
    literals: tuple[int, int]


@dataclass(frozen=True, slots=True)
class Barrier:
    """A copy of a literal that nothing is simplified across. Only faithful forms have these."""

    literal: int
    definition: int | None
    """The number of the definition that it holds. The negation of another barrier has none."""


Gate = Symbols | Residue | Previous | Since | Inequality | And | Xor | Barrier
Extra = TypeVar("Extra")


def inputs(gate: Gate) -> tuple[int, ...]:
    """Return the literals that a gate reads."""
    match gate:
        case And() | Xor():
            return gate.literals
        case Previous() | Barrier():
            return (gate.literal,)
        case Since():
            return gate.skip, gate.literal
        case Inequality():
            return (*(literal for literal, _ in gate.terms), *key_inputs(gate.key))
        case Symbols() | Residue():
            return ()


def key_inputs(key: Key | None) -> tuple[int, ...]:
    return () if key is None else (*key.own, *key.earlier)


def spell_key(key: Key | None) -> str:
    """Return the text of the key's test, such as ``here && ``, which starts each count."""
    if key is None:
        return ""
    return f"prev(here, {key.distance}) && " if key.distance else "here && "


def spell_literal(literal: int) -> str:
    if literal in (TRUE, FALSE):
        return "true" if literal == TRUE else "false"
    return f"!g{-literal}" if literal < 0 else f"g{literal}"


def spell_gate(gate: Gate, name: Callable[[int], str], symbols: Sequence[str]) -> str:
    """Return the gate as a program would spell it, with these names for literals."""
    match gate:
        case Symbols(ids):
            return " || ".join(quote(symbols[k]) for k in sorted(ids)) or "false"
        case Residue(modulus, residue):
            return f"mod({modulus}, {residue})"
        case Previous(literal, distance):
            return f"prev({name(literal)}, {distance})"
        case Since(skip, literal):
            return f"{name(skip)} since {name(literal)}"
        case Inequality(terms, constant, key):
            total = ""
            for literal, a in terms:
                factor = f"{abs(a)}*" if abs(a) > 1 else ""
                total += f" {'+' if a > 0 else '-'} {factor}#[{spell_key(key)}{name(literal)}]"
            return f"{total.removeprefix(' + ')} >= {-constant}"
        case And(literals):
            return " && ".join(map(name, literals))
        case Xor((left, right)):
            return f"!({name(left)} <-> {name(right)})"
        case Barrier(literal):
            return name(literal)


class GateTable(Generic[Extra]):
    """Numbered gates, of which equal ones are shared. A subclass may add an `Extra` kind."""

    def __init__(self) -> None:
        self.gates: dict[int, Gate | Extra] = {}
        """By number. A gate reads only gates with lower numbers."""
        self._numbers: dict[Gate | Extra, int] = {}
        self._on_empty: dict[int, bool] = {}
        self.add(Symbols(frozenset()))

    def add(self, gate: Gate) -> int:
        """Return the gate's number, which is a new one unless an equal gate has been added."""
        if gate in self._numbers:
            return self._numbers[gate]
        held = [self.holds_on_empty_word(literal) for literal in inputs(gate)]
        match gate:
            case Inequality():
                on_empty_word = gate.constant >= 0
            case And() | Barrier():
                on_empty_word = all(held)
            case Xor():
                on_empty_word = held[0] != held[1]
            case Symbols() | Residue() | Previous() | Since():
                on_empty_word = False
            case _:
                assert_never(gate)
        return self._numbered(gate, on_empty_word)

    def _numbered(self, gate: Gate | Extra, on_empty_word: bool = False) -> int:
        """Return the number of a gate of any kind, which has this value on the empty word."""
        check_deadline()
        number = self._numbers.setdefault(gate, len(self.gates) + 1)
        self.gates[number], self._on_empty[number] = gate, on_empty_word
        return number

    def holds_on_empty_word(self, literal: int) -> bool:
        return self._on_empty[abs(literal)] == (literal > 0)

    def can_be_negative(self, counted: int) -> bool:
        """Return False, as no count can. A subclass may let a gate stand for a sum of them."""
        return False

    def conjunction(self, literals: Iterable[int]) -> int:
        required: frozenset[int] | None = None
        excluded: set[int] = set()
        rest: set[int] = set()
        for literal in literals:
            gate = self.gates[abs(literal)]
            if not isinstance(gate, Symbols):
                rest.add(literal)
            elif literal < 0:
                excluded |= gate.ids
            else:
                required = gate.ids if required is None else required & gate.ids
        if required is not None:
            rest.add(self.add(Symbols(required - excluded)))
        elif excluded:
            rest.add(-self.add(Symbols(frozenset(excluded))))
        if FALSE in rest or any(-literal in rest for literal in rest):
            return FALSE
        return self.add(And(tuple(sorted(rest)))) if len(rest) > 1 else min(rest, default=TRUE)

    def disjunction(self, literals: Iterable[int]) -> int:
        return -self.conjunction(-literal for literal in literals)

    def exclusive_or(self, left: int, right: int) -> int:
        sign = 1 if (left > 0) == (right > 0) else -1
        left, right = sorted((abs(left), abs(right)))
        first, second = self.gates[left], self.gates[right]
        if isinstance(first, Symbols) and isinstance(second, Symbols):
            return sign * self.add(Symbols(first.ids ^ second.ids))
        if left == right:
            return sign * FALSE
        return sign * (right if left == FALSE else self.add(Xor((left, right))))

    def at_least_zero(
        self, coefficients: Mapping[int, int], constant: int, key: Key | None = None
    ) -> int:
        """Return the literal for ``Σ coefficient · #[literal] + constant ≥ 0``."""
        terms = sorted(
            (literal, a) for literal, a in coefficients.items() if a and literal != FALSE
        )
        if not terms:
            return TRUE if constant >= 0 else FALSE
        sign = 1 if terms[0][1] > 0 else -1
        divisor = math.gcd(*(a for _, a in terms))
        terms = [(literal, sign * a // divisor) for literal, a in terms]
        constant = (constant if sign > 0 else -constant - 1) // divisor
        if constant >= 0 and all(a > 0 and not self.can_be_negative(x) for x, a in terms):
            return sign * TRUE
        return sign * self.add(Inequality(tuple(terms), constant, key))
