"""Writing a schedule as a Llama's heads and hidden units.

Invariant: a stored bit is exactly 1 where its literal holds, and exactly 0 elsewhere and at BOS.

A comparison's head averages ``Σ 2a·bit + (2c + 1)·BOS``. The sum is odd, so the mean is never 0 and
has the comparison's sign. The same layer splits the mean into its positive and negative part. A
later unit ``silu(FLAT·(1 − failed bits − BOS) − gain·parts of the wrong sign)/FLAT`` is then a
conjunction: its gate is exactly FLAT, exactly 0, or at most −FLAT. No step subtracts two nearly
equal numbers, so there is no error for the next level of counting to add up.
"""

from __future__ import annotations

from collections import defaultdict

from tallyformer.compiler.exact import rotary
from tallyformer.compiler.exact.guarantee import Values, guarantee, obstacle
from tallyformer.compiler.exact.layers import (
    ANCHOR,
    BOS,
    FLAT,
    ONE,
    SYMBOL,
    Mean,
    Shape,
    Stack,
    Unit,
    assemble,
)
from tallyformer.compiler.matrices import Row, combine
from tallyformer.compiler.provenance import Provenance
from tallyformer.compiler.schedule import Cube, HalfTurn, Schedule
from tallyformer.compiler.vocabulary import Vocabulary
from tallyformer.core.guarantee import SIGNIFICANT_BITS, DType
from tallyformer.core.notes import Direction, Notes
from tallyformer.temporal.gates import TRUE, Inequality, Residue
from tallyformer.temporal.normal import Affine, NormalForm
from tallyformer.temporal.program import Program
from tallyformer.temporal.syntax import Term
from tallyformer.transformer.weights import Acceptor

_SIGN_GAIN = 2.0**46  # takes the smallest mean within the guarantee, 2⁻³⁴, to 4·FLAT
_LOGIT = 2.0**14  # <reject> always has this logit, an allowed token twice this, and others 0
_FOREIGN_LOGIT = 2.0**50  # one foreign symbol in 2³² outweighs any verdict
_PAD_LOGIT = 4 * _FOREIGN_LOGIT


def compile_exact(program: Program, dtype: DType, *, faithful: bool) -> tuple[Acceptor, Notes]:
    form = NormalForm(program, faithful=faithful)
    counts = _storable_counts(form, dtype) if faithful else {}
    vocabulary = Vocabulary(program)
    roots = [TRUE, *(literal for count in counts.values() for literal, _ in count.terms)]
    shown = [*program.definitions.values(), *vocabulary.outputs.values()]
    roots += [form.literals[node] for node in shown if node in form.literals]
    schedule = Schedule(form, roots, llama=True)
    _require_dtype(form, schedule, dtype)
    builder = _Builder(form, schedule, vocabulary, counts)
    acceptor, directions = builder.build(dtype)
    places = directions, tuple(builder.provenance.labels)
    proved = guarantee(schedule, dtype)
    return acceptor, Notes(
        "exact", dtype, str(program), program.modal_depth, *places, proved, faithful
    )


def _require_dtype(form: NormalForm, schedule: Schedule, dtype: DType) -> None:
    if found := obstacle(schedule, dtype):
        number, reason = found
        if isinstance(gate := schedule.gates[number], HalfTurn):
            residues = (
                k
                for k, g in form.gates.items()
                if isinstance(g, Residue) and g.modulus == gate.modulus
            )
            number = next(residues)
        wider = [each for each in SIGNIFICANT_BITS if not obstacle(schedule, each)]
        raise form.error(number, reason + (f"; use the dtype {wider[0]}" if wider else ""))


def _storable_counts(form: NormalForm, dtype: DType) -> dict[str, Affine]:
    """The named counts that are one linear sum, with weights that the dtype holds."""
    counts = {}
    for name, node in form.program.definitions.items():
        if isinstance(node, Term) and node.unit == "count" and len(form.cases.get(node, ())) == 1:
            [count] = form.cases[node]
            if _magnitude(count) <= 2 ** min(24, SIGNIFICANT_BITS[dtype]):
                counts[name] = count
    return counts


def _magnitude(count: Affine) -> float:
    return max(abs(int(count.constant)), sum(abs(a) for _, a in count.terms))


