"""The passes of the `smooth` construction, and what goes into and comes out of its layers."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tallyformer.compiler.matrices import Row, combine, held_as, require_within_limit, rounded
from tallyformer.compiler.smooth.form import SmoothForm
from tallyformer.compiler.smooth.layers import ONE, Basis, Matrix, block, sizes_for
from tallyformer.compiler.smooth.plan import Comparison, Quantity, SmoothPlan
from tallyformer.compiler.smooth.trial import SmoothTest
from tallyformer.compiler.smooth.writer import BOS, SYMBOL, SmoothWriter, as_number
from tallyformer.compiler.vocabulary import Vocabulary
from tallyformer.core.errors import TallyformerError
from tallyformer.core.guarantee import DType, Guarantee
from tallyformer.core.notes import Direction, Label, Notes
from tallyformer.temporal.evaluator import Evaluator
from tallyformer.temporal.gates import Symbols
from tallyformer.temporal.program import Program
from tallyformer.transformer.weights import Acceptor, Linear, Norm, Transformer, map_arrays

_LOGIT = 32.0
"""Of a token whose formula holds; <reject> has 0, and the others the negation. The loss on the task
is then so small that training on it hardly moves the weights."""


def compile_smooth(
    program: Program,
    dtype: DType,
    length: int,
    seed: int | None,
    observe: Callable[[str, object], object],
) -> tuple[Acceptor, Notes]:
    form, vocabulary = SmoothForm(program), Vocabulary(program)
    observe("The normal form: numbered gates, each of which reads earlier ones", form)
    try:
        plan = SmoothPlan(form)
        _require_resolution(plan, length, dtype)
        written = SmoothWriter(plan, length)
    except OverflowError:
        raise TallyformerError("a number in the program is too large for any float") from None
    observe("The layers: the quantities q and the gates g that each computes", plan)
    sizes, width = sizes_for(written.layers, written.heads), written.width
    per_layer = 4 * sizes.heads * sizes.head_dim + 3 * sizes.hidden + 2
    require_within_limit(
        width * (len(plan.blocks) * per_layer + 2 * vocabulary.size + width), "float64"
    )

    basis = Basis(width, written.used, seed)
    norm = Norm("rms", np.full(width, math.sqrt(written.signs / width)), None, 1e-6)
    blocks = tuple(block(layer, sizes, basis, norm) for layer in written.layers)
    logits = Linear(basis.matrix(vocabulary.size, _logits(written, vocabulary).items()))
    model = Transformer(_embedding(written, vocabulary) @ basis.vectors, blocks, logits, norm)
    model = map_arrays(
        model, lambda x: rounded(x, 8) if dtype == "bfloat16" else x.astype(held_as(dtype))
    )

    directions = directions_of(written, None if seed is None else basis.vectors)
    trial = SmoothTest(vocabulary, model, directions, length)
    if fault := trial.first_fault(dtype):
        wider = "use a wider dtype, " if dtype != "float64" else ""
        raise TallyformerError(
            f"the smooth model fails its test in {dtype}: {fault}; "
            f"{wider}build it for a shorter length, or use the exact construction"
        )
    labels = labels_of(written, directions) if seed is None else ()
    about = program.source, program.modal_depth, directions, labels, Guarantee()
    return vocabulary.acceptor(model), Notes(
        "smooth", dtype, *about, estimate=length, tested=trial.results()
    )


def _require_resolution(plan: SmoothPlan, length: int, dtype: DType) -> None:
    """Refuse a length at which the dtype is too coarse.

    Where rounding is as large as a step of 1, a comparison can pass its test only by luck.
    """
    largest = 2**53 if dtype == "float64" else 2**24
    for gate, _ in plan.bits.values():
        if isinstance(gate, Comparison):
            reach = length * sum(abs(a) * each.bound for each, a in gate.parts.items())
            if reach > largest:
                raise TallyformerError(
                    f"the smooth model cannot hold a comparison in {dtype}: its largest number "
                    f"times the length is past {largest:,}; use smaller numbers or a shorter length"
                )


def _embedding(written: SmoothWriter, vocabulary: Vocabulary) -> Matrix:
    table = np.ones((vocabulary.size, written.width))
    table[:, : written.used] = -1
    table[vocabulary.bos, BOS] = table[vocabulary.readable, SYMBOL] = 1
    for item, dimension in written.dimensions.items():
        if not isinstance(item, int):
            table[:, dimension] = 0
            continue
        gate, sign = written.plan.bits[item]
        at_symbols, table[:, dimension] = written.preset(item)
        table[vocabulary.readable, dimension] = at_symbols
        if isinstance(gate, Symbols):
            table[list(gate.ids), dimension] = sign
    return table


def _logits(written: SmoothWriter, vocabulary: Vocabulary) -> dict[int, Row]:
    on_empty = Evaluator(vocabulary.program).on_empty_word()
    logits: dict[int, Row] = {token: {ONE: -_LOGIT} for token in range(vocabulary.size)}
    for token, node in vocabulary.outputs.items():
        at_symbols = written.literal(written.plan.form.literals[node])
        holds = combine((1, at_symbols), (on_empty[node][0], as_number(BOS)))
        logits[token] = combine((2 * _LOGIT, holds), (1, logits[token]))
    logits[vocabulary.reject] = {}
    # A token that is neither BOS nor a symbol ends no prefix, so it gets no verdict.
    logits[vocabulary.pad] = {BOS: -2 * _LOGIT, SYMBOL: -2 * _LOGIT, ONE: -_LOGIT}
    return logits


def directions_of(written: SmoothWriter, vectors: Matrix | None) -> dict[str, Direction]:
    plan, form = written.plan, written.plan.form
    names: dict[int | Quantity, str] = {}
    for name, node in form.program.definitions.items():
        if node in form.literals:
            names[form.literals[node]] = name
        elif node in form.stand_ins:
            names[plan.counts[form.stand_ins[node]]] = name
    directions = {}
    for item, name in names.items():
        own, reads = [item], set()  # it, and the unnamed parts that it is computed from
        for each in own:
            reads |= {names[x] for x in plan.reads(each) if x in names}
            own += [x for x in dict.fromkeys(plan.reads(each)) if x not in names and x not in own]
        dimension = written.dimensions[item]
        directions[name] = Direction(
            written.layer_of[item],
            dimension if vectors is None else None,
            "sign" if isinstance(item, int) else "mean",
            tuple(sorted(head for each in own for head in written.heads_of[each])),
            tuple(sorted(neuron for each in own for neuron in written.neurons_of[each])),
            tuple(sorted(reads)),
            scale=1.0 if isinstance(item, int) else written.scale(item),
            rotated=() if vectors is None else tuple(vectors[dimension].tolist()),
            width=written.width,
        )
    return directions


def labels_of(written: SmoothWriter, directions: dict[str, Direction]) -> tuple[Label, ...]:
    form = written.plan.form
    shown = [node for node in reversed(form.program.written) if node in form.literals]
    texts = {form.literals[node]: form.program.spell(node) for node in shown}
    labels = {BOS: Label(0, BOS, "BOS"), SYMBOL: Label(0, SYMBOL, "true")}
    for item, dimension in written.dimensions.items():
        text = "part of a comparison"
        if isinstance(item, int):
            negation = f"!({texts[-item]})" if -item in texts else "part of a larger formula"
            text = texts.get(item, negation)
        labels[dimension] = Label(written.layer_of[item], dimension, text[:72])
    for name, place in directions.items():
        assert place.dimension is not None
        labels[place.dimension] = Label(place.layer, place.dimension, name)
    return tuple(labels.values())
