"""Symbols, answers and tables as short text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rich.cells import cell_len

from tallyformer.core.answers import Answer, Next
from tallyformer.core.words import quote

ANSWER_NAMES = {
    "recogniser": "the verdict",
    "language model": "what may follow",
    "tagger": "the label",
}

_LONGEST_SET = 16  # characters


def shown(symbol: str) -> str:
    return symbol if symbol.isprintable() else quote(symbol)[1:-1]


def truths(values: Iterable[object]) -> list[str]:
    return ["T" if value else "F" for value in values]


def tenths(numbers: Iterable[float]) -> list[str]:
    return [f"{x:z.1f}".removesuffix(".0") for x in numbers]


def members(answer: Next) -> list[str]:
    return [*map(shown, answer.symbols), *["end"] * answer.end]


def spelled_answer(answer: Answer) -> str:
    if isinstance(answer, bool):
        return "accept" if answer else "reject"
    if isinstance(answer, str):
        return shown(answer)
    names = members(answer)
    if len(names) > 1 and len(" ".join(names)) > _LONGEST_SET:
        names = [f"{len(answer.symbols)} symbols" + (", end" if answer.end else "")]
    return "{" + " ".join(names) + "}"


def folded(rows: list[list[str]], width: int) -> Iterator[str]:
    names, *columns = zip(*rows, strict=True)
    margin = max(map(cell_len, names))
    heads = [name + " " * (margin - cell_len(name)) for name in names]
    lines = heads
    for column in columns:
        size = max(map(cell_len, column)) + 2
        if lines is not heads and cell_len(lines[0]) + size > width:
            yield "\n".join(lines)
            lines = heads
        lines = [a + " " * (size - cell_len(b)) + b for a, b in zip(lines, column, strict=True)]
    if columns:
        yield "\n".join(lines)
