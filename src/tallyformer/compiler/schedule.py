"""Deciding in which layer each gate of a normal form is computed, and as which hidden units.

A *cube* is a conjunction of literals, and one hidden unit computes one. A Boolean function is a sum
of disjoint cubes, or ``true`` minus such a sum. Gates are merged into one layer while that takes
few cubes; past that they wait a layer and read their operands as stored bits. So size stays linear.

A *channel* is a gate that attention computes. Cubes read its sign, so it needs no stored bit.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

from tallyformer.temporal.gates import (
    And,
    Barrier,
    Gate,
    Inequality,
    Previous,
    Residue,
    Symbols,
    Xor,
    inputs,
)
from tallyformer.temporal.normal import NormalForm

MAX_CUBES = 16
MAX_LITERALS = 64

Cube = frozenset[int]
Cubes = list[Cube] | None  # None: too many


@dataclass(frozen=True)
class HalfTurn:
    """The position is one of the ⌈modulus/2⌉ residues that start at ``first``."""

    modulus: int
    first: int


Channel = Inequality | Previous | HalfTurn


@dataclass(frozen=True)
class Stored:
    """A stored literal: the sum of the cubes, or with ``complement`` ``true`` minus that sum."""

    layer: int  # 0 is the embedding, which has no cubes
    cubes: tuple[Cube, ...] = ()
    complement: bool = False


@dataclass(frozen=True)
class _Cover:
    layer: int  # the first that can write the gate
    true: Cubes = None
    false: Cubes = None
    mergeable: bool = False  # may a user in the same layer take over these cubes?


class Schedule:
    """The layers of all gates that the ``roots`` need; the roots themselves are stored.

    In a ``llama`` the layers are blocks: a channel's sign can be read two layers after its inputs,
    residues come from attention, and channels run as late as they can, which keeps the width small.
    Otherwise a layer is a pair of blocks, and residues come from the position embedding.
    """

    def __init__(self, form: NormalForm, roots: Iterable[int], *, llama: bool) -> None:
        self.llama, self.delay = llama, 2 if llama else 1
        self.gates: dict[int, Gate | HalfTurn] = dict(form.gates)
        self._helpers: dict[And | HalfTurn, int] = {}
        self._covers: dict[int, _Cover] = {}
        for number, gate in form.gates.items():
            self._covers[number] = self._cover(number, gate)
        self.bits: dict[int, Stored] = {}
        """By literal."""
        self.channels: dict[int, int] = {}
        """By gate number, the first layer that may read the sign."""
        self._place(set(roots))
        self.layers = max(1, *(bit.layer for bit in self.bits.values()))

    def channel(self, number: int) -> Channel:
        gate = self.gates[number]
        assert isinstance(gate, Channel)
        return gate

    def reads(self, number: int) -> tuple[int, ...]:
        """The stored literals that a channel's attention reads."""
        gate = self.channel(number)
        return () if isinstance(gate, HalfTurn) else inputs(gate)

    def holds_for(self, literal: int, symbol: int) -> bool | None:
        """The value of a literal that depends on the symbol alone; None for any other."""
        gate = self.gates[abs(literal)]
        if isinstance(gate, Barrier) and self._covers[abs(literal)].layer == 0:
            return self.holds_for(gate.literal if literal > 0 else -gate.literal, symbol)
        return (symbol in gate.ids) == (literal > 0) if isinstance(gate, Symbols) else None

    def _helper(self, gate: And | HalfTurn) -> int:
        if gate not in self._helpers:
            number = self._helpers[gate] = len(self.gates) + 1
            self.gates[number] = gate
            self._covers[number] = self._cover(number, gate)
        return self._helpers[gate]

    def _cover(self, number: int, gate: Gate | HalfTurn) -> _Cover:
        if isinstance(gate, Channel):
            ready = max((self._covers[abs(x)].layer for x in self.reads(number)), default=0)
            return _Cover(ready + self.delay, [Cube([number])], [Cube([-number])], mergeable=True)
        match gate:
            case Residue(modulus, residue) if self.llama:
                halves = [self._helper(HalfTurn(modulus, residue))]
                if modulus > 2:
                    halves.append(-self._helper(HalfTurn(modulus, (residue + 1) % modulus)))
                return self._merge(And(tuple(halves)))
            case And(literals):
                while len(literals) > MAX_LITERALS:
                    starts = range(0, len(literals), MAX_LITERALS)
                    literals = tuple(
                        self._helper(And(literals[k : k + MAX_LITERALS])) for k in starts
                    )
                return self._merge(And(literals))
            case Xor():
                return self._merge(gate)
            case Barrier(literal) if not isinstance(self.gates[abs(literal)], Symbols):
                copy = self._merge(And((literal,)))
                return _Cover(copy.layer, copy.true, copy.false)
        return _Cover(0)

    def _merge(self, gate: And | Xor) -> _Cover:
        covers = [self._covers[abs(literal)] for literal in gate.literals]
        layer = max(cover.layer + (not cover.mergeable) for cover in covers)
        while True:  # at most twice: a layer later, every operand is one literal
            sides: list[tuple[Cubes, Cubes]] = []
            for literal, cover in zip(gate.literals, covers, strict=True):
                if cover.layer < layer:
                    sides.append(([Cube([literal])], [Cube([-literal])]))
                else:
                    sides.append(
                        (cover.true, cover.false) if literal > 0 else (cover.false, cover.true)
                    )
            true, false = sides[0]
            for yes, no in sides[1:]:
                if isinstance(gate, And):
                    true, false = _both(true, yes), _either(false, _both(true, no))
                else:
                    true, false = (
                        _either(_both(true, no), _both(false, yes)),
                        _either(_both(true, yes), _both(false, no)),
                    )
            if true is not None or false is not None:
                return _Cover(layer, true, false, mergeable=True)
            layer += 1

    def _place(self, stored: set[int]) -> None:
        """Walk from users to operands, keeping only what something reads."""
        deadlines: dict[int, list[int]] = defaultdict(list)  # layers that read each gate
        for number, cover in reversed(self._covers.items()):
            literals = [literal for literal in (number, -number) if literal in stored]
            if not literals and number not in deadlines:
                continue
            layer = cover.layer
            if isinstance(self.gates[number], Channel):
                layer = min(deadlines[number], default=layer) if self.llama else layer
                self.channels[number] = layer
                for literal in self.reads(number):
                    stored.add(literal)
                    deadlines[abs(literal)].append(layer - self.delay)
            elif not literals:
                literals = [number if _cost(cover.true) <= _cost(cover.false) else -number]
            for literal in literals:
                own, other = (cover.true, cover.false) if literal > 0 else (cover.false, cover.true)
                complement = _cost(other) + 1 < _cost(own)
                cubes = (other if complement else own) or []
                self.bits[literal] = Stored(layer, tuple(cubes), complement)
                for read in set().union(*cubes):
                    deadlines[abs(read)].append(layer)


def _cost(cubes: Cubes) -> int:
    return 2 * MAX_CUBES if cubes is None else len(cubes)


def _either(left: Cubes, right: Cubes) -> Cubes:
    if left is None or right is None or len(left) + len(right) > MAX_CUBES:
        return None
    return left + right


def _both(left: Cubes, right: Cubes) -> Cubes:
    if left is None or right is None:
        return None
    cubes = [a | b for a, b in product(left, right) if not any(-literal in a for literal in b)]
    fits = len(cubes) <= MAX_CUBES and all(len(cube) <= MAX_LITERALS for cube in cubes)
    return cubes if fits else None
