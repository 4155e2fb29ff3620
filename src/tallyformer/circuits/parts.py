"""A compiled model as a graph of *parts*: the heads and neurons that work out one thing.

A model's notes say only where its definitions are. The rest comes from laying out its program
again, and is used only if that gives the layout in the notes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, assert_never

from tallyformer.compiler.channels import (
    Channel,
    Existence,
    HalfTurn,
    Witness,
    spell_witness,
    stored_inputs,
    witnesses,
)
from tallyformer.compiler.exact.construction import schedule_exact
from tallyformer.compiler.exact.writer import ExactWriter, storable_counts
from tallyformer.compiler.provenance import Provenance
from tallyformer.compiler.smooth import plan as planning
from tallyformer.compiler.smooth import writer as smooth
from tallyformer.compiler.smooth.construction import directions_of, labels_of
from tallyformer.compiler.smooth.form import SmoothForm
from tallyformer.compiler.textbook.induction import Induction, schedule_textbook
from tallyformer.core.errors import TallyformerError
from tallyformer.core.notes import Notes
from tallyformer.model import Model
from tallyformer.temporal import gates
from tallyformer.temporal.gates import FALSE
from tallyformer.temporal.nodes import Node
from tallyformer.temporal.normal import NormalForm
from tallyformer.temporal.program import Program

_DIGITS = "the binary digits of the symbol"
_COMPARES = "Compares counts: their sum's sign sends it to the start, or away from it"
AVERAGES = "Averages over all places so far, which is how attention counts"


@dataclass(eq=False)
class Part:
    text: str
    layer: int
    """The residual stream that it writes to; 0 is the embedding."""
    heads: Iterable[tuple[int, int]] = ()
    neurons: Iterable[tuple[int, int]] = ()
    dimension: int | None = None
    looks: str = ""
    """What its heads do."""
    counts: bool = False
    reads: list[Part] = field(default_factory=list)
    clearers: list[tuple[int, int]] = field(default_factory=list)
    """The neurons of earlier blocks that clear its dimension of what it held before."""


class Holder(NamedTuple):
    """A formula holds where the part's dimension, at this layer, is above the level."""

    part: Part
    layer: int
    level: float | None = 0
    """None if the block that writes the dimension also clears it."""
    negated: bool = False


@dataclass
class Layout:
    parts: list[Part]
    holders: dict[Node, Holder]
    """For the formulas and counts that have a direction of their own."""
    pieces: dict[Node, list[Part]] = field(default_factory=dict)
    """For other formulas, the parts that they are Boolean combinations of."""
    is_whole: bool = True
    """False if it has only a part for each definition."""


def layout(model: Model) -> Layout:
    notes, program = model.notes, model.program
    assert notes is not None
    with suppress(TallyformerError):
        match notes.construction:
            case "exact":
                found = _exact(program, notes)
            case "textbook" | "printed":
                found = _textbook(model, notes)
            case "smooth":
                found = _smooth(program, notes)
            case _:
                assert_never(notes.construction)
        if found is not None:
            return found
    return _as_noted(program, notes)


def _as_noted(program: Program, notes: Notes) -> Layout:
    """Lay out a part for each definition. Only a faithful model surely reads those it lists."""
    parts = {
        name: Part(
            name, place.layer, place.heads, place.neurons, place.dimension, counts=bool(place.heads)
        )
        for name, place in notes.directions.items()
    }
    for name, place in notes.directions.items() if notes.faithful else ():
        parts[name].reads = [parts[each] for each in place.reads if each in parts]
    holders = {program.definitions[name]: Holder(x, x.layer) for name, x in parts.items()}
    return Layout(list(parts.values()), holders, is_whole=False)


