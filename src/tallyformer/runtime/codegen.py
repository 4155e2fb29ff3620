"""A plan as one loop in LLVM's assembly language.

The loop reads *pieces*: whole words, of which the first may go on from an earlier call and the
last may be unfinished. All that it remembers of a word is its *state*: the place, and numbers in
float64. What no later place depends on is computed at the end of a piece alone.
"""

from __future__ import annotations

import struct
from string import Template
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from tallyformer.runtime import instructions as ops
from tallyformer.runtime.heads import Head, Periodic, Shift, Uniform
from tallyformer.runtime.instructions import Instruction, Plan, needed

_LOOP = Template("""
declare $real @llvm.exp.$suffix($real)
declare $real @llvm.fabs.$suffix($real)
declare $real @llvm.sqrt.$suffix($real)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)

; At 0, and from a magnitude of 1,024, SiLU rounds to ReLU; only other values need exp.
define internal $real @silu($real %x) alwaysinline {
  %size = call $real @llvm.fabs.$suffix($real %x)
  %small = fcmp olt $real %size, 1024.0
  %nonzero = fcmp one $real %size, 0.0
  %bent = and i1 %small, %nonzero
  br i1 %bent, label %curved, label %flat, !prof !{!"branch_weights", i32 1, i32 1000}
flat:
  %negative = fcmp olt $real %x, 0.0
  %relu = select i1 %negative, $real 0.0, $real %x
  ret $real %relu
curved:
  %minus = fneg $real %x
  %exp = call $real @llvm.exp.$suffix($real %minus)
  %below = fadd $real %exp, 1.0
  %silu = fdiv $real %x, %below
  ret $real %silu
}

; Gives the place after the last piece, or -1 if a guard failed.
define i64 @run(i64 %first_place, i64 %pieces, ptr noalias %ids, ptr noalias %stops,
                ptr noalias %saved, ptr noalias %memory,
                ptr noalias %verdicts, ptr noalias %record) {
entry:
  %sums = alloca [$sums x double]  ; a local copy, which can live in registers
  call void @llvm.memcpy.p0.p0.i64(ptr %sums, ptr %saved, i64 $sum_bytes, i1 false)
  br label %piece
piece:
  %p = phi i64 [0, %entry], [%p.next, %restart]
  %start = phi i64 [0, %entry], [%stop, %restart]
  %begun = phi i64 [%first_place, %entry], [0, %restart]
  %stop.at = getelementptr i64, ptr %stops, i64 %p
  %stop = load i64, ptr %stop.at
  %fresh = icmp eq i64 %begun, 0
  %empty = icmp eq i64 %start, %stop
  %may_open = or i1 %empty, $has_bos
  %opens = and i1 %fresh, %may_open
  br i1 %opens, label %place, label %fetch
fetch:
  %at = phi i64 [%start, %piece], [%unread, %more]
  %t.fetched = phi i64 [%begun, %piece], [%places, %more]
  %id.at = getelementptr i32, ptr %ids, i64 %at
  %id = load i32, ptr %id.at
  %id.wide = zext i32 %id to i64
  %at.next = add i64 %at, 1
  br label %place
place:
  %token = phi i64 [$start_token, %piece], [%id.wide, %fetch]
  %unread = phi i64 [%start, %piece], [%at.next, %fetch]
  %t = phi i64 [0, %piece], [%t.fetched, %fetch]
  %places = add i64 %t, 1
  %is_first = icmp eq i64 %t, 0
$at_every_place
  br label %more
more:
  %goes_on = icmp slt i64 %unread, %stop
  br i1 %goes_on, label %fetch, label %finish
finish:
$at_the_end
  %p.next = add i64 %p, 1
  %another = icmp slt i64 %p.next, %pieces
  br i1 %another, label %restart, label %done
restart:
  call void @llvm.memset.p0.i64(ptr %sums, i8 0, i64 $sum_bytes, i1 false)
  br label %piece
done:
  call void @llvm.memcpy.p0.p0.i64(ptr %saved, ptr %sums, i64 $sum_bytes, i1 false)
  ret i64 %places
failed:
  ret i64 -1
}
""")


