"""Writing a schedule as a Llama's heads and hidden units.

Invariant: a stored bit is exactly 1 where its literal holds, and exactly 0 elsewhere and at BOS.

For each literal of a channel there is an *objection*: a dimension that is positive where the
literal fails, and exactly 0 where it holds. The unit ``silu(FLAT·(1 − failed bits − BOS) −
gain·objections)`` is then a conjunction, since its gate is exactly FLAT, exactly 0, or at most
−FLAT. No step subtracts two nearly equal numbers, so there is no error for the next level of
counting to add up.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple, assert_never

from tallyformer.compiler import channels
from tallyformer.compiler.channels import Existence, HalfTurn, Witness
from tallyformer.compiler.cubes import Cube
from tallyformer.compiler.exact import lookups, rotary
from tallyformer.compiler.exact.guarantee import Magnitudes
from tallyformer.compiler.exact.layers import (
    BOS,
    FLAT,
    ONE,
    SYMBOL,
    Head,
    Mean,
    Shape,
    Stack,
    power_of_two,
)
from tallyformer.compiler.matrices import Row, Unit, combine
from tallyformer.compiler.provenance import Provenance
from tallyformer.compiler.schedule import Schedule
from tallyformer.compiler.vocabulary import Vocabulary
from tallyformer.core.guarantee import SIGNIFICANT_BITS, DType
from tallyformer.core.notes import Direction
from tallyformer.temporal.gates import TRUE, Inequality, Key, Previous, Since
from tallyformer.temporal.normal import NormalForm
from tallyformer.temporal.syntax import Term

_DILUTION = 2.0**34  # within the guarantee, the mean of a sum of 1 is at least 1 over this
_SIGN_GAIN = 2.0**46  # takes that smallest mean to 4·FLAT
_MEAN_CLEARINGS = 3  # a norm in float32 passes on 24 of a float64's 53 bits each time


class _Signal(NamedTuple):
    """A dimension that is exactly 0, or else at least 4·FLAT once multiplied by the gain."""

    dimension: int
    gain: float
    neurons: tuple[tuple[int, int], ...] = ()  # that write it, and that clear the way for it


class _Count(NamedTuple):
    terms: dict[int, int]  # the coefficient of each literal
    constant: int

    @property
    def magnitude(self) -> int:
        return max(abs(self.constant), sum(map(abs, self.terms.values())))


def storable_counts(form: NormalForm, dtype: DType) -> dict[str, _Count]:
    """Return the named counts that are one plain sum, with weights that the dtype holds."""
    counts = {}
    for name, node in form.program.definitions.items() if form.faithful else ():
        if isinstance(node, Term) and node.unit == "count" and len(form.cases.get(node, ())) == 1:
            [(terms, constant)] = form.cases[node]
            count = _Count({counted.literal: a for counted, a in terms}, int(constant))
            is_plain = not any(counted.distances for counted, _ in terms)
            if is_plain and count.magnitude <= 2 ** min(24, SIGNIFICANT_BITS[dtype]):
                counts[name] = count
    return counts


class ExactWriter:
    def __init__(self, schedule: Schedule, dtype: DType) -> None:
        self.schedule, self.vocabulary = schedule, Vocabulary(schedule.form.program)
        self.provenance = Provenance(schedule)
        self.bits = {TRUE: SYMBOL}
        """The dimension of each stored literal."""
        self._objections: dict[int, _Signal] = {}
        self._witnesses: dict[Witness, _Signal] = {}
        self._uniform: dict[int | str, tuple[int, int]] = {}  # a mean's layer, and its index there
        self._heads: dict[tuple[int, object], int] = {}  # by layer and what it looks for
        self._counts = storable_counts(schedule.form, dtype)
        count_layers = {
            name: 1 + max((schedule.bits[literal].layer for literal in count.terms), default=0)
            for name, count in self._counts.items()
        }
        layers = max([schedule.layers, *count_layers.values()])
        self.stack = Stack(layers, reuse=not schedule.form.faithful)
        self._find_last_reads()

        attended, bits = defaultdict(list), defaultdict(list)
        for number, layer in sorted(schedule.channels.items()):
            attended[layer].append(number)
        for literal in sorted(schedule.bits.keys() - {TRUE}):
            bits[schedule.bits[literal].layer].append(literal)
        self.foreign = self._write_foreign() if schedule.form.program.alphabet.closed else None
        has_since = any(isinstance(schedule.channel(k), Since) for k in schedule.channels)
        self.reciprocal = self._write_reciprocal() if has_since else None
        for layer in range(layers + 1):
            for number in attended[layer]:
                self._write_channel(number, layer)
            units: dict[Cube, int] = {}
            for literal in bits[layer]:
                self._write_bit(literal, layer, units)
        self._count_places = {name: self._write_count(name, k) for name, k in count_layers.items()}
        if self.foreign is not None:  # any layer will do, so take the one with most room
            roomiest = min(self.stack.layers.values(), key=lambda x: (len(x.heads), len(x.uniform)))
            roomiest.uniform.append(Mean({self.foreign: 1.0}, self.foreign))

        self.shape = Shape(self.stack)
        anchors = dict.fromkeys(self.shape.anchors, "steadies the norm")
        for dimension, text in {BOS: "BOS", SYMBOL: "true", **anchors}.items():
            self.provenance.label(0, dimension, text)

    def __str__(self) -> str:
        labels = sorted(self.provenance.labels, key=lambda each: (each.dimension, each.layer))
        lines = [f"d{each.dimension}, from layer {each.layer}: {each.text}" for each in labels]
        return "\n".join([*lines, str(self.stack)])

    def _find_last_reads(self) -> None:
        """Note each dimension's last reader, after which it may be cleared and used again."""
        schedule = self.schedule
        self._bit_read = {literal: bit.layer + 1 for literal, bit in schedule.bits.items()}
        self._objection_read: dict[int, int] = defaultdict(int)
        self._witness_read: dict[int, dict[Witness, int]] = defaultdict(dict)  # by inequality

        def read_bit(literal: int, layer: int) -> None:
            self._bit_read[literal] = max(self._bit_read[literal], layer)

        def read_witness(witness: Witness, layer: int) -> None:
            reads = self._witness_read[abs(witness.literal)]
            reads[witness] = max(reads.get(witness, 0), layer)
            for literal in witness.unless:
                read_bit(literal, schedule.channels[abs(witness.literal)])

        for bit in schedule.bits.values():
            for literal in sorted(set().union(*bit.cubes)):
                if not schedule.reads_channel(literal):
                    read_bit(literal if literal in schedule.bits else -literal, bit.layer)
                elif isinstance(schedule.channel(abs(literal)), Inequality):
                    read_witness(Witness(-literal), bit.layer)
                else:
                    self._objection_read[literal] = max(self._objection_read[literal], bit.layer)
        for number, layer in schedule.channels.items():
            for literal in channels.stored_inputs(schedule.channel(number)):
                read_bit(literal, layer)
            for witness in channels.witnesses(schedule.channel(number)):
                read_witness(witness, layer)
        for node in self.vocabulary.outputs.values():
            read_bit(schedule.form.literals[node], len(self.stack.layers))

    def _write_foreign(self) -> int:
        """Write a dimension that is 1 at a symbol outside the alphabet, and add its mean to it."""
        dimension = self.stack.allocate(0)
        self.provenance.label(0, dimension, "outside the alphabet")
        return dimension

    def _write_reciprocal(self) -> int:
        dimension = self.stack.allocate(0)
        self.provenance.label(1, dimension, "1/(place + 1)")
        self.stack.layers[1].uniform.append(Mean({BOS: 1.0}, dimension))
        return dimension

    def _write_channel(self, number: int, layer: int) -> None:
        match channel := self.schedule.channel(number):
            case Inequality():
                self._write_inequality(number, channel, layer)
            case Existence():
                self._write_existence(number, channel, layer)
            case Previous(literal):  # BOS is read where the word is too short, and its bits are 0
                head = self._position_head(number, layer, channel)
                self._write_copy(number, layer, head, literal)
            case Since(skip, literal):
                assert self.reciprocal is not None
                latest = lookups.latest(self.reciprocal, self.bits[skip])
                head = self._head(number, layer, skip, latest)
                self._write_copy(number, layer, head, literal)
            case HalfTurn():  # BOS takes all the weight where it holds, and none elsewhere
                head = self._position_head(number, layer, channel)
                self._write_objections(number, layer, head, {SYMBOL: 1.0}, {BOS: 1.0})
            case _:
                assert_never(channel)

    def _write_inequality(self, number: int, gate: Inequality, layer: int) -> None:
        """Write the gate as the sign of a mean.

        The sum ``Σ 2a·bit + (2c + 1)·BOS`` is odd, so its mean is never 0, and has its sign.
        """
        values = Magnitudes.of(gate, self.schedule)
        scale = float(power_of_two(max(values.at_symbol, values.at_bos)))
        mean, gain = self.stack.allocate(layer, layer, _MEAN_CLEARINGS), _SIGN_GAIN * scale
        value = {self.bits[literal]: 2.0 * a for literal, a in gate.terms}
        value[BOS] = 2 * gate.constant + 1
        self._write_mean(number, layer, Mean(value, mean, 1 / scale), gate.key)
        self.provenance.label(layer, mean, f"margin of {self.provenance.describe_channel(number)}")
        self.provenance.signals[number] = mean, 0.0
        units = self.stack.layers[layer].units
        for witness, last_read in self._witness_read[number].items():
            dimension = self.stack.allocate(layer, last_read)
            clearers = self.stack.clearers[layer, mean] + self.stack.clearers[layer, dimension]
            neurons = (layer - 1, len(units)), *clearers
            signal = self._witnesses[witness] = _Signal(dimension, gain, neurons)
            vetoes = {self.bits[literal]: -4 * gain for literal in witness.unless}  # |mean| ≤ 1
            row = {mean: gain if witness.literal > 0 else -gain, **vetoes}
            units.append(Unit(row, {SYMBOL: 1 / gain}, {dimension: 1.0}))
            text = channels.spell_witness(witness, self.provenance.describe)
            self.provenance.label(layer, dimension, f"positive if {text}")
            self.provenance.witnesses[witness] = dimension, signal.neurons[0]
            if not witness.unless:
                self._objections[-witness.literal] = signal
                self.provenance.sign_neurons[-witness.literal] += signal.neurons

    def _write_existence(self, number: int, channel: Existence, layer: int) -> None:
        """Write the gate as a test that a mean is positive.

        A mean of numbers that are 0 or positive is 0 or positive, however it is rounded.
        """
        signals = [self._witnesses[witness] for witness in channel.witnesses]
        read = [*(self.bits[x] for x in channel.stored), *(each.dimension for each in signals)]
        scale = power_of_two(len(read))
        gain = scale * max([_SIGN_GAIN, *(_DILUTION * each.gain for each in signals)])
        dimension = self._object_to(-number, layer, gain)
        mean = Mean(dict.fromkeys(read, 1.0), dimension, 1 / scale)
        self._write_mean(number, layer, mean, channel.key)
        self.provenance.sign_neurons[-number] += [k for each in signals for k in each.neurons]

    def _head(self, number: int, layer: int, target: object, new: Head) -> Head:
        """Return the channel's head. All channels of a layer that look for one thing share it."""
        heads = self.stack.layers[layer].heads
        index = self._heads.setdefault((layer, target), len(heads))
        if index == len(heads):
            heads.append(new)
        self.provenance.heads[number].append((layer - 1, index))
        return heads[index]

    def _position_head(self, number: int, layer: int, channel: Previous | HalfTurn) -> Head:
        scores = rotary.scores(channel)
        return self._head(number, layer, scores.purpose, Head(scores.purpose, scores))

    def _write_copy(self, number: int, layer: int, head: Head, literal: int) -> None:
        held = {self.bits[literal]: 1.0}
        self._write_objections(number, layer, head, combine((1, ONE), (-1, held)), held)

    def _write_objections(
        self, number: int, layer: int, head: Head, against: Row, in_favour: Row
    ) -> None:
        for literal, value in ((number, against), (-number, in_favour)):
            if literal in self._objection_read:
                head.means.append(Mean(value, self._object_to(literal, layer, _SIGN_GAIN)))

    def _object_to(self, literal: int, layer: int, gain: float) -> int:
        dimension = self.stack.allocate(layer, self._objection_read[literal], _MEAN_CLEARINGS)
        self._objections[literal] = _Signal(dimension, gain)
        self.provenance.sign_neurons[literal] += self.stack.clearers[layer, dimension]
        self.provenance.signals[-literal] = dimension, FLAT / gain
        self.provenance.label(layer, dimension, f"positive if {self.provenance.describe(-literal)}")
        return dimension

    def _write_mean(self, owner: int | str, layer: int, mean: Mean, key: Key | None = None) -> None:
        if key is not None and isinstance(owner, int):
            self._head(owner, layer, key, lookups.matching(key, self.bits)).means.append(mean)
            return
        self._uniform[owner] = layer, len(self.stack.layers[layer].uniform)
        self.stack.layers[layer].uniform.append(mean)

    def _write_bit(self, literal: int, layer: int, known: dict[Cube, int]) -> None:
        dimension = self.bits[literal] = self.stack.allocate(layer, self._bit_read[literal])
        self.provenance.label(layer, dimension, self.provenance.describe(literal))
        self.provenance.bit_clearers[literal] = self.stack.clearers[layer, dimension]
        for cube, weight in self.schedule.bits[literal].cubes.items():
            units = self.stack.layers[layer].units
            if cube not in known:
                known[cube] = len(units)
                units.append(Unit(self._conjunction(cube), combine((1 / FLAT, ONE)), {}))
            units[known[cube]].down[dimension] = weight
            self.provenance.bit_neurons[literal].append((layer - 1, known[cube]))

    def _conjunction(self, cube: Cube) -> Row:
        terms: list[tuple[float, Row]] = [(FLAT, {SYMBOL: 1})]
        for literal in cube:
            if self.schedule.reads_channel(literal):
                objection = self._objections[literal]
                terms.append((-objection.gain, {objection.dimension: 1}))
            elif literal in self.schedule.bits:
                terms += [(FLAT, {self.bits[literal]: 1}), (-FLAT, {SYMBOL: 1})]
            else:
                terms.append((-FLAT, {self.bits[-literal]: 1}))
        return combine(*terms)

    def _write_count(self, name: str, layer: int) -> Direction:
        count, dimension = self._counts[name], self.stack.allocate(layer)
        value = {self.bits[literal]: a for literal, a in count.terms.items()}
        self.provenance.label(layer, dimension, name)
        self._write_mean(name, layer, Mean({**value, BOS: count.constant}, dimension))
        self.stack.largest = max(self.stack.largest, count.magnitude)
        return Direction(layer, dimension, "mean")

    def directions(self) -> dict[str, Direction]:
        provenance, found = self.provenance, {}
        if self.reciprocal is not None:  # the first mean of the first layer
            provenance.reciprocal = [(0, len(self.stack.layers[1].heads))]
        for owner, (layer, index) in self._uniform.items():
            slot = self.shape.uniform_slot(self.stack.layers[layer], index)
            head = layer - 1, slot // self.shape.head_dim
            if isinstance(owner, int):
                provenance.heads[owner].append(head)
            else:
                place = replace(self._count_places[owner], heads=(head,))
                found[owner] = provenance.traced(owner, place, self._counts[owner].terms)
        for name, literal in provenance.named.items():
            place = Direction(self.schedule.bits[literal].layer, self.bits[literal], "bit")
            found[name] = provenance.traced(name, place, [literal])
        in_order = self.schedule.form.program.definitions
        return {name: found[name] for name in in_order if name in found}
