"""Automata in AT&T text format: ``from to symbol [symbol [weight]]``, or ``state [weight]``."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from tallyformer.core.errors import TallyformerError, warn
from tallyformer.core.words import quote, quote_all
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.moves import EMPTY_LABELS, MoveList


def parse_att(text: str, name: str, more_symbols: Iterable[str] = ()) -> Automaton:
    """Return the automaton in this text, made deterministic.

    The first line starts at the initial state, and a missing move rejects.
    """
    machine, lines = MoveList(name, more_symbols), text.split("\n")
    labels = {label for line in lines for label in line.split()[2:3]}
    # Without a table of symbols, OpenFst numbers them from 1, and 0 reads nothing.
    is_numbered = all(label.isdecimal() for label in labels)
    zero_is_doubtful = is_numbered and "0" in labels and "0" not in machine.listed
    zero_is_empty = zero_is_doubtful and bool(machine.listed) and labels <= {"0", *machine.listed}
    for number, line in enumerate(lines, 1):
        try:
            if re.fullmatch(r"[0-9]+\t[0-9]+\t (\t.*)?", line):
                raise TallyformerError("this move reads a space, which cannot be a symbol")
            if fields := line.split():
                _add_line(machine, fields, zero_is_empty)
        except TallyformerError as error:
            raise TallyformerError(f"{name}:{number}: {error}") from None
    if not text.strip():
        raise TallyformerError(f"{name}: the file has no move and no final state")
    machine.initial.add(_state(text.split(maxsplit=1)[0]))
    automaton = machine.automaton()
    if zero_is_doubtful and not zero_is_empty:
        warn(
            f"{name}: the alphabet is {quote_all(automaton.alphabet.symbols)}, though to OpenFst 0 "
            "is no symbol; to decide, list all the symbols in --alphabet, with 0 or without"
        )
    return automaton


def _add_line(machine: MoveList, fields: list[str], zero_is_empty: bool) -> None:
    """Add a line's move or final state to the machine."""
    if len(fields) > 5:
        raise TallyformerError("expected `from to symbol symbol`, or a final state")
    state = _state(fields[0])
    if len(fields) <= 2:
        if _is_present(fields[1:]):
            machine.final.add(state)
        else:
            machine.final.discard(state)  # the last line about a state decides
        return
    target, symbol = _state(fields[1]), _label(fields[2], machine)
    if len(fields) > 3 and _label(fields[3], machine) != symbol:
        raise TallyformerError(
            f"this move reads {quote(fields[2])} and has {quote(fields[3])} after it, as in a "
            "transducer or a weighted automaton; for a language, repeat the symbol or end there"
        )
    if zero_is_empty and symbol == "0":
        symbol = None
    if _is_present(fields[4:]):
        machine.add(state, [symbol], target)
    elif symbol is not None:
        machine.symbols.add(symbol)


def _state(field: str) -> int:
    if not (field.isascii() and field.isdigit() and len(field) < 19):
        raise TallyformerError(f"a state is a number such as 0, not {quote(field[:40])}")
    return int(field)


def _label(field: str, machine: MoveList) -> str | None:
    if len(field) > 2 and field[0] == field[-1] == "@" and field not in EMPTY_LABELS:
        raise TallyformerError(f"{quote(field)} is a special label; write out the moves it means")
    return machine.symbol(field)


def _is_present(weight: list[str]) -> bool:
    """Return whether a line counts: tools write the weight infinity on what is absent."""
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
