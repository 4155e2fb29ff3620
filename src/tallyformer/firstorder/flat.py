"""Definitions as a flat list, in which a part refers to earlier parts by their numbers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tallyformer.firstorder import syntax as s

Row = tuple[type, list[object]]
"""A part's class, and the arguments that make it."""


@dataclass(frozen=True)
class _Earlier:
    number: int


def flattened(definitions: Iterable[s.Definition]) -> tuple[list[Row], list[int]]:
    """The rows, and the numbers of these definitions among them."""
    roots = list(definitions)
    rows: list[Row] = []
    numbers: dict[int, int] = {}  # by the identity of the part

    def reference(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(reference, value))
        return _Earlier(numbers[id(value)]) if isinstance(value, s.Node | s.Definition) else value

    def add(part: s.Node | s.Definition) -> None:
        if id(part) not in numbers:
            arguments = [reference(getattr(part, name)) for name in part.__match_args__]
            numbers[id(part)] = len(rows)
            rows.append((type(part), arguments))

    for definition in s.dependencies(roots):
        children_first = reversed(list(s.walk(definition.body)))
        for node in (*definition.parameters, *children_first):
            for variable in node.binds:
                add(variable)
            add(node)
        add(definition)
    return rows, [numbers[id(root)] for root in roots]


def unflattened(rows: Iterable[Row]) -> list[Any]:
    parts: list[Any] = []

    def resolved(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(resolved, value))
        return parts[value.number] if isinstance(value, _Earlier) else value

    for kind, arguments in rows:
        parts.append(kind(*map(resolved, arguments)))
    return parts
