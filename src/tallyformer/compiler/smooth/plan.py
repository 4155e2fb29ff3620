"""Which block of a `smooth` model computes what.

Blocks come in two kinds of run. *Clean* blocks compute Boolean gates, `mod` and `prev`, while every
coordinate is ±1 and so every norm is the same. A *round* of counting has a block that writes means,
any that combine them, and one that compares and then erases them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, assert_never

from tallyformer.compiler.smooth.form import NamedCount, SmoothForm
from tallyformer.compiler.vocabulary import Vocabulary
from tallyformer.core.graphs import parts_first
from tallyformer.temporal.affine import Cases
from tallyformer.temporal.gates import (
    FALSE,
    TRUE,
    And,
    Barrier,
    Inequality,
    Previous,
    Residue,
    Since,
    Symbols,
    Xor,
    inputs,
    spell_gate,
    spell_literal,
)

_WIDEST = 16  # literals that nested conjunctions are merged up to


@dataclass(eq=False)
class Mean:
    """``(Σ coefficient · #[literal] + constant) / (place + 1)``, which one head finds."""

    terms: dict[int, int]
    constant: float

    @property
    def bound(self) -> float:
        rises, falls = (sum(max(0, sign * a) for a in self.terms.values()) for sign in (1, -1))
        return max(rises, falls, abs(self.constant), 0.5)


@dataclass(eq=False)
class Combined:
    """A named count that hidden units work out: for each guard, a sum of other quantities."""

    cases: dict[int, Sum]
    bound: float


Quantity = Mean | Combined
Sum = dict[Quantity, int]


@dataclass(eq=False)
class Comparison:
    """The sum is at least ½ where it holds and at most −½ elsewhere, over the places so far."""

    parts: Sum


class Bit(NamedTuple):
    """What a dimension holds: a gate's value or, with ``sign`` −1, its negation. False at BOS."""

    gate: Symbols | Residue | Previous | Comparison | And | Xor
    sign: int


@dataclass
class Stage:
    bits: list[int] = field(default_factory=list)
    written: list[Quantity] = field(default_factory=list)
    erased: list[Quantity] = field(default_factory=list)
    live: list[Quantity] = field(default_factory=list)  # as its attention reads the stream


class SmoothPlan:
    def __init__(self, form: SmoothForm) -> None:
        self.form = form
        self.counts: dict[int, Quantity] = {}
        """The named ones, by the number of the gate that stands for each."""
        for number, gate in form.gates.items():
            if isinstance(gate, NamedCount):
                self.counts[number] = self._quantity(gate.cases)
        self.bits: dict[int, Bit] = {}
        """By the number of a gate, in an order in which each reads earlier ones."""
        shown = [*form.program.definitions.values(), *Vocabulary(form.program).outputs.values()]
        roots = [form.literals[node] for node in shown if node in form.literals]
        self._collect(roots + [x for each in self.counts.values() for x in self.literals_in(each)])
        self.blocks: list[Stage] = []
        self._ready = {number for number, bit in self.bits.items() if isinstance(bit.gate, Symbols)}
        self._made: list[Quantity] = []
        self._live: list[Quantity] = []
        self.overlaps = False
        """Whether anything but a comparison is computed while means disturb the norm."""
        while len(self._ready) < len(self.bits) or {*self.counts.values()} - {*self._made}:
            if not self._add_clean_block():
                self._add_round()
        self.blocks = self.blocks or [Stage()]

    def stored(self, literal: int) -> int:
        """Return the literal of a stored bit. Any bit can be read negated, which needs no gate."""
        gates = self.form.gates
        while isinstance(gate := gates[abs(literal)], Barrier) and gate.definition is None:
            literal = gate.literal if literal > 0 else -gate.literal
        return literal

    def reads(self, item: int | Quantity) -> list[int | Quantity]:
        """Return the stored bits and the quantities that a bit or a quantity is computed from."""
        literals: Iterable[int]
        quantities: list[Quantity] = []
        if isinstance(item, Mean):
            literals = item.terms
        elif isinstance(item, Combined):
            literals, quantities = item.cases, [x for parts in item.cases.values() for x in parts]
        elif isinstance(gate := self.bits[item].gate, Comparison):
            literals, quantities = (), [*gate.parts]
        else:
            literals = inputs(gate)
        numbers = (abs(self.stored(literal)) for literal in literals)
        return [*(number for number in numbers if number != FALSE), *quantities]

    def literals_in(self, quantity: Quantity) -> Iterator[int]:
        for each in self._beneath([quantity]):
            yield from (x for x in self.reads(each) if isinstance(x, int))

    def __str__(self) -> str:
        names = {quantity: f"q{k}" for k, quantity in enumerate(self._made, 1)}

        def total(parts: Sum) -> str:
            return " + ".join(f"{a}·{names[quantity]}" for quantity, a in parts.items())

        def name(literal: int) -> str:
            return spell_literal(self.stored(literal))

        lines = []
        for layer, block in enumerate(self.blocks, 1):
            lines.append(f"layer {layer}")
            for each in block.written:
                if isinstance(each, Mean):
                    counted = [f"{a}·#[{name(x)}]" for x, a in each.terms.items()]
                    text = f"({' + '.join([*counted, f'{each.constant:g}'])}) / places"
                else:
                    cases = each.cases.items()
                    text = ", ".join(f"{total(parts)} if {name(guard)}" for guard, parts in cases)
                lines.append(f"  writes {names[each]} = {text}")
            for number in block.bits:
                gate, sign = self.bits[number]
                if isinstance(gate, Comparison):
                    text = f"{total(gate.parts)} > 0"
                else:
                    text = spell_gate(gate, name, ())
                lines.append(f"  stores g{number} = {text if sign > 0 else f'!({text})'}")
            lines += [f"  erases {names[each]}" for each in block.erased]
        return "\n".join(lines)

    # What is stored

    def _quantity(self, cases: Cases) -> Quantity:
        sums = {}
        for (terms, constant), guard in cases.items():
            sums[guard] = self._sum([(x.literal, a) for x, a in terms], float(constant))
        [first, *others] = (quantity for parts in sums.values() for quantity in parts)
        if len(sums) == 1 and not others and first not in self.counts.values():
            return first
        bound = max(sum(abs(a) * x.bound for x, a in parts.items()) for parts in sums.values())
        return Combined(sums, bound)

    def _sum(self, terms: Iterable[tuple[int, int]], constant: float) -> Sum:
        """Return the named counts among the terms, and one mean for all the rest."""
        parts: Sum = {}
        rest: dict[int, int] = {}
        for literal, a in terms:
            if literal in self.counts:
                parts[self.counts[literal]] = a
            else:
                rest[literal] = a
        return parts | ({Mean(rest, constant): 1} if rest or constant or not parts else {})

    def _collect(self, roots: list[int]) -> None:
        wanted = {abs(self.stored(literal)) for literal in roots}
        for number in reversed(self.form.gates):
            if number in wanted:
                self.bits[number] = self._bit(number)
                for read in self.reads(number):
                    wanted.update([read] if isinstance(read, int) else self.literals_in(read))
        self.bits = dict(reversed(self.bits.items()))

    def _bit(self, number: int) -> Bit:
        """Return how the bit is computed. A named Boolean computes its gate, and copies none."""
        gate, sign = self.form.gates[number], 1
        if isinstance(gate, Barrier):
            inner = self.stored(gate.literal)
            gate, sign = self.form.gates[abs(inner)], 1 if inner > 0 else -1
        match gate:
            case Barrier():
                return Bit(And((abs(inner),)), sign)
            case And(literals):
                return Bit(And(self._flattened(literals)), sign)
            case Inequality(terms, constant):
                return Bit(Comparison(self._sum(terms, constant + 0.5)), sign)
            case Symbols() | Residue() | Previous() | Xor():
                return Bit(gate, sign)
            case Since() | NamedCount():
                raise AssertionError("the form has refused `since`, and a count is no bit")
        assert_never(gate)

    def _flattened(self, literals: tuple[int, ...]) -> tuple[int, ...]:
        pending, flat = [*literals], list[int]()
        while pending:
            literal = self.stored(pending.pop())
            inner = self.form.gates.get(literal)
            if isinstance(inner, And) and len(flat) + len(pending) + len(inner.literals) <= _WIDEST:
                pending += inner.literals
            else:
                flat.append(literal)
        return tuple(sorted({*flat} - {TRUE}, key=abs)) or (TRUE,)

    # When it is computed

    def _beneath(self, roots: Iterable[int | Quantity]) -> list[Quantity]:
        """Return the quantities among these, and all that they are made of, parts first."""
        # The order decides the dimensions, which saved models have from the last root on.
        found = parts_first(
            [*roots][::-1], lambda x: () if isinstance(x, int) else self.reads(x)[::-1]
        )
        return [item for item in found if not isinstance(item, int)]

    def _can_make(self, item: int | Quantity) -> bool:
        reads = self.reads(item)
        below = (x for each in self._beneath(reads) for x in self.reads(each))
        return all(x in self._ready for x in (*reads, *below) if isinstance(x, int))

    def _waiting(self, *, comparisons: bool) -> list[int]:
        waiting = (number for number in self.bits if number not in self._ready)
        return [k for k in waiting if isinstance(self.bits[k].gate, Comparison) == comparisons]

    def _add_clean_block(self) -> bool:
        bits = [*filter(self._can_make, self._waiting(comparisons=False))]
        if bits:
            self._add(Stage(bits))
        return bool(bits)

    def _add_round(self) -> None:
        waiting = self._waiting(comparisons=True)
        compared = [*filter(self._can_make, waiting)]
        ever_read = self._beneath(x for number in waiting for x in self.reads(number))
        unread = [x for x in self.counts.values() if x not in ever_read and self._can_make(x)]
        needed = self._beneath([*(x for number in compared for x in self.reads(number)), *unread])
        while new := [each for each in needed if each not in self._made]:
            at_hand = {*self.bits, *self._made}
            self._add(Stage(written=[x for x in new if at_hand.issuperset(self.reads(x))]))
        later = [*(k for k in waiting if k not in compared), *self.counts.values()]
        later += self._beneath(y for x in later for y in self.reads(x))
        still_read = {x for each in later if each not in self._made for x in self.reads(each)}
        self._add(Stage(compared, erased=[x for x in self._live if x not in still_read]))
        self.overlaps |= bool(self._live) or any(isinstance(x, Combined) for x in needed)

    def _add(self, block: Stage) -> None:
        block.live = self._live
        self.blocks.append(block)
        self._ready.update(block.bits)
        self._made += block.written
        self._live = [each for each in (*self._live, *block.written) if each not in block.erased]