class Assembly:
    """``text`` records the outputs at ``every_place`` of one word, or else at the last place."""

    def __init__(self, plan: Plan, start_token: int, has_bos: bool, every_place: bool) -> None:
        self.dtype = plan.dtype
        self.real = "double" if plan.dtype == np.float64 else "float"
        self.sums = self.memory = 0
        """The sizes of the state's two parts. Sums start a word at 0; memory is not cleared."""
        self.tables: list[NDArray[Any]] = []  # the text holds their addresses
        self._lines: list[str] = []
        self._values: dict[int, str] = {}

        carried = (ops.Attend, ops.Allowed, ops.Guard)
        roots = [number for number, each in plan.instructions.items() if isinstance(each, carried)]
        inside = needed(plan.instructions, [*roots, *(plan.outputs if every_place else ())])
        for number, instruction in inside.items():
            self._values[number] = self._instruction(instruction)
        if every_place:
            self._record(plan.outputs, "%t")
        split = len(self._lines)
        for number, instruction in plan.instructions.items():
            if number not in inside:
                self._values[number] = self._instruction(instruction)
        if not every_place:
            self._record(plan.outputs, "0")
        accepted = self._op(f"fptoui {self.real} {self._values[plan.verdict]} to i8")
        self._store("i8", accepted, "%verdicts", "%p")
        self.text = _LOOP.substitute(
            real=self.real,
            suffix=f"f{8 * plan.dtype.itemsize}",
            sums=self.sums,
            sum_bytes=8 * self.sums,
            has_bos=str(has_bos).lower(),
            start_token=start_token,
            at_every_place="\n".join(self._lines[:split]),
            at_the_end="\n".join(self._lines[split:]),
        )

    def _instruction(self, instruction: Instruction) -> str:
        op, real, value, constant = self._op, self.real, self._values, self._constant
        match instruction:
            case ops.Lookup(table):
                return self._entry(real, table, "%token")
            case ops.Cycle(values):
                return self._entry(real, np.array(values, self.dtype), self._phase(len(values)))
            case ops.Reciprocal():
                return self._divided("1.0", "%places")
            case ops.Sum(bias, terms):
                parts = [op(f"fmul {real} {value[x]}, {constant(weight)}") for x, weight in terms]
                return self._total([constant(bias), *parts] if bias or not parts else parts)
            case ops.Product(x, y):
                return op(f"fmul {real} {value[x]}, {value[y]}")
            case ops.Relu(x):
                return self._choice(op(f"fcmp olt {real} {value[x]}, 0.0"), "0.0", value[x])
            case ops.Silu(x):
                return op(f"call {real} @silu({real} {value[x]})")
            case ops.InverseRms(terms, width, epsilon):
                squares = self._total([op(f"fmul {real} {value[x]}, {value[x]}") for x in terms])
                square = self._total([self._divided(squares, str(width)), constant(epsilon)])
                return op(f"fdiv {real} 1.0, {self._call('sqrt', square)}")
            case ops.Above(x, y):
                return self._choice(op(f"fcmp ogt {real} {value[x]}, {value[y]}"), "1.0", "0.0")
            case ops.Attend(head, x):
                return self._attend(head, value[x])
            case ops.Allowed(permits):
                return self._allowed(permits)
            case ops.Guard(x, limit):
                within = op(f"fcmp ole {real} {self._call('fabs', value[x])}, {constant(limit)}")
                label = f"within{len(self._lines)}"
                self._lines.append(f"  br i1 {within}, label %{label}, label %failed\n{label}:")
                return value[x]
        assert_never(instruction)

    def _attend(self, head: Head, x: str) -> str:
        op, real = self._op, self.real
        match head:
            case Uniform():
                return self._divided(self._accumulate(x), "%places")
            case Periodic(on_bos):
                at_bos = self._accumulate(self._choice("%is_first", x, "0.0"))
                mean = self._divided(self._accumulate(self._choice("%is_first", "0.0", x)), "%t")
                turn = self._entry("i1", np.array(on_bos), self._phase(len(on_bos)))
                return self._choice(op(f"or i1 {turn}, %is_first"), at_bos, mean)
            case Shift(distance):
                at_bos = self._accumulate(self._choice("%is_first", x, "0.0"))
                ring, slot = self._reserve(distance), self._phase(distance)
                earlier = self._load(real, ring, slot)
                self._store(real, x, ring, slot)
                return self._choice(op(f"icmp sgt i64 %t, {distance}"), earlier, at_bos)
        assert_never(head)

    def _allowed(self, permits: tuple[int, ...]) -> str:
        """Remember each different permit, and count the tokens whose own was not 1."""
        slots = {number: slot for slot, number in enumerate(dict.fromkeys(permits))}
        remembered = self._reserve(len(slots))
        token = self._op("select i1 %is_first, i64 0, i64 %token")
        slot = self._entry("i64", np.array([slots[number] for number in permits]), token)
        permit = self._choice("%is_first", "1.0", self._load(self.real, remembered, slot))
        for number, own in slots.items():
            self._store(self.real, self._values[number], remembered, str(own))
        faults = self._accumulate(self._op(f"fsub {self.real} 1.0, {permit}"))
        return self._choice(self._op(f"fcmp oeq {self.real} {faults}, 0.0"), "1.0", "0.0")

    def _accumulate(self, x: str) -> str:
        """The sum of x at all places so far. It is kept in float64, and rounded to be read."""
        slot, self.sums = str(self.sums), self.sums + 1
        narrow = self.real == "float"
        wide = self._op(f"fpext float {x} to double") if narrow else x
        total = self._op(f"fadd double {self._load('double', '%sums', slot)}, {wide}")
        self._store("double", total, "%sums", slot)
        return self._op(f"fptrunc double {total} to float") if narrow else total

    def _reserve(self, size: int) -> str:
        self.memory += size
        return self._op(f"getelementptr double, ptr %memory, i64 {self.memory - size}")

    def _record(self, outputs: tuple[int, ...], row: str) -> None:
        start = self._op(f"getelementptr [{len(outputs)} x {self.real}], ptr %record, i64 {row}")
        for column, number in enumerate(outputs):
            self._store(self.real, self._values[number], start, str(column))

    # One or two lines of assembly each

    def _op(self, text: str) -> str:
        self._lines.append(f"  %v{len(self._lines)} = {text}")
        return f"%v{len(self._lines) - 1}"

    def _constant(self, number: float) -> str:
        with np.errstate(over="ignore"):
            return "0x" + struct.pack(">d", self.dtype.type(number)).hex()

    def _call(self, name: str, x: str) -> str:
        return self._op(
            f"call {self.real} @llvm.{name}.f{8 * self.dtype.itemsize}({self.real} {x})"
        )

    def _choice(self, condition: str, then: str, otherwise: str) -> str:
        return self._op(f"select i1 {condition}, {self.real} {then}, {self.real} {otherwise}")

    def _total(self, parts: list[str]) -> str:
        total, *rest = parts
        for part in rest:
            total = self._op(f"fadd {self.real} {total}, {part}")
        return total

    def _divided(self, x: str, whole: str) -> str:
        return self._op(f"fdiv {self.real} {x}, {self._op(f'sitofp i64 {whole} to {self.real}')}")

    def _phase(self, period: int) -> str:
        return self._op(f"urem i64 %t, {period}")

    def _entry(self, kind: str, table: NDArray[Any], index: str) -> str:
        self.tables.append(table)
        start = self._op(f"inttoptr i64 {table.ctypes.data} to ptr")
        address = self._op(f"getelementptr [{table.strides[0]} x i8], ptr {start}, i64 {index}")
        return self._op(f"load {kind}, ptr {address}")

    def _load(self, kind: str, start: str, index: str) -> str:
        address = self._op(f"getelementptr {kind}, ptr {start}, i64 {index}")
        return self._op(f"load {kind}, ptr {address}")

    def _store(self, kind: str, value: str, start: str, index: str) -> None:
        address = self._op(f"getelementptr {kind}, ptr {start}, i64 {index}")
        self._lines.append(f"  store {kind} {value}, ptr {address}")