def _exact(program: Program, notes: Notes) -> Layout | None:
    form = NormalForm(program, faithful=notes.faithful, keyed=True)
    written = ExactWriter(schedule_exact(form, notes.dtype), notes.dtype)
    directions, provenance = written.directions(), written.provenance
    if tuple(provenance.labels) != notes.labels:
        return None
    bits, channels, parts = _scheduled(provenance, blocks_a_layer=1)
    holders: dict[int, Holder] = {}
    layers = written.stack.layers.items()
    cleared = {k: {d for unit in layer.units for d in unit.down} for k, layer in layers}
    for number, part in channels.items():
        for literal in {number, -number} & provenance.signals.keys():
            part.dimension, level = provenance.signals[literal]
            part.clearers += written.stack.clearers[part.layer, part.dimension]
            is_cleared = part.dimension in cleared[part.layer]
            shown = Holder(part, part.layer, None if is_cleared else level)
            holders |= {literal: shown, -literal: shown._replace(negated=True)}
    for literal, part in bits.items():
        part.dimension = written.bits[literal]
        holders[literal] = Holder(part, part.layer, 0.5)
        if -literal not in bits:
            holders[-literal] = Holder(part, part.layer, 0.5, negated=True)
    if written.reciprocal is not None:
        reciprocal = Part(
            "1/(place + 1)", 1, provenance.reciprocal, (), written.reciprocal, AVERAGES
        )
        parts.append(reciprocal)
        for number, part in channels.items():
            part.reads += [reciprocal] * isinstance(written.schedule.channel(number), gates.Since)
    for part in parts:
        if part.dimension is not None and not part.heads:
            part.clearers += written.stack.clearers[part.layer, part.dimension]
    result = _by_node(form, parts, holders.get)
    for name, count in storable_counts(form, notes.dtype).items():
        place, reads = directions[name], [bits[literal] for literal in count.terms]
        heads = [head for head in place.heads if head[0] == place.layer - 1]
        part = Part(name, place.layer, heads, (), place.dimension, AVERAGES, True, reads)
        result.parts.append(part)
        result.holders[program.definitions[name]] = Holder(part, part.layer)
    return result


def _textbook(model: Model, notes: Notes) -> Layout | None:
    """Lay out a textbook model, which stores every subformula up to the last layer."""
    schedule, bos = schedule_textbook(NormalForm(model.program)), model.acceptor.bos is not None
    built = Induction(schedule, bos, notes.construction == "printed", notes.dtype)
    if tuple(built.provenance.labels) != notes.labels:
        return None
    bits, channels, parts = _scheduled(built.provenance, blocks_a_layer=2)
    for number, part in channels.items():
        part.layer, part.neurons = part.layer - 1, built.provenance.sign_neurons[number]
    for literal, part in bits.items():
        part.dimension = 2 * built.pairs[literal] + 1
    holders = {literal: Holder(part, 2 * schedule.layers) for literal, part in bits.items()}
    return _by_node(schedule.form, parts, holders.get)


def _scheduled(
    provenance: Provenance, blocks_a_layer: int
) -> tuple[dict[int, Part], dict[int, Part], list[Part]]:
    """Return the stored bits by literal, what attention finds by gate, and all parts."""
    schedule, bits, channels, signs = provenance.schedule, {}, {}, {}
    for literal, bit in schedule.bits.items():
        text, neurons = provenance.describe(literal), provenance.bit_neurons[literal]
        bits[literal] = Part(text, blocks_a_layer * bit.layer, neurons=neurons)
    for number, layer in schedule.channels.items():
        channel = schedule.channel(number)
        channels[number] = Part(
            provenance.describe_channel(number),
            blocks_a_layer * layer,
            provenance.heads[number],
            looks=_looks(channel, provenance.name),
            counts=isinstance(channel, gates.Inequality | Existence),
        )
    for witness, (dimension, neuron) in provenance.witnesses.items():
        reads = [channels[abs(witness.literal)], *(bits[x] for x in witness.unless)]
        text = f"positive if {spell_witness(witness, provenance.describe)}"
        signs[witness] = Part(text, reads[0].layer, (), [neuron], dimension, reads=reads)

    def read(literal: int) -> Part:
        if schedule.reads_channel(literal):
            return signs.get(Witness(-literal), channels[abs(literal)])
        return bits[literal if literal in bits else -literal]

    for literal, bit in schedule.bits.items():
        bits[literal].reads = [read(each) for each in sorted(set().union(*bit.cubes))]
    for number, part in channels.items():
        channel = schedule.channel(number)
        part.reads = [bits[x] for x in stored_inputs(channel)]
        part.reads += [signs[x] for x in witnesses(channel)]
        if isinstance(channel, gates.Inequality | Existence) and (key := channel.key):
            for digit in key.own:
                bits[digit].text = _DIGITS
            for digit in key.earlier if key.distance else ():
                for each in (bits[digit], channels[digit]):
                    each.text = f"{_DIGITS} {key.distance} back"
    return bits, channels, [*bits.values(), *channels.values(), *signs.values()]


