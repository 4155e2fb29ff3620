"""The kinds of position that a formula can tell apart: by symbol, and by residues."""

from __future__ import annotations

import math
from collections import defaultdict
from itertools import product
from typing import NamedTuple

from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_FOC_KINDS
from tallyformer.temporal import syntax
from tallyformer.temporal.foc import syntax as s


class PositionKind(NamedTuple):
    symbol: str | None  # None stands for those that the formula does not test
    residues: frozenset[tuple[int, int]]  # the tested pairs (modulus, residue) that hold

    def has(self, trait: s.Trait) -> bool:
        return trait == self.symbol or trait in self.residues


class Kinds:
    """These are the kinds of position for one quantifier's variable. Each position has one."""

    def __init__(self, position: s.Variable, closed_alphabet: tuple[str, ...]) -> None:
        self._symbols = [x for x in dict.fromkeys(position.tested) if isinstance(x, str)]
        self._pairs = sorted({x for x in position.tested if not isinstance(x, str)})
        period = math.lcm(*(modulus for modulus, _ in self._pairs))
        if period * (len(self._symbols) + 1) > MAX_FOC_KINDS:
            raise TallyformerError(
                f"`{position.name}` has more kinds of position, by symbol and residue, "
                f"than the limit of {MAX_FOC_KINDS:,}"
            )
        patterns = dict.fromkeys(
            frozenset((m, r) for m, r in self._pairs if p % m == r) for p in range(period)
        )
        self._patterns = len(patterns)
        others = [] if 0 < len(closed_alphabet) == len(self._symbols) else [None]
        self._classes = len(self._symbols) + len(others)
        self.all = [PositionKind(*each) for each in product([*self._symbols, *others], patterns)]

    def formula(self, kinds: list[PositionKind]) -> syntax.Formula:
        """Return the formula that holds at the positions of these kinds."""
        by_symbol: dict[str | None, list[frozenset[tuple[int, int]]]] = defaultdict(list)
        for symbol, residues in kinds:
            by_symbol[symbol].append(residues)
        alike: dict[tuple[frozenset[tuple[int, int]], ...], list[str | None]] = defaultdict(list)
        for symbol, patterns in by_symbol.items():
            alike[tuple(patterns)].append(symbol)
        ways = []
        for shared, symbols in alike.items():
            tests = [] if len(symbols) == self._classes else [self._has_one_of(symbols)]
            if len(shared) < self._patterns:
                tests.append(syntax.any_of([*map(self._has_just, shared)]))
            ways.append(syntax.all_of(tests))
        return syntax.any_of(ways)

    def _has_one_of(self, symbols: list[str | None]) -> syntax.Formula:
        listed = [syntax.symbol(x) for x in self._symbols if (x in symbols) != (None in symbols)]
        return ~syntax.any_of(listed) if None in symbols else syntax.any_of(listed)

    def _has_just(self, residues: frozenset[tuple[int, int]]) -> syntax.Formula:
        """Return the formula for the positions with just these residues. Programs count from 0."""
        settled = {modulus for modulus, _ in residues}
        tests = [syntax.mod(m, r - 1) for m, r in sorted(residues)]
        tests += [~syntax.mod(m, r - 1) for m, r in self._pairs if m not in settled]
        return syntax.all_of(tests)
