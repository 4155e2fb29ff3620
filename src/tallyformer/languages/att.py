"""Automata in AT&T text format: ``from to symbol [symbol [weight]]``, or ``state [weight]``."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable

from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Alphabet, checked_symbol, quote
from tallyformer.languages.automaton import Automaton, enumerate_states

_EMPTY_LABELS = ("<eps>", "<epsilon>", "ε", "@0@", "@_EPSILON_SYMBOL_@")


def parse_att(text: str, name: str, more_symbols: Iterable[str] = ()) -> Automaton:
    """The first line starts at the initial state, and a missing move rejects.

    The automaton may be nondeterministic, and may have moves that read nothing.
    """
    automaton = _Nondeterministic()
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if re.fullmatch(r"[0-9]+\t[0-9]+\t (\t.*)?", line):
                raise TallyformerError("this move reads a space, which cannot be a symbol")
            if fields := line.split():
                automaton.add(fields)
        except TallyformerError as error:
            raise TallyformerError(f"{name}:{number}: {error}") from None
    if automaton.start is None:
        raise TallyformerError(f"{name}: the file has no move and no final state")
    alphabet = Alphabet((*sorted(automaton.symbols), *more_symbols))
    try:
        subsets, moves = enumerate_states(
            automaton.closure([automaton.start]),
            lambda subset: (automaton.after(subset, symbol) for symbol in alphabet.symbols),
        )
    except TallyformerError as error:
        raise TallyformerError(f"{name}: made deterministic, {error}") from None
    return Automaton(alphabet, moves, [bool(each & automaton.final) for each in subsets], name)


class _Nondeterministic:
    def __init__(self) -> None:
        self.start: int | None = None
        self.final: set[int] = set()
        self.symbols: set[str] = set()
        self.targets: dict[tuple[int, str | None], list[int]] = defaultdict(list)

    def add(self, fields: list[str]) -> None:
        if len(fields) > 5:
            raise TallyformerError("expected `from to symbol symbol`, or a final state")
        state = _state(fields[0])
        if self.start is None:
            self.start = state
        if len(fields) <= 2:
            if _is_present(fields[1:]):
                self.final.add(state)
            return
        target, symbol = _state(fields[1]), _label(fields[2])
        if len(fields) > 3 and _label(fields[3]) != symbol:
            raise TallyformerError(
                f"this move reads {quote(fields[2])} and has {quote(fields[3])} after it, as in a "
                "transducer or a weighted automaton; for a language, repeat the symbol or end there"
            )
        if symbol is not None:
            self.symbols.add(symbol)
        if _is_present(fields[4:]):
            self.targets[state, symbol].append(target)

    def closure(self, states: Iterable[int]) -> frozenset[int]:
        """With all that moves which read nothing lead to."""
        found, pending = set(), list(states)
        while pending:
            if (state := pending.pop()) not in found:
                found.add(state)
                pending += self.targets.get((state, None), ())
        return frozenset(found)

    def after(self, states: Iterable[int], symbol: str) -> frozenset[int]:
        return self.closure(t for state in states for t in self.targets.get((state, symbol), ()))


def _state(field: str) -> int:
    if not (field.isascii() and field.isdigit() and len(field) < 19):
        raise TallyformerError(f"a state is a number such as 0, not {quote(field[:40])}")
    return int(field)


def _label(field: str) -> str | None:
    if field in _EMPTY_LABELS:
        return None
    if len(field) > 2 and field[0] == field[-1] == "@":
        raise TallyformerError(f"{quote(field)} is a special label; write out the moves it means")
    return checked_symbol(field)


def _is_present(weight: list[str]) -> bool:
    """Tools write the weight 0 on what is unweighted, and infinity on what is absent."""
    try:
        value = float(weight[0]) if weight else 0
    except ValueError:
        raise TallyformerError(f"expected a weight, not {quote(weight[0][:40])}") from None
    if value not in (0, math.inf):
        raise TallyformerError(
            f"this has the weight {weight[0]}, and a weighted automaton is not a language; "
            "remove the weights"
        )
    return value == 0
