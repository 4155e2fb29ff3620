"""What a state already settles about every position after it.

A set of symbols is a bit mask. A gate's *outlook* is the pair of sets on which it is sure to hold
and sure to fail, at every later position. A threshold is settled when its counter is past it and
can only move further away, which the outlooks of the counted gates decide.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import assert_never

from tallyformer.analysis.counters.system import CounterSystem, InState
from tallyformer.temporal.gates import And, Inequality, Previous, Residue, Since, Symbols, Xor

Hinted = Inequality | Previous | Since | InState
Hint = int | bool | None
"""For a threshold, its value clamped to −2..1. For `prev` and the automaton, the verdict that
all they have yet to deliver shares, if it does. For `since`, its value."""

_Outlooks = dict[int, tuple[int, int]]  # by literal


def settle(
    system: CounterSystem,
    target: int,
    cone: Sequence[int],
    settled: Mapping[int, bool],
    symbols: Sequence[int],
    hints: Mapping[int, Hint],
) -> tuple[dict[int, bool], tuple[int, ...]]:
    """Find the gates that are constant from now on, and the symbols that can lead to the target.

    Ruling a symbol out can make more counters monotone, which can rule out more symbols.
    """
    settled = dict(settled)
    while symbols:
        everything = sum(1 << symbol for symbol in symbols)
        at: _Outlooks = {}  # at a position with this symbol
        after: _Outlooks = {}  # at all positions, from one with this symbol on
        for number in cone:
            gate = system.gate(number)
            if number in settled:
                here = later = _sure(settled[number], everything)
            elif isinstance(gate, And | Xor):
                here, later = _combine(gate, at, everything), _combine(gate, after, everything)
            elif isinstance(gate, Inequality):
                here = later = _threshold(gate, hints[number] or 0, at, everything)
            elif isinstance(gate, Symbols):
                listed = sum(1 << symbol for symbol in gate.ids)
                here, later = (everything & listed, everything & ~listed), (0, 0)
            elif isinstance(gate, Previous | InState):
                here = later = _delivered(gate, hints[number], at, everything)
            elif isinstance(gate, Since):
                here = later = _kept(gate, bool(hints[number]), at, everything)
            elif isinstance(gate, Residue):
                here = later = 0, 0
            else:
                assert_never(gate)
            if everything in here:
                settled[number], later = here[0] == everything, here
            at[number], at[-number] = here, (here[1], here[0])
            after[number], after[-number] = later, (later[1], later[0])
        if not (fatal := after[target][1]):
            break
        symbols = [symbol for symbol in symbols if not fatal >> symbol & 1]
    return settled, tuple(symbols)


def _sure(value: bool, everything: int) -> tuple[int, int]:
    return (everything, 0) if value else (0, everything)


def _combine(gate: And | Xor, outlooks: _Outlooks, everything: int) -> tuple[int, int]:
    if isinstance(gate, Xor):
        (holds, fails), (other_holds, other_fails) = (outlooks[x] for x in gate.literals)
        differ = (holds & other_fails) | (fails & other_holds)
        agree = (holds & other_holds) | (fails & other_fails)
        return differ, agree
    holds, fails = everything, 0
    for literal in gate.literals:
        holds, fails = holds & outlooks[literal][0], fails | outlooks[literal][1]
    return holds, fails


def _delivered(
    gate: Previous | InState, hint: Hint, at: _Outlooks, everything: int
) -> tuple[int, int]:
    """Return the outlook of a gate whose hint is the one value that it has yet to deliver."""
    if hint is None:
        return 0, 0
    outlook = _sure(bool(hint), everything)
    return (0, 0) if isinstance(gate, Previous) and at[gate.literal] != outlook else outlook


def _kept(gate: Since, value: bool, at: _Outlooks, everything: int) -> tuple[int, int]:
    """Return the gate's outlook: it keeps its value if each symbol is skipped or gives it again."""
    same = at[gate.literal if value else -gate.literal][0]
    return _sure(value, everything) if at[gate.skip][0] | same == everything else (0, 0)


def _threshold(gate: Inequality, margin: int, at: _Outlooks, everything: int) -> tuple[int, int]:
    """Return a comparison's outlook. It is sure only if its counter can never move back."""
    steps = {(0, 0): everything}  # the symbols by the least and the most that they can add
    for literal, a in gate.terms:
        sure, never = at[literal]
        cases = ((sure, a, a), (never, 0, 0), (~(sure | never), min(a, 0), max(a, 0)))
        before, steps = steps, defaultdict(int)
        for (least, most), symbols in before.items():
            for case, low, high in cases:
                if symbols & case:
                    steps[least + low, most + high] |= symbols & case
    holds = fails = 0
    rises = falls = False
    for (least, most), symbols in steps.items():
        rises, falls = rises or most > 0, falls or least < 0
        if margin > -2 and margin + least >= 0:  # a margin of −2 stands for any lower one
            holds |= symbols
        if margin < 1 and margin + most < 0:  # and 1 for any higher one
            fails |= symbols
    return 0 if falls else holds, 0 if rises else fails
