"""What `trace` shows of a first-order formula."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tallyformer import firstorder
from tallyformer.core.errors import TallyformerError

_BUDGET = firstorder.Budget(seconds=600)


def trace_formula(file: str, word: str, columns: int, options: Mapping[str, object]) -> str:
    """A row for each definition of one variable, and a line for each that has none."""
    if given := [name for name, value in options.items() if value is not None]:
        raise TallyformerError(f"--{min(given)} does not apply to a first-order formula (.fo)")
    document = firstorder.load(file)
    structure = firstorder.Checker(document.alphabet, budget=_BUDGET).on(word)
    symbols = document.alphabet.split(word)
    rows = [["position", *map(str, range(len(symbols)))], ["symbol", *symbols]]
    closed = []
    try:
        for definition in document.definitions[document.imported :]:
            if len(definition.parameters) == 1:
                values = (structure.evaluate(definition, i) for i in range(len(symbols)))
                head = f"{definition.name}({definition.parameters[0].name})"
                rows.append([head, *map(_cell, values)])
            elif not definition.parameters:
                closed.append(f"{definition.name} = {_spelled(structure.evaluate(definition))}")
    except TallyformerError as error:
        raise TallyformerError(f"{file}: {error}") from None
    return "\n\n".join([*_blocks(rows, columns), "\n".join(closed)]).strip()


def _cell(value: int) -> str:
    return "·T"[value] if isinstance(value, bool) else _spelled(value)


def _spelled(value: int) -> str:
    return str(value).lower() if value.bit_length() <= 256 else hex(value)


def _blocks(rows: list[list[str]], columns: int) -> Iterator[str]:
    """The table, cut into runs of positions that fit the terminal."""
    margin = max(len(row[0]) for row in rows)
    width = 1 + max((len(cell) for row in rows for cell in row[1:]), default=0)
    step = max(1, (columns - margin - 1) // width)
    for start in range(1, len(rows[0]), step):
        yield "\n".join(
            f"{row[0]:{margin}} " + "".join(x.rjust(width) for x in row[start : start + step])
            for row in rows
        )
