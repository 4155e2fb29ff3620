"""A plan as one loop in LLVM's assembly language.

All that the loop remembers of a word is its *state*: the place, some sums, and a memory. What no
later place depends on is computed at the end of a word alone.
"""

from __future__ import annotations

from pathlib import Path
from string import Template
from typing import assert_never

import numpy as np

from tallyformer.runtime import instructions as ops
from tallyformer.runtime.assembler import Assembler
from tallyformer.runtime.heads import Head, Latest, Matching, Periodic, Shift, Uniform
from tallyformer.runtime.instructions import Instruction, Plan, needed
from tallyformer.transformer.weights import Acceptor, Array

_LOOP = Template(Path(__file__).with_name("loop.ll").read_text("utf-8"))
LANES = 8  # places at once, which as float32 fill a vector of 256 bits
_FLAT = 1024  # at 0, and from this magnitude on, SiLU rounds to ReLU


class LoopCode:
    """This is a plan's loop as LLVM text.

    ``text`` records the outputs at ``every_place`` of one word, or else at the last place.
    """

    def __init__(self, acceptor: Acceptor, plan: Plan, *, every_place: bool, vectors: bool) -> None:
        roots = [k for k, each in plan.instructions.items() if _runs_throughout(each, every_place)]
        inside = needed(plan.instructions, [*roots, *(plan.outputs if every_place else ())])
        one, several = (_Body(plan, lanes, acceptor.alphabet.size) for lanes in (1, LANES))
        several.write(inside if vectors else {})
        one.write(inside)
        one.record(plan.outputs if every_place else (), "%t")
        split = len(one.lines)
        one.write({k: each for k, each in plan.instructions.items() if k not in inside})
        one.record(() if every_place else plan.outputs, "0")
        accepted = one.line(f"fptoui {one.real} {one.values[plan.verdict]} to i8")
        one.store("i8", accepted, "%verdicts", "%p")
        self.sums, self.memory = one.sums, one.memory
        """The sizes of the state's parts. Sums start a word at 0; memory is not cleared."""
        self.tables = one.tables + several.tables
        """The text has their addresses, so they must live as long as the code."""
        self.text = _LOOP.substitute(
            declarations="\n".join(sorted(one.declarations | several.declarations)),
            sum_bytes=8 * self.sums,
            has_bos=str(acceptor.bos is not None).lower(),
            start_token=acceptor.tokens(np.empty(0, np.int32)).sum(),
            lanes=LANES,
            takes_several=str(vectors).lower(),
            at_several_places="\n".join(several.lines),
            at_one_place="\n".join(one.lines[:split]),
            at_the_end="\n".join(one.lines[split:]),
        )
        self.lines = self.text.count("\n")


def _runs_throughout(instruction: Instruction, every_place: bool) -> bool:
    """Return whether it must run at each place, even if nothing reads it before the last."""
    if isinstance(instruction, ops.Guard):
        return instruction.is_attended or every_place
    return isinstance(instruction, ops.Attend | ops.Allowed)


