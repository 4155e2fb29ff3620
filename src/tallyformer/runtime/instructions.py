"""The runtime's instructions. Each gives one number at every place t of a word.

An instruction names its inputs by their numbers in the plan, and each has a lower number than it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, assert_never

import numpy as np

from tallyformer.runtime.heads import Head, Latest, Matching, Periodic, Shift, Uniform
from tallyformer.transformer.weights import Array


@dataclass(frozen=True, eq=False)
class Lookup:
    """``table[token]``."""

    table: Array


@dataclass(frozen=True)
class Cycle:
    """``values[t mod len(values)]``."""

    values: tuple[float, ...]


@dataclass(frozen=True)
class Reciprocal:
    """``1 / (t + 1)``."""


@dataclass(frozen=True)
class Sum:
    """``bias + Σ weight · input``."""

    bias: float
    terms: tuple[tuple[int, float], ...] = ()  # (input, weight)


@dataclass(frozen=True)
class Product:
    x: int
    y: int


@dataclass(frozen=True)
class Relu:
    x: int


@dataclass(frozen=True)
class Silu:
    x: int


@dataclass(frozen=True)
class InverseRms:
    """``1 / √(Σ input² / width + epsilon)``."""

    terms: tuple[int, ...]
    width: int
    epsilon: float


@dataclass(frozen=True)
class Above:
    """1 if x > y, and otherwise 0."""

    x: int
    y: int


@dataclass(frozen=True)
class Attend:
    """What this head makes of the values x up to place t."""

    head: Head
    x: int
    guides: tuple[int, ...] = ()
    """For `Matching`, the query's number and the key's. For `Latest`, 1 at the places to skip."""


@dataclass(frozen=True)
class Allowed:
    """1 while ``permits[token]`` was 1 at the place before each token, and then 0."""

    permits: tuple[int, ...]


@dataclass(frozen=True)
class Guard:
    """Abandon the plan unless ``|x| ≤ limit``."""

    x: int
    limit: float
    is_attended: bool  # whether a later place can depend on the norm that this protects


Instruction = (
    Lookup
    | Cycle
    | Reciprocal
    | Sum
    | Product
    | Relu
    | Silu
    | InverseRms
    | Above
    | Attend
    | Allowed
    | Guard
)


def inputs(instruction: Instruction) -> tuple[int, ...]:
    match instruction:
        case Lookup() | Cycle() | Reciprocal():
            return ()
        case Relu(x) | Silu(x) | Guard(x):
            return (x,)
        case Attend(_, x, guides):
            return x, *guides
        case Product(x, y) | Above(x, y):
            return x, y
        case Sum(terms=terms):
            return tuple(x for x, _ in terms)
        case InverseRms(read) | Allowed(read):
            return read
    assert_never(instruction)


@dataclass(frozen=True)
class Plan:
    instructions: dict[int, Instruction]
    verdict: int
    outputs: tuple[int, ...]
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        lines = [f"v{number} = {_spell(each)}" for number, each in self.instructions.items()]
        return "\n".join([*lines, f"accept if v{self.verdict} is 1 at the last place"])


def needed(instructions: dict[int, Instruction], roots: list[int]) -> dict[int, Instruction]:
    """Return the roots, and all that they read, in order."""
    wanted = set(roots)
    for number in reversed(instructions):
        if number in wanted:
            wanted.update(inputs(instructions[number]))
    return {number: each for number, each in instructions.items() if number in wanted}


def _spell(instruction: Instruction) -> str:
    read = ", ".join(f"v{x}" for x in inputs(instruction))
    match instruction:
        case Lookup(table):
            more = " …" if len(table) > 12 else ""
            return f"by token: {' '.join(f'{x:g}' for x in table[:12])}{more}"
        case Cycle(values):
            return f"by place, repeating: {' '.join(f'{x:g}' for x in values)}"
        case Reciprocal():
            return "1 / (place + 1)"
        case Sum(bias, terms):
            summands = [f"{weight:g}·v{x}" for x, weight in terms]
            return " + ".join([f"{bias:g}", *summands] if bias or not terms else summands)
        case Attend(head, x, guides):
            return f"{_spell_head(head, guides)} of v{x}"
        case Guard(_, limit):
            return f"stop unless |{read}| ≤ {limit:g}"
        case Product() | Relu() | Silu() | InverseRms() | Above() | Allowed():
            return f"{type(instruction).__name__.lower()}({read})"


def _spell_head(head: Head, guides: tuple[int, ...]) -> str:
    match head:
        case Uniform():
            return "mean so far"
        case Periodic(on_bos):
            return f"BOS or the mean so far, with period {len(on_bos)},"
        case Shift(distance):
            return f"the value {distance} back"
        case Matching():
            return f"mean at BOS and where v{guides[1]} was what v{guides[0]} is,"
        case Latest():
            return f"the latest value where v{guides[0]} is 0"