def _looks(channel: Channel | gates.Residue, name: Callable[[int], str]) -> str:
    match channel:
        case gates.Inequality(key=None) | Existence(key=None):
            return AVERAGES
        case gates.Inequality(key=key) | Existence(key=key):
            assert key is not None
            where = f"come {key.distance} after" if key.distance else "have"
            return f"Averages over the start and the positions that {where} the current symbol"
        case gates.Previous(_, distance):
            return f"Looks {distance} back, or at the start if the word is too short"
        case gates.Since(skip):
            if "…" in name(skip):
                return "Looks at the latest position where the since began or ended"
            return f"Looks at the latest position where {name(skip)} is false"
        case HalfTurn(modulus) | gates.Residue(modulus):
            return f"Tells the position modulo {modulus}, by looking at the start or away from it"
    assert_never(channel)


def _smooth(program: Program, notes: Notes) -> Layout | None:
    form = SmoothForm(program)
    plan = planning.SmoothPlan(form)
    written = smooth.SmoothWriter(plan, notes.tested.length if notes.tested else 1)
    is_rotated, directions = not notes.labels, directions_of(written, None)
    wiring = [
        [(x.layer, x.heads, x.neurons) for x in each.values()]
        for each in (directions, notes.directions)
    ]
    if wiring[0] != wiring[1] or notes.labels not in ((), labels_of(written, directions)):
        return None
    labels = {label.dimension: label.text for label in notes.labels}
    texts = {
        plan.stored(form.literals[x]): program.spell(x)
        for x in reversed(program.written)
        if x in form.literals
    }

    parts: dict[int | planning.Quantity, Part] = {}
    for item, dimension in {FALSE: smooth.SYMBOL, **written.dimensions}.items():
        where = written.layer_of[item], written.heads_of[item], written.neurons_of[item]
        part = parts[item] = Part("", *where, None if is_rotated else dimension)
        if isinstance(item, int):
            negation = f"!({texts[-item]})" if -item in texts else "part of a larger formula"
            part.text = labels.get(dimension) or texts.get(item, negation)
            gate = plan.bits[item].gate if item in plan.bits else None
            if isinstance(gate, planning.Comparison):
                part.looks = _COMPARES
            elif isinstance(gate, gates.Previous | gates.Residue):
                part.looks = _looks(gate, str)
        else:
            part.text, part.counts = "a sum of counts", isinstance(item, planning.Mean)
            part.looks = AVERAGES * part.counts
    for item in written.dimensions:
        parts[item].reads = [parts[each] for each in plan.reads(item)]
        if isinstance(item, planning.Mean):
            counted = (f"{a:+}*#[{texts.get(plan.stored(x), '…')}]" for x, a in item.terms.items())
            parts[item].text = " ".join([*counted, f"{item.constant:+g}"]).removeprefix("+")
    parts[FALSE].text = "true"

    def holder(literal: int) -> Holder | None:
        stored = plan.stored(literal)
        if (part := parts.get(abs(stored))) is None:
            return None
        return Holder(part, part.layer, negated=(stored < 0) != (abs(stored) == FALSE))

    result = _by_node(form, list(parts.values()), holder)
    for node, number in form.stand_ins.items():
        part = parts[plan.counts[number]]
        result.holders[node] = Holder(part, part.layer)
    for name in directions:
        result.holders[program.definitions[name]].part.text = name
    return result


def _by_node(
    form: NormalForm | SmoothForm, parts: list[Part], holder: Callable[[int], Holder | None]
) -> Layout:
    below: dict[int, dict[Part, None]] = defaultdict(dict)  # by gate
    for number, gate in form.gates.items():
        if held := holder(number) or holder(-number):
            below[number] = {held.part: None}
        elif isinstance(gate, gates.And | gates.Xor | gates.Barrier):
            below[number] = {x: None for k in gates.inputs(gate) for x in below[abs(k)]}
    holders = {node: held for node, literal in form.literals.items() if (held := holder(literal))}
    pieces = {node: [*below[abs(literal)]] for node, literal in form.literals.items()}
    return Layout(parts, holders, pieces)