class _Body(Assembler):
    def __init__(self, plan: Plan, lanes: int, symbols: int) -> None:
        super().__init__(plan.dtype, lanes)
        self.symbols = symbols
        self.values: dict[int, str] = {}
        self.matches: dict[tuple[str, ...], str] = {}  # how many places a head takes, by its guides
        self.sums = self.memory = 0
        first = "%t" if lanes == 1 else "%t.next"
        ids = ["%token"] if lanes == 1 else [self.load("i32", "%next_ids", k) for k in range(lanes)]
        self.ids = self.by_lane(ids.__getitem__, "i32")
        self.tokens = [self.line(f"zext i32 {each} to i64") for each in ids]
        self.places = [self.line(f"add i64 {first}, {lane}") for lane in range(lanes)]
        real_first = self.line(f"sitofp i64 {first} to {self.number}")
        self.zero, self.one = self.constant(0), self.constant(1)
        self.t = self.total(self.by_lane(lambda _: real_first), self.constant(*range(lanes)))
        self.is_first = self.binary("fcmp oeq", self.t, self.zero)

    def write(self, instructions: dict[int, Instruction]) -> None:
        for number, instruction in instructions.items():
            self.values[number] = self.instruction(instruction)

    def record(self, outputs: tuple[int, ...], row: str) -> None:
        start = self.line(f"getelementptr [{len(outputs)} x {self.real}], ptr %record, i64 {row}")
        for column, number in enumerate(outputs):
            self.store(self.real, self.values[number], start, column)

    def instruction(self, instruction: Instruction) -> str:
        binary, value, constant = self.binary, self.values, self.constant
        match instruction:
            case ops.Lookup(table):
                return self.lookup(table)
            case ops.Cycle(values):
                return self.cycle(values)
            case ops.Reciprocal():
                return binary("fdiv", self.one, self.total(self.t, self.one))
            case ops.Sum(bias, terms):
                parts = [binary("fmul", value[x], constant(weight)) for x, weight in terms]
                start = [constant(bias)] if bias or not parts else []
                return self.total(*start, *parts)
            case ops.Product(x, y):
                return binary("fmul", value[x], value[y])
            case ops.Relu(x):
                return self.relu(value[x])
            case ops.Silu(x):
                return self.silu(value[x])
            case ops.InverseRms(terms, width, epsilon):
                squares = self.total(*(binary("fmul", value[x], value[x]) for x in terms))
                square = self.total(binary("fdiv", squares, constant(width)), constant(epsilon))
                return binary("fdiv", self.one, self.call("sqrt", square))
            case ops.Above(x, y):
                return self.choice(binary("fcmp ogt", value[x], value[y]), self.one, self.zero)
            case ops.Attend(head, x, guides):
                return self.attend(head, value[x], tuple(value[each] for each in guides))
            case ops.Allowed(permits):
                return self.allowed(permits)
            case ops.Guard(x, limit):
                self.fail_if(binary("fcmp ugt", self.call("fabs", value[x]), constant(limit)))
                return value[x]
        assert_never(instruction)

    def lookup(self, table: Array) -> str:
        if self.lanes == 1 or self.symbols > 6:
            return self.by_lane(lambda lane: self.entry(self.number, table, self.tokens[lane]))
        x = self.constant(table[0])  # choosing works on all lanes at once, and loading does not
        for token in np.flatnonzero(table[: self.symbols] != table[0]):  # no lane has BOS
            is_token = self.line(f"icmp eq {self.wide('i32')} {self.ids}, splat (i32 {token})")
            x = self.choice(is_token, self.constant(table[token]), x)
        return x

    def cycle(self, values: tuple[float, ...]) -> str:
        phase = self.line(f"urem i64 {self.places[0]}, {len(values)}")
        table = np.resize(np.array(values, self.dtype), len(values) + self.lanes)
        return self.entry(self.real, table, phase)

    def relu(self, x: str) -> str:
        return self.choice(self.binary("fcmp ogt", self.zero, x), self.zero, x)

    def silu(self, x: str) -> str:
        """Emit ReLU, unless a lane is on the curve. The test is one comparison, so one branch."""
        size, flat = self.call("fabs", x), self.relu(x)
        size = self.choice(self.binary("fcmp oeq", size, self.zero), self.constant(_FLAT), size)
        on_curve = self.anywhere(self.binary("fcmp olt", size, self.constant(_FLAT)))
        name = self.label()
        rarely = '!prof !{!"branch_weights", i32 1, i32 1000}'
        self.lines.append(f"  br label %{name}\n{name}:")
        self.lines.append(f"  br i1 {on_curve}, label %{name}.exp, label %{name}.end, {rarely}")
        self.lines.append(f"{name}.exp:")
        decay = self.call("exp", self.binary("fsub", self.zero, x))
        curved = self.binary("fdiv", x, self.total(self.one, decay))
        self.lines.append(f"  br label %{name}.end\n{name}.end:")
        return self.line(f"phi {self.real} [{flat}, %{name}], [{curved}, %{name}.exp]")

    def fail_if(self, condition: str) -> None:
        fails, name = self.anywhere(condition), self.label()
        self.lines.append(f"  br i1 {fails}, label %failed, label %{name}\n{name}:")

    def attend(self, head: Head, x: str, guides: tuple[str, ...]) -> str:
        match head:
            case Uniform():
                return self.binary("fdiv", self.accumulate(x), self.total(self.t, self.one))
            case Periodic(on_bos):
                at_bos = self.at_bos(x)
                later = self.accumulate(self.choice(self.is_first, self.zero, x))
                is_turn = self.binary("fcmp oeq", self.cycle(on_bos), self.one)
                mean = self.choice(self.is_first, at_bos, self.binary("fdiv", later, self.t))
                return self.choice(is_turn, at_bos, mean)
            case Shift(distance):
                too_early = self.binary("fcmp ole", self.t, self.constant(distance))
                return self.choice(too_early, self.at_bos(x), self.delayed(x, distance))
            case Matching(numbers):
                if guides not in self.matches:
                    self.matches[guides] = self.matched(self.one, numbers, *guides)
                return self.binary("fdiv", self.matched(x, numbers, *guides), self.matches[guides])
            case Latest():
                return self.latest(x, *guides)
        assert_never(head)

    def matched(self, x: str, numbers: int, asked: str, offered: str) -> str:
        """Add x to the sum for the number offered, and read that asked for, with that of BOS."""
        sums, at_bos = self.reserve(numbers), self.reserve(1)
        if self.lanes == 1:  # BOS is never one of several places
            size = self.line(f"select i1 {self.is_first}, i64 {8 * (numbers + 1)}, i64 0")
            self.lines.append(
                f"  call void @llvm.memset.p0.i64(ptr {sums}, i8 0, i64 {size}, i1 false)"
            )
        written = self.choice(self.is_first, self.constant(numbers), offered)
        x = self.widened(x)

        def exchange(lane: int) -> str:
            to, source = (
                self.line(f"fptoui {self.number} {self.lane(k, lane)} to i64")
                for k in (written, asked)
            )
            total = f"fadd double {self.load('double', sums, to)}, {self.lane(x, lane, 'double')}"
            self.store("double", self.line(total), sums, to)
            return self.line(
                f"fadd double {self.load('double', sums, source)}, {self.load('double', at_bos, 0)}"
            )

        return self.narrowed(self.by_lane(exchange, "double"))

    def latest(self, x: str, skip: str) -> str:
        kept = self.reserve(1)
        is_skipped = self.binary("fcmp oeq", skip, self.one)

        def exchange(lane: int) -> str:
            old, new = self.load(self.number, kept, 0), self.lane(x, lane)
            skips = self.lane(is_skipped, lane, "i1")
            chosen = self.line(f"select i1 {skips}, {self.number} {old}, {self.number} {new}")
            self.store(self.number, chosen, kept, 0)
            return chosen

        return self.by_lane(exchange)

    def at_bos(self, x: str) -> str:
        return self.accumulate(self.choice(self.is_first, x, self.zero))

    def delayed(self, x: str, distance: int) -> str:
        size = 1 << distance.bit_length()
        ring = self.reserve(size)

        def exchange(lane: int) -> str:
            later = self.line(f"add i64 {self.places[lane]}, {distance}")
            slot = self.line(f"urem i64 {later}, {size}")
            self.store(self.number, self.lane(x, lane), ring, slot)
            return self.load(self.number, ring, self.line(f"urem i64 {self.places[lane]}, {size}"))

        return self.by_lane(exchange)

    def allowed(self, permits: tuple[int, ...]) -> str:
        """Remember each different permit, and count the tokens whose own was not 1."""
        slots = {number: slot for slot, number in enumerate(dict.fromkeys(permits))}
        remembered = self.reserve(LANES * len(slots))  # the latest place's is the last of each row
        rows = np.array([LANES * slots[number] for number in permits], np.int64)

        def before(lane: int) -> str:
            is_first = self.line(f"icmp eq i64 {self.places[lane]}, 0")
            token = self.line(f"select i1 {is_first}, i64 0, i64 {self.tokens[lane]}")
            at = self.line(f"add i64 {self.entry('i64', rows, token)}, {(lane - 1) % LANES}")
            return self.load(self.number, remembered, at)

        first = before(0)
        for number, slot in slots.items():
            at = LANES * (slot + 1) - self.lanes
            address = self.line(f"getelementptr {self.number}, ptr {remembered}, i64 {at}")
            self.lines.append(f"  store {self.real} {self.values[number]}, ptr {address}, align 4")
        permit = self.by_lane(lambda lane: before(lane) if lane else first)
        permit = self.choice(self.is_first, self.one, permit)
        faults = self.accumulate(self.binary("fsub", self.one, permit))
        return self.choice(self.binary("fcmp oeq", faults, self.zero), self.one, self.zero)

    def accumulate(self, x: str) -> str:
        """Emit the sum of x at all places so far. It is kept in float64, and rounded to be read."""
        slot, self.sums = self.sums, self.sums + 1
        so_far = self.load("double", "%sums", slot)
        before = self.by_lane(lambda _: so_far, "double")
        running = self.running_sum(self.widened(x), "double")
        total = self.line(f"fadd {self.wide('double')} {before}, {running}")
        self.store("double", self.lane(total, self.lanes - 1, "double"), "%sums", slot)
        return self.narrowed(total)

    def reserve(self, size: int) -> str:
        self.memory += size
        return self.line(f"getelementptr double, ptr %memory, i64 {self.memory - size}")
