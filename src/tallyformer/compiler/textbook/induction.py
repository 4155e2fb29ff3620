"""The induction on modal depth, and the output layer that makes a simulation a model."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import assert_never

import numpy as np

from tallyformer.compiler.matrices import held_as, require_within_limit
from tallyformer.compiler.provenance import Provenance
from tallyformer.compiler.schedule import Schedule
from tallyformer.compiler.textbook.estimate import estimate
from tallyformer.compiler.textbook.pieces import Conjunction, Constraint, boolean_pair
from tallyformer.compiler.textbook.simulation import Simulation, deepen
from tallyformer.compiler.vocabulary import Vocabulary
from tallyformer.core.errors import TallyformerError
from tallyformer.core.guarantee import SIGNIFICANT_BITS, DType, Guarantee
from tallyformer.core.notes import Construction, Direction, Notes
from tallyformer.temporal.gates import (
    TRUE,
    And,
    Barrier,
    Inequality,
    Previous,
    Residue,
    Since,
    Symbols,
    Xor,
)
from tallyformer.temporal.normal import NormalForm
from tallyformer.temporal.program import Program
from tallyformer.transformer.weights import (
    Acceptor,
    FeedForward,
    Linear,
    PositionEmbedding,
    Transformer,
    map_arrays,
)

_FALSE, _BOS, _RECIPROCAL, _FIRST = range(4)  # pairs; with BOS there is no need of _FIRST
_LOGIT = 128.0  # so far above a forbidden token's that softmax gives that one nothing


def simulate(program: Program, *, bos: bool = True, as_printed: bool = False) -> Simulation:
    """Build a masked encoder that simulates the program: two blocks a level of modal depth.

    The embedding simulates depth 0. Each further level counts what the blocks before it hold,
    tests its constraints, and combines the results. All subformulas of one depth live in one
    transformer, which is their parallel composition without the copies. Without ``bos``, a
    position embedding gives 1/(i + 1).
    """
    return Induction(schedule_textbook(NormalForm(program)), bos, as_printed, "float64").simulation


def schedule_textbook(form: NormalForm) -> Schedule:
    """Schedule the gates so that every subformula is stored."""
    for number, gate in form.gates.items():
        match gate:
            case Previous() | Since():
                operator = "prev" if isinstance(gate, Previous) else "since"
                message = f"the textbook construction has no `{operator}`; use the exact one"
                raise form.error(number, message)
            case Symbols() | Residue() | Inequality() | And() | Xor() | Barrier():
                pass
            case _:
                assert_never(gate)
    return Schedule(form, [TRUE, *form.literals.values()], llama=False)


def compile_textbook(
    schedule: Schedule, dtype: DType, *, bos: bool, as_printed: bool
) -> tuple[Acceptor, Notes]:
    program = schedule.form.program
    if dtype == "bfloat16":
        raise TallyformerError(
            "the textbook construction subtracts nearly equal numbers, which bfloat16 cannot; "
            "use float32, or the exact construction"
        )
    if program.next is not None and not bos:
        raise TallyformerError("a language model needs BOS, to predict its first symbol from")
    built = Induction(schedule, bos, as_printed, dtype)
    model, vocabulary = built.simulation.transformer, built.vocabulary
    weight, bias = np.zeros((vocabulary.size, model.width)), np.zeros(vocabulary.size)
    bias[vocabulary.reject] = _LOGIT
    for token, node in vocabulary.outputs.items():
        on_empty = built.form.holds_on_empty_word(built.form.literals[node])
        for pair in [built.simulation.pairs[node], *([_BOS] if on_empty else [])]:
            weight[token, 2 * pair + 1] += _LOGIT
            bias[token] += _LOGIT
    hidden = max(len(block.feed_forward.up.weight) for block in model.blocks)
    blocks = tuple(b.having(_widened(b.feed_forward, hidden)) for b in model.blocks)
    model = replace(model, blocks=blocks, unembedding=Linear(weight, bias))
    model = map_arrays(model, lambda array: array.astype(held_as(dtype), copy=False))
    directions = {}
    for name, literal in built.provenance.named.items():
        place = Direction(len(blocks), 2 * built.pairs[literal] + 1, "sign")
        directions[name] = built.provenance.traced(name, place, [literal])
    construction: Construction = "printed" if as_printed else "textbook"
    places = directions, tuple(built.provenance.labels)
    notes = Notes(construction, dtype, program.source, program.modal_depth, *places, Guarantee())
    if not as_printed:
        notes = replace(notes, estimate=estimate(schedule, dtype))
    return vocabulary.acceptor(model, bos=bos), notes


def _widened(layer: FeedForward, hidden: int) -> FeedForward:
    """Pad the layer to this hidden size, since all layers of a stock encoder have one size."""
    assert layer.up.bias is not None
    extra = 0, hidden - len(layer.up.weight)
    up = Linear(np.pad(layer.up.weight, (extra, (0, 0))), np.pad(layer.up.bias, extra))
    return FeedForward(up, replace(layer.down, weight=np.pad(layer.down.weight, ((0, 0), extra))))


class Induction:
    def __init__(self, schedule: Schedule, bos: bool, as_printed: bool, dtype: DType) -> None:
        self.schedule, self.form, program = schedule, schedule.form, schedule.form.program
        self.vocabulary, self.provenance = Vocabulary(program), Provenance(schedule)
        self.inequalities: dict[int, dict[int, Inequality]] = defaultdict(dict)
        """By level and number."""
        for number, level in sorted(schedule.channels.items()):
            self.inequalities[level][number] = self._inequality(number, dtype)
        stored = sorted({*schedule.bits, *schedule.channels}, key=lambda x: (abs(x), x))
        self.pairs = {literal: k for k, literal in enumerate(stored, _FIRST + (not bos))}
        self.scratch = max(self.pairs.values()) + 1  # counts live from here on, within one block
        width = 2 * (self.scratch + max(len(self._counted(k)) for k in range(schedule.layers + 1)))
        cubes = sum(2 * len(bit.cubes) for bit in schedule.bits.values())
        require_within_limit(2 * schedule.layers * width * (8 * width + 2 * cubes), "float64")

        embedded = [x for x in stored if x in schedule.bits and schedule.bits[x].layer == 0]
        self.simulation = Simulation(
            self._embedding(embedded, width, bos),
            program.alphabet,
            {node: self.pairs[literal] for node, literal in self.form.literals.items()},
            (_FALSE, _BOS, *(self.pairs[literal] for literal in embedded)),
            _BOS if bos else _FIRST,
            _RECIPROCAL,
            bos,
            as_printed,
        )
        labels = {_FALSE: "false", _BOS: "BOS", _RECIPROCAL: "1/(i+1)", _FIRST: "first"}
        labels |= {pair: self.provenance.describe(literal) for literal, pair in self.pairs.items()}
        for pair, text in labels.items():
            self.provenance.label(0, 2 * pair + 1, text)
        for level in range(1, schedule.layers + 1):
            self._step(level)

    def _inequality(self, number: int, dtype: DType) -> Inequality:
        gate = self.schedule.channel(number)
        assert isinstance(gate, Inequality)
        weights = [2 * gate.constant + 1, *(a for _, a in gate.terms)]
        if max(map(abs, weights)) > 2 ** (SIGNIFICANT_BITS[dtype] - 2):
            raise self.form.error(number, f"{dtype} cannot hold this comparison's numbers exactly")
        return gate

    def _counted(self, level: int) -> list[int]:
        return sorted({x for gate in self.inequalities[level].values() for x, _ in gate.terms})

    def _embedding(self, literals: list[int], width: int, bos: bool) -> Transformer:
        vocabulary = self.vocabulary
        rows = np.zeros((vocabulary.size, width // 2, 2))
        rows[:, [_FALSE, _BOS, *(self.pairs[x] for x in literals)]] = boolean_pair(False)
        rows[vocabulary.bos, _BOS] = boolean_pair(True)
        tables: dict[int, np.ndarray] = {}
        for literal in literals:
            pair, gate = self.pairs[literal], self.schedule.gates[abs(literal)]
            if isinstance(gate, Residue):
                table = tables.setdefault(gate.modulus, np.zeros((gate.modulus, width // 2, 2)))
                for place in range(gate.modulus):
                    hit = (place - bos) % gate.modulus == gate.residue
                    table[place, pair] = boolean_pair(hit == (literal > 0))
                rows[vocabulary.readable, pair] = 0
                rows[vocabulary.bos, pair] -= table[0, pair]
            else:
                listed, value = self.schedule.symbols(literal)
                rows[vocabulary.readable, pair] = boolean_pair(not value)
                rows[list(listed), pair] = boolean_pair(value)
        positions = [PositionEmbedding("periodic", t.reshape(-1, width)) for t in tables.values()]
        if not bos:
            step = np.zeros((width // 2, 2))
            step[_RECIPROCAL] = boolean_pair(True)
            positions.append(PositionEmbedding("reciprocal", step.reshape(1, width)))
        no_logits = Linear(np.zeros((0, width)), np.zeros(0))
        return Transformer(rows.reshape(-1, width), (), no_logits, positions=tuple(positions))

    def _step(self, level: int) -> None:
        pairs, block = self.pairs, 2 * level - 2
        slots = {literal: k for k, literal in enumerate(self._counted(level), self.scratch)}
        constraints = {
            pairs[number]: Constraint({slots[x]: a for x, a in gate.terms}, gate.constant)
            for number, gate in self.inequalities[level].items()
        }
        if self.simulation.once not in self.simulation.booleans:
            # Read as a count, the false pair is −(i + 1), and 1 − (i + 1) ≥ 0 at place 0 alone.
            constraints[_FIRST] = Constraint({_FALSE: 1}, 1)
        gates = {pairs[x]: [(1, self._conjunction([x]))] for x in self.inequalities[level]}
        literals = [x for x, bit in self.schedule.bits.items() if bit.layer == level]
        for literal in literals:
            cubes = self.schedule.bits[literal].cubes.items()
            gates[pairs[literal]] = [(sign, self._conjunction(sorted(c))) for c, sign in cubes]

        # Two units erase each pair in use, and two keep each Boolean. The tests come after those.
        booleans = len(self.simulation.booleans)
        first_test = 2 * (booleans + len(slots) + 1) + 2 * booleans
        counts = {slot: pairs[literal] for literal, slot in slots.items()}
        self.simulation, units = deepen(self.simulation, counts, constraints, gates)
        for index, number in enumerate(self.inequalities[level]):
            tests = [(block, first_test + 2 * index + side) for side in (0, 1)]
            self.provenance.heads[number] = [(block, 0)]
            self.provenance.sign_neurons[number] = self.provenance.sign_neurons[-number] = tests
        for literal in literals:
            self.provenance.bit_neurons[literal] = [(block + 1, k) for k in units[pairs[literal]]]

    def _conjunction(self, literals: list[int]) -> Conjunction:
        """Return the conjunction of these and `true`, which makes it false at BOS."""
        wanted = {self.pairs[TRUE]: True}
        for literal in literals:
            read = abs(literal) if abs(literal) in self.pairs else -abs(literal)
            wanted[self.pairs[read]] = read == literal
        return wanted
