"""The runtime's instruction set, and an assembler that drops dead code and reuses registers.

A register holds one scalar for each place of a tile.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallyformer.transformer.weights import Array

# With x and y the input registers, c the instruction's numbers and t the place:
LOOKUP = 0  # c[token]
PERIODIC = 1  # c[t mod len(c)]
RECIPROCAL = 2  # 1 / (t + 1)
LINEAR = 3  # c[0] + Σ c[k + 1] · input k
RELU = 4
SILU = 5  # silu(c[0] · x)
MULTIPLY = 6
INVERSE_RMS = 7  # 1 / √(Σ input² / c[0] + c[1])
MEAN = 8  # of x over places 0 to t
BOS_OR_MEAN = 9  # x at place 0 if c[t mod len(c)], else its mean over places 1 to t
SHIFT = 10  # x at place max(0, t − c[0])
GUARD = 11  # give up unless |x| ≤ c[0]

# The state of a word in progress: these, the latest outputs, then what instructions remember.
STATE_PLACE, STATE_ALIVE, STATE_OUTPUTS = range(3)

_TILE = 512


class Plan(NamedTuple):
    code: NDArray[np.uint32]  # rows of: op, output, x, y or state slot, range in `numbers`
    numbers: Array
    sources: NDArray[np.uint32]  # beside each coefficient in `numbers`, its register
    outputs: NDArray[np.uint32]
    registers: int
    state_size: int
    tile: int
    start_token: int  # BOS, or what the empty word is read as
    has_bos: bool
    reads_empty: bool
    checks_symbols: bool


class _Instruction(NamedTuple):
    op: int
    inputs: tuple[int, ...]
    numbers: tuple[float, ...]
    memory: int


@dataclass
class Assembler:
    """Values are named by the instruction that makes them, and equal instructions are shared."""

    dtype: np.dtype[Any]
    _values: dict[_Instruction, int] = field(default_factory=dict)

    def emit(
        self, op: int, inputs: Sequence[int] = (), numbers: Sequence[float] = (), memory: int = 0
    ) -> int:
        instruction = _Instruction(op, tuple(inputs), tuple(numbers), memory)
        return self._values.setdefault(instruction, len(self._values))

    def assemble(
        self, outputs: list[int], start_token: int, has_bos: bool, reads_empty: bool, checks: bool
    ) -> Plan:
        instructions = list(self._values)
        last_use = dict.fromkeys(outputs, len(instructions))
        for value, instruction in reversed(list(enumerate(instructions))):
            if instruction.op == GUARD:
                last_use[value] = value
            if value in last_use:
                for used in instruction.inputs:
                    last_use.setdefault(used, value)

        code, numbers, sources = [], list[float](), list[int]()
        register: dict[int, int] = {}
        free: list[int] = []
        registers, state_size = 0, STATE_OUTPUTS + len(outputs)
        for value in sorted(last_use):
            op, inputs, constants, memory = instructions[value]
            if not free:
                free.append(registers)
                registers += 1
            register[value] = free.pop()
            read = [register[used] for used in inputs]
            x, y = [*read, 0, 0][:2]
            span = len(numbers), len(numbers) + len(constants)
            code.append(
                [op, register[value], x, state_size if op >= MEAN else y * (op == MULTIPLY), *span]
            )
            numbers += constants
            sources += ([0] * len(constants) + read)[len(read) :]
            state_size += memory
            free += [register[used] for used in {*inputs, value} if last_use[used] == value]
        return Plan(
            np.array(code, np.uint32),
            np.array(numbers, self.dtype),
            np.array(sources, np.uint32),
            np.array([register[value] for value in outputs], np.uint32),
            registers,
            state_size,
            _TILE,
            start_token,
            has_bos,
            reads_empty,
            checks,
        )
