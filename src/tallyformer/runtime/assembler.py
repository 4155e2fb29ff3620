"""Lines of LLVM assembly that work on one place, or on several consecutive ones at once.

A *lane* is one of those places. A value is the name of a line, and has a number for each lane.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Assembler:
    def __init__(self, dtype: np.dtype[Any], lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.number = "double" if dtype == np.float64 else "float"  # the type of one lane
        self.real = self.wide(self.number)
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.tables: list[NDArray[Any]] = []  # the lines hold their addresses

    def wide(self, kind: str) -> str:
        return kind if self.lanes == 1 else f"<{self.lanes} x {kind}>"

    def line(self, text: str) -> str:
        name = f"%x{self.lanes}.{len(self.lines)}"
        self.lines.append(f"  {name} = {text}")
        return name

    def label(self) -> str:
        return f"at{self.lanes}.{len(self.lines)}"

    def binary(self, operation: str, x: str, y: str) -> str:
        return self.line(f"{operation} {self.real} {x}, {y}")

    def total(self, first: str, *rest: str) -> str:
        for x in rest:
            first = self.binary("fadd", first, x)
        return first

    def call(self, name: str, x: str) -> str:
        lanes = f"v{self.lanes}" if self.lanes > 1 else ""
        function = f"@llvm.{name}.{lanes}f{8 * self.dtype.itemsize}"
        self.declarations.add(f"declare {self.real} {function}({self.real})")
        return self.line(f"call {self.real} {function}({self.real} {x})")

    def choice(self, condition: str, then: str, otherwise: str) -> str:
        return self.line(
            f"select {self.wide('i1')} {condition}, {self.real} {then}, {self.real} {otherwise}"
        )

    def widened(self, x: str) -> str:
        """Convert to float64."""
        if self.number == "double":
            return x
        return self.line(f"fpext {self.real} {x} to {self.wide('double')}")

    def narrowed(self, x: str) -> str:
        if self.number == "double":
            return x
        return self.line(f"fptrunc {self.wide('double')} {x} to {self.real}")

    def anywhere(self, condition: str) -> str:
        """Return whether it holds in some lane."""
        bits = self.line(f"bitcast {self.wide('i1')} {condition} to i{self.lanes}")
        return self.line(f"icmp ne i{self.lanes} {bits}, 0")

    def constant(self, *numbers: float) -> str:
        """Return one number for all lanes, or one for each."""
        with np.errstate(over="ignore"):
            texts = ["0x" + struct.pack(">d", self.dtype.type(x)).hex() for x in numbers]
        if self.lanes == 1:
            return texts[0]
        typed = ", ".join(f"{self.number} {text}" for text in texts)
        return f"splat ({typed})" if len(numbers) == 1 else f"<{typed}>"

    def lane(self, x: str, lane: int, kind: str | None = None) -> str:
        if self.lanes == 1:
            return x
        return self.line(f"extractelement {self.wide(kind or self.number)} {x}, i32 {lane}")

    def by_lane(self, compute: Callable[[int], str], kind: str | None = None) -> str:
        if self.lanes == 1:
            return compute(0)
        kind, x = kind or self.number, "poison"
        for lane in range(self.lanes):
            x = self.line(
                f"insertelement {self.wide(kind)} {x}, {kind} {compute(lane)}, i32 {lane}"
            )
        return x

    def running_sum(self, x: str, kind: str) -> str:
        """Add to each lane those before it, by adding the whole moved 1, 2, 4 … lanes along."""
        wide = self.wide(kind)
        for step in (1 << k for k in range(self.lanes.bit_length() - 1)):
            sources = ", ".join(f"i32 {self.lanes + lane - step}" for lane in range(self.lanes))
            moved = self.line(
                f"shufflevector {wide} zeroinitializer, {wide} {x}, {self.wide('i32')} <{sources}>"
            )
            x = self.line(f"fadd {wide} {x}, {moved}")
        return x

    def entry(self, kind: str, table: NDArray[Any], index: str) -> str:
        """Read from a NumPy array where it lies."""
        self.tables.append(table)
        start = self.line(f"inttoptr i64 {table.ctypes.data} to ptr")
        address = self.line(f"getelementptr [{table.strides[0]} x i8], ptr {start}, i64 {index}")
        return self.line(f"load {kind}, ptr {address}, align 1")

    def load(self, kind: str, start: str, index: str | int) -> str:
        address = self.line(f"getelementptr {kind}, ptr {start}, i64 {index}")
        return self.line(f"load {kind}, ptr {address}")

    def store(self, kind: str, x: str, start: str, index: str | int) -> None:
        address = self.line(f"getelementptr {kind}, ptr {start}, i64 {index}")
        self.lines.append(f"  store {kind} {x}, ptr {address}")
