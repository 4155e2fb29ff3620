"""A *channel* is a gate that attention computes. Hidden units read it without a stored bit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from tallyformer.temporal import gates
from tallyformer.temporal.gates import Inequality, Key, Previous, Since


@dataclass(frozen=True)
class HalfTurn:
    """The position is one of the ⌈modulus/2⌉ residues that start at ``first``."""

    modulus: int
    first: int


class Witness(NamedTuple):
    """A number that is positive where an inequality's literal holds and none of ``unless`` does.

    Elsewhere it is exactly 0. It is ready a layer before the bit that says the same.
    """

    literal: int
    unless: frozenset[int] = frozenset()  # stored literals


@dataclass(frozen=True)
class Existence:
    """At some position so far, one of these stored literals or witnesses was positive."""

    stored: tuple[int, ...]
    witnesses: tuple[Witness, ...]
    key: Key | None = None


Channel = Inequality | Existence | Previous | Since | HalfTurn


def stored_inputs(channel: Channel) -> tuple[int, ...]:
    """Return the stored literals that a channel's attention reads."""
    match channel:
        case Inequality() | Previous() | Since():
            return gates.inputs(channel)
        case Existence():
            return (*channel.stored, *gates.key_inputs(channel.key))
        case HalfTurn():
            return ()


def witnesses(channel: Channel) -> tuple[Witness, ...]:
    return channel.witnesses if isinstance(channel, Existence) else ()


def spell_channel(channel: Channel, name: Callable[[int], str]) -> str:
    match channel:
        case Inequality() | Previous() | Since():
            return gates.spell_gate(channel, name, ())
        case Existence():
            early = (spell_witness(witness, name) for witness in channel.witnesses)
            ways = [*map(name, channel.stored), *early]
            body = " || ".join(ways)
            body = f"({body})" if channel.key and ways[1:] else body
            return f"#[{gates.spell_key(channel.key)}{body}] > 0"
        case HalfTurn(modulus, first):
            return f"position mod {modulus} is in the half from {first}"


def spell_witness(witness: Witness, name: Callable[[int], str]) -> str:
    return " && ".join(map(name, [witness.literal, *(-x for x in sorted(witness.unless))]))
