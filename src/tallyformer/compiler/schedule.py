"""Deciding in which layer each gate of a normal form is computed, and by which hidden units.

Gates merge into one layer while that takes few cubes. Past that they wait a layer, and read their
operands as stored bits. So size stays linear.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import assert_never

from tallyformer.compiler import channels
from tallyformer.compiler.channels import Channel, Existence, HalfTurn, Witness
from tallyformer.compiler.cubes import (
    MOST_CUBES,
    MOST_LITERALS,
    Cubes,
    both,
    complement,
    cost,
    either,
    just,
)
from tallyformer.temporal import gates
from tallyformer.temporal.gates import Gate, spell_literal
from tallyformer.temporal.normal import NormalForm

_WITNESS_WEIGHT = 2**14  # an inequality with larger numbers has witnesses too small to average


@dataclass(frozen=True)
class Stored:
    """A literal that gets a dimension of its own, as a bit."""

    layer: int  # 0 is the embedding, which has no cubes
    cubes: Cubes


@dataclass(frozen=True)
class _Cover:
    layer: int  # the first that can store the gate
    true: Cubes | None
    false: Cubes | None
    mergeable: bool = True  # may a user in the same layer take over these cubes?


class Schedule:
    """The layers of all gates that the ``roots`` need; the roots themselves are stored.

    In a ``llama`` the layers are blocks. An inequality is read a layer after its attention, other
    channels in the same layer, and all run as late as they can, which keeps the width small.
    Otherwise a layer is a pair of blocks, and residues come from the position embedding.
    """

    def __init__(self, form: NormalForm, roots: Iterable[int], *, llama: bool) -> None:
        self.form, self.llama = form, llama
        self.gates: dict[int, Gate | Channel] = dict(form.gates)
        self._helpers: dict[gates.And | HalfTurn, int] = {}
        self._covers: dict[int, _Cover] = {}
        self._early: dict[int, list[Witness | int]] = {}
        """By literal: witnesses and stored literals, ready a layer before it, whose `or` it is."""
        for number, gate in form.gates.items():
            self._add(number, self._existence(gate) or gate)
        self.bits: dict[int, Stored] = {}
        """By literal."""
        self.channels: dict[int, int] = {}
        """By gate number, the layer of its attention."""
        self._place(set(roots))
        self.layers = max(1, *(bit.layer for bit in self.bits.values()))

    def channel(self, number: int) -> Channel:
        gate = self.gates[number]
        assert isinstance(gate, Channel)
        return gate

    def reads_channel(self, literal: int) -> bool:
        """Return whether a cube reads this literal from attention, or else from a stored bit.

        Attention can show that a literal fails, but not that nothing exists.
        """
        gate = self.gates[abs(literal)]
        return isinstance(gate, Channel) and not (isinstance(gate, Existence) and literal > 0)

    def symbols(self, literal: int) -> tuple[frozenset[int], bool]:
        """Return some symbols, and an embedded literal's value on just those."""
        while isinstance(gate := self.gates[abs(literal)], gates.Barrier):
            literal = gate.literal if literal > 0 else -gate.literal
        assert isinstance(gate, gates.Symbols)
        return gate.ids, literal > 0

    def __str__(self) -> str:
        lines: dict[int, list[str]] = defaultdict(list)
        for number, layer in sorted(self.channels.items()):
            spelled = channels.spell_channel(self.channel(number), spell_literal)
            lines[layer].append(f"attention finds g{number}: {spelled}")
        for literal, bit in sorted(self.bits.items(), key=lambda item: abs(item[0])):
            cubes = (
                f"{weight:+}·({' && '.join(map(spell_literal, sorted(cube, key=abs))) or 'true'})"
                for cube, weight in bit.cubes.items()
            )
            total = f" as {' '.join(cubes) or 0}" if bit.layer else ""
            lines[bit.layer].append(f"stores {spell_literal(literal)}{total}")
        titles = {layer: f"layer {layer}" if layer else "embedding" for layer in sorted(lines)}
        return "\n".join("\n  ".join([title, *lines[layer]]) for layer, title in titles.items())

    # The first layer at which each gate can be stored

    def _add(self, number: int, gate: Gate | Channel) -> None:
        self.gates[number] = gate
        self._covers[number] = self._cover(number, gate)
        if self.llama and not self.form.faithful:
            self._find_witnesses(number, gate)

    def _helper(self, gate: gates.And | HalfTurn) -> int:
        if gate not in self._helpers:
            self._helpers[gate] = len(self.gates) + 1
            self._add(self._helpers[gate], gate)
        return self._helpers[gate]

    def _layer(self, literal: int) -> int:
        return self._covers[abs(literal)].layer

    def _delay(self, channel: Channel) -> int:
        """Return the layers between a channel's attention and the first cubes that read it."""
        return 1 if self.llama and isinstance(channel, gates.Inequality) else 0

    def _cover(self, number: int, gate: Gate | Channel) -> _Cover:
        match gate:
            case gates.Symbols():
                return _Cover(0, {}, {}, mergeable=False)
            case gates.Inequality() | gates.Previous() | gates.Since() | HalfTurn() | Existence():
                ready = [*map(self._layer, channels.stored_inputs(gate))]
                ready += [self._layer(witness.literal) - 1 for witness in channels.witnesses(gate)]
                ready += [1] if isinstance(gate, gates.Since) else []  # layer 1 finds 1/(place + 1)
                layer = max(ready, default=0) + 1 + self._delay(gate)
                true = just(number) if self.reads_channel(number) else complement(just(-number))
                return _Cover(layer, true, just(-number))
            case gates.Residue(modulus, residue):
                if not self.llama:
                    return _Cover(0, {}, {}, mergeable=False)
                halves = [self._helper(HalfTurn(modulus, residue))]
                if modulus > 2:
                    halves.append(-self._helper(HalfTurn(modulus, (residue + 1) % modulus)))
                return self._merge(gates.And(tuple(halves)))
            case gates.And(literals):
                while len(literals) > MOST_LITERALS:
                    starts = range(0, len(literals), MOST_LITERALS)
                    parts = (gates.And(literals[k : k + MOST_LITERALS]) for k in starts)
                    literals = tuple(map(self._helper, parts))
                return self._merge(gates.And(literals))
            case gates.Xor():
                return self._merge(gate)
            case gates.Barrier(literal):
                if isinstance(self.gates[abs(literal)], gates.Symbols):
                    return self._covers[abs(literal)]
                return replace(self._merge(gates.And((literal,))), mergeable=False)
        assert_never(gate)

    def _merge(self, gate: gates.And | gates.Xor) -> _Cover:
        covers = [self._covers[abs(literal)] for literal in gate.literals]
        layer = max(cover.layer + (not cover.mergeable) for cover in covers)
        while True:  # at most twice: a layer later, every operand is one literal
            sides: list[tuple[Cubes | None, Cubes | None]] = []
            for literal, cover in zip(gate.literals, covers, strict=True):
                if cover.layer < layer:
                    sides.append((just(literal), just(-literal)))
                elif literal > 0:
                    sides.append((cover.true, cover.false))
                else:
                    sides.append((cover.false, cover.true))
            true, false = sides[0]
            for yes, no in sides[1:]:
                if isinstance(gate, gates.And):
                    true, false = both(true, yes), either(false, both(true, no))
                else:
                    true, false = (
                        either(both(true, no), both(false, yes)),
                        either(both(true, yes), both(false, no)),
                    )
            if true is not None or false is not None:
                return _Cover(layer, true, false)
            layer += 1

    # Tests of existence, which take one layer and not two

    def _existence(self, gate: Gate) -> Existence | None:
        """Return the gate as a test of existence, if any one counted position makes it hold."""
        if not (self.llama and isinstance(gate, gates.Inequality)):
            return None
        if not all(0 < -gate.constant <= a for _, a in gate.terms):
            return None
        counted = [literal for literal, _ in gate.terms]
        last = max(map(self._layer, counted))
        ways = [self._ways(literal, last) for literal in counted]
        if not all(ways) or sum(map(len, ways)) > MOST_LITERALS:
            return Existence(tuple(counted), (), gate.key)
        different = dict.fromkeys(way for each in ways for way in each)
        stored = tuple(way for way in different if isinstance(way, int))
        early = tuple(way for way in different if isinstance(way, Witness))
        return Existence(stored, early, gate.key)

    def _ways(self, literal: int, layer: int) -> list[Witness | int]:
        """Return what shows before this layer that the literal holds, which may be nothing."""
        return [literal] if self._layer(literal) < layer else self._early.get(literal, [])

    def _find_witnesses(self, number: int, gate: Gate | Channel) -> None:
        layer = self._layer(number)
        if isinstance(gate, gates.Inequality):
            if abs(gate.constant) + sum(abs(a) for _, a in gate.terms) < _WITNESS_WEIGHT:
                self._early[number], self._early[-number] = [Witness(number)], [Witness(-number)]
        elif isinstance(gate, gates.And):
            failures = [self._ways(-literal, layer) for literal in gate.literals]
            if all(failures) and sum(map(len, failures)) <= MOST_CUBES:
                self._early[-number] = [way for ways in failures for way in ways]
            # A witness is made in the layer before, so it can read only what is stored before that.
            late = [literal for literal in gate.literals if self._layer(literal) > layer - 2]
            unless = {-literal for literal in gate.literals if literal not in late}
            ways = self._ways(late[0], layer) if len(late) == 1 else []
            found = [Witness(w.literal, w.unless | unless) for w in ways if isinstance(w, Witness)]
            if len(found) == len(ways) and all(len(w.unless) <= MOST_LITERALS for w in found):
                self._early[number] = [*found]

    # The layer at which each gate is stored

    def _place(self, stored: set[int]) -> None:
        """Walk from users to operands, keeping only what something reads."""
        deadlines: dict[int, list[int]] = defaultdict(list)  # by gate, layers that need it ready
        read_as_bits: set[int] = set()  # gates that some cube reads, in either polarity

        def store_by(layer: int, literals: Iterable[int]) -> None:
            for literal in literals:
                stored.add(literal)
                deadlines[abs(literal)].append(layer)

        for number, cover in reversed(self._covers.items()):
            literals = [literal for literal in (number, -number) if literal in stored]
            if not literals and number in read_as_bits:
                literals = [number if cost(cover.true) <= cost(cover.false) else -number]
            layer, gate = cover.layer, self.gates[number]
            if isinstance(gate, Channel) and (literals or number in deadlines):
                layer = min(deadlines[number], default=layer) if self.llama else layer
                self.channels[number] = attention = layer - self._delay(gate)
                store_by(attention - 1, channels.stored_inputs(gate))
                for witness in channels.witnesses(gate):
                    deadlines[abs(witness.literal)].append(attention)
                    store_by(self._layer(witness.literal) - 2, witness.unless)
            for literal in literals:
                self.bits[literal] = Stored(layer, _cheapest(cover, literal))
                for read in set().union(*self.bits[literal].cubes):
                    if self.reads_channel(read):
                        deadlines[abs(read)].append(layer)
                    else:
                        deadlines[abs(read)].append(layer - 1)
                        read_as_bits.add(abs(read))


def _cheapest(cover: _Cover, literal: int) -> Cubes:
    own, other = (cover.true, cover.false) if literal > 0 else (cover.false, cover.true)
    return min(own, None if other is None else complement(other), key=cost) or {}
