"""Checks of each intermediate form, run between the compiler's passes.

Each form is given a meaning here by its own definition, and must agree with the form before it.
"""

import numpy as np

from tallyformer.compiler import channels
from tallyformer.compiler.driver import run_passes
from tallyformer.compiler.exact.layers import ANCHOR
from tallyformer.compiler.exact.writer import ExactWriter
from tallyformer.compiler.schedule import Schedule
from tallyformer.runtime import instructions
from tallyformer.runtime.planner import make_plan
from tallyformer.temporal import gates
from tallyformer.temporal.normal import NormalForm
from tallyformer.temporal.semantics import table


def checked_compile(
    program, words, construction="exact", dtype="float32", faithful=False, bos=True
):
    encoded, seen = [program.alphabet.encode(word) for word in words], []

    def observe(_, form):
        seen.append(type(form))
        assert str(form)
        if isinstance(form, NormalForm):
            for ids in encoded:
                check_normal_form(form, ids)
        elif isinstance(form, Schedule):
            check_order(form)
            for ids in encoded:
                check_schedule(form, ids)
        elif isinstance(form, ExactWriter):
            check_stack(form.stack)

    model = run_passes(program, construction, dtype, faithful, bos, observe=observe)
    assert {NormalForm, Schedule} <= set(seen)
    check_plan(make_plan(model.acceptor, guarded=True))
    return model


class Truths(dict):
    """The value of each literal at each position, worked out when it is first asked for."""

    def __init__(self, table, ids):
        self.table, self.ids, self.positions = table, ids, np.arange(len(ids))

    def __missing__(self, literal):
        self[literal] = self.gate(self.table[literal]) if literal > 0 else ~self[-literal]
        return self[literal]

    def every(self, literals):
        return np.all([self.positions >= 0, *(self[x] for x in literals)], axis=0)

    def gate(self, gate):
        match gate:
            case gates.Symbols(ids):
                return np.isin(self.ids, list(ids))
            case gates.Residue(modulus, residue):
                return self.positions % modulus == residue
            case gates.Previous(literal, distance):
                return np.append(np.zeros(distance, bool), self[literal])[: len(self.ids)]
            case gates.Inequality(terms, constant):
                return sum(a * self[x].cumsum() for x, a in terms) + constant >= 0
            case gates.And(literals):
                return self.every(literals)
            case gates.Xor((left, right)):
                return self[left] != self[right]
            case gates.Barrier(literal):
                return self[literal]
            case channels.HalfTurn(modulus, first):
                return (self.positions - first) % modulus < modulus / 2
            case channels.Existence(stored, witnesses):
                ways = [self.every([w.literal, *(-x for x in w.unless)]) for w in witnesses]
                return np.any([*ways, *(self[x] for x in stored)], axis=0).cumsum() > 0
        raise AssertionError(gate)


def check_normal_form(form, ids):
    assert all(abs(x) < k for k, gate in form.gates.items() for x in gates.inputs(gate))
    truths = Truths(form.gates, ids)
    rows = table(form.program, ids, form.literals)
    for (node, literal), row in zip(form.literals.items(), rows, strict=True):
        assert truths[literal].tolist() == row, node


def check_schedule(schedule, ids):
    before, after = Truths(schedule.form.gates, ids), Truths(schedule.gates, ids)
    assert all((before[k] == after[k]).all() for k in schedule.form.gates)
    for literal, bit in schedule.bits.items():
        total = sum(weight * after.every(cube) for cube, weight in bit.cubes.items())
        assert bit.layer == 0 or np.all(total == after[literal]), literal


def check_order(schedule):
    """Nothing is read before it is written."""

    def stored_at(*literals):
        return min(schedule.bits[x].layer for x in literals if x in schedule.bits)

    for bit in schedule.bits.values():
        for x in set().union(*bit.cubes):
            if schedule.reads_channel(x):
                waits = schedule.llama and isinstance(schedule.channel(abs(x)), gates.Inequality)
                assert schedule.channels[abs(x)] + waits <= bit.layer
            else:
                assert stored_at(x, -x) < bit.layer
    for number, layer in schedule.channels.items():
        assert all(stored_at(x) < layer for x in channels.stored_inputs(schedule.channel(number)))
        for witness in channels.witnesses(schedule.channel(number)):
            made = schedule.channels[abs(witness.literal)]
            assert made < layer and all(stored_at(x) < made for x in witness.unless)


def check_stack(stack):
    """Every dimension exists, and the anchor is never written."""
    for layer in stack.layers.values():
        means = [*layer.uniform, *(mean for head in layer.heads for mean in head.means)]
        written = {mean.dimension for mean in means}.union(*(unit.down for unit in layer.units))
        rows = [mean.value for mean in means] + [row for u in layer.units for row in (u.gate, u.up)]
        assert ANCHOR not in written and max(written.union(*rows), default=0) < stack.used
        assert len({mean.dimension for mean in means}) == len(means)


def check_plan(plan):
    """Every instruction reads earlier ones, and is read unless it is a guard."""
    defined, read = set(), {plan.verdict, *plan.outputs}
    for number, instruction in plan.instructions.items():
        assert defined.issuperset(instructions.inputs(instruction))
        defined.add(number)
        read.update(instructions.inputs(instruction))
    assert all(isinstance(plan.instructions[k], instructions.Guard) for k in defined - read)
    assert str(plan).count("\n") == len(defined)