class _Builder:
    def __init__(
        self,
        form: NormalForm,
        schedule: Schedule,
        vocabulary: Vocabulary,
        counts: dict[str, Affine],
    ) -> None:
        self.form, self.schedule, self.vocabulary, self.counts = form, schedule, vocabulary, counts
        self.count_layers = {
            name: 1 + max((schedule.bits[literal].layer for literal, _ in count.terms), default=0)
            for name, count in counts.items()
        }
        self.stack = Stack(
            max([schedule.layers, *self.count_layers.values()]), reuse=not form.faithful
        )
        self.provenance = Provenance(form, schedule)
        self.outputs = {token: form.literals[node] for token, node in vocabulary.outputs.items()}
        self.bits = {TRUE: SYMBOL}  # the dimension of each stored literal
        self.failures: dict[int, tuple[int, float]] = {}
        """For a channel's literal: the dimension that is positive where it fails, and its gain."""
        self.uniform_channels: dict[int | str, tuple[int, int]] = {}  # layer, and index there

        self.last_read = {literal: bit.layer + 1 for literal, bit in schedule.bits.items()}
        self.sign_last_read: dict[int, int] = defaultdict(int)
        for bit in schedule.bits.values():
            for literal in set().union(*bit.cubes):
                if abs(literal) in schedule.channels:
                    self.sign_last_read[literal] = max(self.sign_last_read[literal], bit.layer)
                else:
                    self._note_read(literal if literal in schedule.bits else -literal, bit.layer)
        for number, layer in schedule.channels.items():
            for literal in schedule.reads(number):
                self._note_read(literal, layer - 1)
        for literal in self.outputs.values():
            self._note_read(literal, len(self.stack.layers))

    def _note_read(self, literal: int, layer: int) -> None:
        self.last_read[literal] = max(self.last_read[literal], layer)

    def build(self, dtype: DType) -> tuple[Acceptor, dict[str, Direction]]:
        schedule, stack = self.schedule, self.stack
        channels, bits = defaultdict(list), defaultdict(list)
        for number, layer in sorted(schedule.channels.items()):
            channels[layer - 1].append(number)
        for literal in sorted(schedule.bits.keys() - {TRUE}):
            bits[schedule.bits[literal].layer].append(literal)

        embedding, foreign = self._embed(bits[0])
        for layer in stack.layers:
            for number in channels[layer]:
                self._write_channel(number, layer)
            units: dict[Cube, int] = {}
            for literal in bits[layer]:
                self._write_bit(literal, layer, units)
        count_dimensions = {name: self._write_count(name) for name in self.counts}

        shape = Shape(stack)
        fixed = {BOS: "BOS", SYMBOL: "true", **dict.fromkeys(shape.anchors, "steadies the norm")}
        for dimension, text in fixed.items():
            self.provenance.label(0, dimension, text)
        for literal in self.bits.keys() - {TRUE}:
            self.provenance.label(
                schedule.bits[literal].layer, self.bits[literal], self.provenance.describe(literal)
            )
        logits: dict[int, Row] = {
            token: {self.bits[x]: 2 * _LOGIT, BOS: 2 * _LOGIT * self.form.holds_on_empty_word(x)}
            for token, x in self.outputs.items()
        }
        logits[self.vocabulary.reject] = {ANCHOR: _LOGIT / shape.anchor, **foreign}
        # A token that is neither BOS nor a symbol ends no prefix, so it gets no verdict.
        logits[self.vocabulary.pad] = combine(
            (_PAD_LOGIT / shape.anchor, {ANCHOR: 1}), (-_PAD_LOGIT, ONE)
        )
        transformer = assemble(stack, shape, embedding, logits, dtype)
        return self.vocabulary.acceptor(transformer), self._directions(shape, count_dimensions)

    def _embed(self, literals: list[int]) -> tuple[list[Row], Row]:
        """The embedding, and what makes <reject> win for good after a symbol outside the alphabet.

        The other special tokens embed as nothing, so no count sees them.
        """
        for literal in literals:
            self.bits[literal] = self.stack.allocate(0, self.last_read[literal])
        vocabulary = self.vocabulary
        rows: list[Row] = [
            {self.bits[x]: 1.0 for x in (TRUE, *literals) if self.schedule.holds_for(x, symbol)}
            for symbol in range(vocabulary.other + 1)
        ]
        rows += [{BOS: token == vocabulary.bos} for token in range(len(rows), vocabulary.size)]
        if not self.form.program.alphabet.closed:
            return rows, {}
        foreign = self.stack.allocate(0)
        self.provenance.label(0, foreign, "outside the alphabet")
        rows[vocabulary.other] = {**rows[vocabulary.other], foreign: 1.0}
        self.stack.layers[1].uniform.append(Mean({foreign: 1.0}, foreign))
        return rows, {foreign: _FOREIGN_LOGIT}

    def _write_channel(self, number: int, layer: int) -> None:
        gate, parts = self.schedule.channel(number), self.stack.layers[layer]
        mean, scale = self.stack.allocate(layer, layer, clearings=3), 1.0
        if isinstance(gate, Inequality):
            values = Values.of(gate, self.schedule)
            scale = 2.0 ** (max(values.at_symbol, values.at_bos) - 1).bit_length()
            value = {self.bits[literal]: 2.0 * a for literal, a in gate.terms}
            self.uniform_channels[number] = layer, len(parts.uniform)
            parts.uniform.append(Mean({**value, BOS: 2 * gate.constant + 1}, mean, 1 / scale))
        else:
            if isinstance(gate, HalfTurn):
                value = {BOS: 1.0, SYMBOL: -1.0}
            else:
                value = combine((2, {self.bits[gate.literal]: 1}), (-1, ONE))
            self.provenance.heads[number].append((layer - 1, len(parts.positional)))
            parts.positional.append((rotary.scores(gate), Mean(value, mean)))
        gain, text = _SIGN_GAIN * scale, self.provenance.describe_channel(number)
        self.provenance.label(layer, mean, f"margin of {text}")
        for literal, failing_sign in ((number, -1), (-number, 1)):
            if literal in self.sign_last_read:
                part = self.stack.allocate(layer, self.sign_last_read[literal])
                self.failures[literal] = part, gain
                self.provenance.label(layer, part, f"{'against' if literal > 0 else 'for'}: {text}")
                self.provenance.sign_neurons[literal].append((layer - 1, len(parts.units)))
                up = combine((1 / gain, ONE))
                parts.units.append(Unit({mean: failing_sign * gain}, up, {part: 1.0}))

    def _write_bit(self, literal: int, layer: int, known: dict[Cube, int]) -> None:
        bit, units = self.schedule.bits[literal], self.stack.layers[layer].units
        self.bits[literal] = self.stack.allocate(layer, self.last_read[literal])
        signed = dict.fromkeys(bit.cubes, -1.0 if bit.complement else 1.0)
        if bit.complement:
            signed[Cube()] = signed.get(Cube(), 0.0) + 1.0
        for cube, sign in signed.items():
            if cube not in known:
                known[cube] = len(units)
                units.append(Unit(self._conjunction(cube), combine((1 / FLAT, ONE)), {}))
            units[known[cube]].down[self.bits[literal]] = sign
            self.provenance.bit_neurons[literal].append((layer - 1, known[cube]))

    def _conjunction(self, cube: Cube) -> Row:
        terms: list[tuple[float, Row]] = [(FLAT, {SYMBOL: 1})]
        for literal in cube:
            if literal in self.failures:
                part, gain = self.failures[literal]
                terms.append((-gain, {part: 1}))
            elif literal in self.schedule.bits:
                terms += [(FLAT, {self.bits[literal]: 1}), (-FLAT, {SYMBOL: 1})]
            else:
                terms.append((-FLAT, {self.bits[-literal]: 1}))
        return combine(*terms)

    def _write_count(self, name: str) -> int:
        count, layer = self.counts[name], self.count_layers[name]
        dimension, uniform = self.stack.allocate(layer), self.stack.layers[layer].uniform
        value = {self.bits[literal]: a for literal, a in count.terms}
        self.provenance.label(layer, dimension, name)
        self.uniform_channels[name] = layer, len(uniform)
        uniform.append(Mean({**value, BOS: int(count.constant)}, dimension))
        self.stack.largest = max(self.stack.largest, _magnitude(count))
        return dimension

    def _directions(self, shape: Shape, counts: dict[str, int]) -> dict[str, Direction]:
        directions = {}
        for key, (layer, index) in self.uniform_channels.items():
            head = layer - 1, shape.uniform_slot(self.stack.layers[layer], index) // shape.head_dim
            if isinstance(key, int):
                self.provenance.heads[key].append(head)
            else:
                place = Direction(layer, counts[key], "mean", heads=(head,))
                directions[key] = self.provenance.traced(key, place, dict(self.counts[key].terms))
        for name, literal in self.provenance.named.items():
            place = Direction(self.schedule.bits[literal].layer, self.bits[literal], "bit")
            directions[name] = self.provenance.of_boolean(name, place)
        return {
            name: directions[name] for name in self.form.program.definitions if name in directions
        }
