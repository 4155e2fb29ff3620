"""The passes of the `exact` construction, and what goes into and comes out of its layers."""

from __future__ import annotations

from collections import Counter

import numpy as np

from tallyformer.compiler.channels import HalfTurn
from tallyformer.compiler.exact import layers
from tallyformer.compiler.exact.guarantee import guarantee, obstacle
from tallyformer.compiler.exact.layers import ANCHOR, BOS, ONE, Shape
from tallyformer.compiler.exact.writer import ExactWriter, storable_counts
from tallyformer.compiler.matrices import Row, combine, held_as
from tallyformer.compiler.schedule import Schedule
from tallyformer.compiler.vocabulary import Vocabulary
from tallyformer.core.guarantee import SIGNIFICANT_BITS, DType
from tallyformer.core.notes import Notes
from tallyformer.temporal.gates import TRUE, Residue
from tallyformer.temporal.normal import NormalForm
from tallyformer.transformer.weights import Acceptor, Array

_LOGIT = 2.0**14  # <reject> always has this logit, an allowed token twice this, and others 0
_FOREIGN_LOGIT = 2.0**50  # one foreign symbol in 2³² outweighs any verdict
_PAD_LOGIT = 4 * _FOREIGN_LOGIT


def schedule_exact(form: NormalForm, dtype: DType) -> Schedule:
    """Schedule the gates, refusing what the dtype cannot hold and what is sure to be too large."""
    vocabulary, counts = Vocabulary(form.program), storable_counts(form, dtype)
    shown = [*form.program.definitions.values(), *vocabulary.outputs.values()]
    roots = [TRUE, *(literal for count in counts.values() for literal in count.terms)]
    roots += [form.literals[node] for node in shown if node in form.literals]
    schedule = Schedule(form, roots, llama=True)
    _require_room_for(schedule, vocabulary, dtype)
    if found := obstacle(schedule, dtype):
        number, reason = found
        if isinstance(half := schedule.gates[number], HalfTurn):
            moduli = {g.modulus: k for k, g in form.gates.items() if isinstance(g, Residue)}
            number = moduli[half.modulus]
        wider = [each for each in SIGNIFICANT_BITS if not obstacle(schedule, each)]
        raise form.error(number, reason + (f"; use the dtype {wider[0]}" if wider else ""))
    return schedule


def _require_room_for(schedule: Schedule, vocabulary: Vocabulary, dtype: DType) -> None:
    """Refuse a model that is too large, by least sizes that are known before it is written."""
    bits: Counter[int] = Counter(bit.layer for bit in schedule.bits.values())
    cubes = {(bit.layer, cube) for bit in schedule.bits.values() for cube in bit.cubes}
    units, means = Counter(layer for layer, _ in cubes), Counter(schedule.channels.values())
    width = layers.width_for(max((bits + means).values()))
    inner, hidden = (max(each.values(), default=1) for each in (means, units))
    layers.require_room(schedule.layers, width, inner, hidden, vocabulary.size, dtype)


def finish_exact(written: ExactWriter, dtype: DType) -> tuple[Acceptor, Notes]:
    stack, shape, form = written.stack, written.shape, written.schedule.form
    sizes = shape.width, shape.heads * shape.head_dim, shape.hidden, written.vocabulary.size
    layers.require_room(len(stack.layers), *sizes, dtype)
    embedding, logits = _embedding(written, shape, dtype), _logits(written, shape)
    transformer = layers.assemble(stack, shape, embedding, logits, dtype)
    program, proved = form.program, guarantee(written.schedule, dtype)
    places = written.directions(), tuple(written.provenance.labels)
    notes = Notes(
        "exact", dtype, program.source, program.modal_depth, *places, proved, form.faithful
    )
    return written.vocabulary.acceptor(transformer), notes


def _embedding(written: ExactWriter, shape: Shape, dtype: DType) -> Array:
    """Return the embedding matrix.

    The special tokens other than BOS and <unk> embed as nothing, so no count sees them.
    """
    vocabulary, schedule = written.vocabulary, written.schedule
    tests = {
        written.bits[x]: schedule.symbols(x) for x, at in schedule.bits.items() if not at.layer
    }
    table = np.zeros((vocabulary.size, shape.width), held_as(dtype))
    unlisted = np.zeros(shape.width, table.dtype)  # a symbol that no test lists
    unlisted[[dimension for dimension, (_, value) in tests.items() if not value]] = 1
    table[vocabulary.readable] = unlisted
    for dimension, (listed, value) in tests.items():
        table[list(listed), dimension] = value
    table[vocabulary.bos, BOS] = 1
    table[:, shape.anchors] = shape.anchor
    if written.foreign is not None:
        table[vocabulary.readable[vocabulary.other :], written.foreign] = 1
    return table


def _logits(written: ExactWriter, shape: Shape) -> dict[int, Row]:
    vocabulary, form = written.vocabulary, written.schedule.form
    logits: dict[int, Row] = {}
    for token, node in vocabulary.outputs.items():
        literal = form.literals[node]
        at_bos = form.holds_on_empty_word(literal)
        logits[token] = {written.bits[literal]: 2 * _LOGIT, BOS: 2 * _LOGIT * at_bos}
    foreign = {} if written.foreign is None else {written.foreign: _FOREIGN_LOGIT}
    logits[vocabulary.reject] = {ANCHOR: _LOGIT / shape.anchor, **foreign}
    # A token that is neither BOS nor a symbol ends no prefix, so it gets no verdict.
    logits[vocabulary.pad] = combine((_PAD_LOGIT / shape.anchor, {ANCHOR: 1}), (-_PAD_LOGIT, ONE))
    return logits
