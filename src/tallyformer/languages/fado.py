"""Finite automata in FAdo's text format.

The first line is ``@DFA finals`` or ``@NFA finals * initials``, and may end with ``$ symbols``.
Each other line is a move, ``from symbol to``, or the name of a state. ``#`` starts a comment.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Alphabet
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.moves import MoveList


def parse_fado(text: str, name: str, more_symbols: Iterable[str] = ()) -> Automaton:
    """Return the automaton in this text, made deterministic."""
    written = [line.split() for line in text.split("\n")]
    states = {field for fields in written for field in fields[:1]}
    lines = [
        (number, fields)
        for number, each in enumerate(written, 1)
        if (fields := _without_comment(each, states))
    ]
    number, header = lines.pop(0) if lines else (1, [""])
    machine, moves = MoveList(name, more_symbols), dict[tuple[str, str | None], str]()
    try:
        _read_header(header, machine)
        for number, fields in lines:  # noqa: B007, the message has the number
            if fields[0].startswith("@"):
                raise TallyformerError("a second automaton starts here; keep one in each file")
            if len(fields) not in (1, 3):
                raise TallyformerError("expected a move, `from symbol to`, or one state")
            if len(fields) == 3:
                state, label, target = map(_unquoted, fields)
                symbol = machine.symbol(label)
                is_choice = moves.setdefault((state, symbol), target) != target or symbol is None
                if is_choice and header[0] == "@DFA":
                    raise TallyformerError("this move is not deterministic; start with @NFA")
                machine.add(state, [symbol], target)
    except TallyformerError as error:
        raise TallyformerError(f"{name}:{number}: {error}") from None
    if "*" not in header[: [*header, "$"].index("$")] and lines:
        movers = [state for state, _ in moves] or [_unquoted(lines[0][1][0])]
        if _unquoted(lines[0][1][0]) not in movers:
            # FAdo writes the initial state first, but takes the first move's when it reads.
            raise TallyformerError(
                f"{name}:{lines[0][0]}: this state has no move, so it is unclear if it is the "
                "initial one; say which is, as in `@NFA finals * initial`"
            )
        machine.initial.add(movers[0])
    if not machine.initial:
        raise TallyformerError(f"{name}: no state is initial")
    return machine.automaton()


def _read_header(fields: list[str], machine: MoveList) -> None:
    if fields[0] not in ("@DFA", "@NFA"):
        raise TallyformerError("a finite automaton in FAdo's format starts with @DFA or @NFA")
    states = machine.final
    for at, field in enumerate(fields[1:], 1):
        if field == "$":
            machine.listed += Alphabet(tuple(map(_unquoted, fields[at + 1 :]))).symbols
            break
        if field == "*":
            states = machine.initial
        else:
            states.add(_unquoted(field))


def _without_comment(fields: list[str], states: Collection[str]) -> list[str]:
    """Return a line's fields up to any comment. FAdo also writes the symbol ``#`` just as it is."""
    if len(fields) == 3 and fields[0][0] not in "#@" and fields[1] == "#" and fields[2] in states:
        return fields
    kept = []
    for field in fields:
        is_quoted = _unquoted(field) != field
        kept.append(field if is_quoted else field.partition("#")[0])
        if kept[-1] != field:
            break
    return [field for field in kept if field]


def _unquoted(field: str) -> str:
    return field[1:-1] if len(field) > 2 and field[0] == field[-1] == '"' else field
