"""Recording what each dimension holds, and which heads and neurons compute each definition."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from tallyformer.compiler.schedule import HalfTurn, Schedule
from tallyformer.core.notes import Direction, Label
from tallyformer.temporal.gates import TRUE, Previous
from tallyformer.temporal.normal import NormalForm
from tallyformer.temporal.printer import spell_nodes


class Provenance:
    def __init__(self, form: NormalForm, schedule: Schedule) -> None:
        self.schedule = schedule
        self.heads: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """By channel."""
        self.sign_neurons: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """By the literal that a cube reads."""
        self.bit_neurons: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """By stored literal."""
        self.named = {
            name: form.literals[node]
            for name, node in form.program.definitions.items()
            if node in form.literals
        }
        self._faithful = form.faithful
        self._owners = {literal: name for name, literal in reversed(self.named.items())}
        self._owners.pop(TRUE, None)
        texts = spell_nodes(form.program)
        self._texts = {literal: texts[node] for node, literal in reversed(form.literals.items())}
        self._texts |= {**self._owners, TRUE: "true"}
        self.labels: list[Label] = []

    def label(self, layer: int, dimension: int, text: str) -> None:
        self.labels.append(Label(layer, dimension, text if len(text) < 72 else text[:70] + "…"))

    def describe(self, literal: int) -> str:
        if literal in self._texts:
            return self._texts[literal]
        if -literal in self._texts:
            return f"!({self._texts[-literal]})"
        if abs(literal) in self.schedule.channels:
            return (
                self.describe_channel(abs(literal))
                if literal > 0
                else f"!({self.describe(-literal)})"
            )
        return "part of a larger formula"

    def describe_channel(self, number: int) -> str:
        gate = self.schedule.channel(number)
        if isinstance(gate, HalfTurn):
            return f"position mod {gate.modulus} is in the half from {gate.first}"
        if isinstance(gate, Previous):
            return f"prev({self._texts.get(gate.literal, '…')}, {gate.distance})"
        total = ""
        for literal, a in gate.terms:
            factor = f"{abs(a)}*" if abs(a) > 1 else ""
            total += f" {'+' if a > 0 else '-'} {factor}#[{self._texts.get(literal, '…')}]"
        return f"{total.removeprefix(' + ')} >= {-gate.constant}"

    def of_boolean(self, name: str, place: Direction) -> Direction:
        return self.traced(name, place, [self.named[name]])

    def traced(self, name: str, place: Direction, literals: Iterable[int]) -> Direction:
        """Follow what the literals read, back to the embedding or to other definitions.

        Unless the form is faithful, a definition may read the inner parts of an earlier one in
        place of its result. Those parts are listed once, under the earlier one.
        """
        schedule, own = self.schedule, self.named.get(name)
        heads, neurons, reads = set(place.heads), set(), set()
        pending = list(literals)
        seen = set(pending)
        while pending:
            literal = pending.pop()
            if literal != own and literal in self._owners:
                reads.add(self._owners[literal])
                continue
            if not self._faithful and schedule.bits[literal].layer:
                self._owners.setdefault(literal, name)
            neurons.update(self.bit_neurons[literal])
            for read in set().union(*schedule.bits[literal].cubes):
                if abs(read) in schedule.channels:
                    heads.update(self.heads[abs(read)])
                    neurons.update(self.sign_neurons[read])
                    sources = set(schedule.reads(abs(read)))
                else:
                    sources = {read if read in schedule.bits else -read}
                pending += sources - seen
                seen |= sources
        found = tuple(sorted(heads)), tuple(sorted(neurons)), tuple(sorted(reads))
        return replace(place, heads=found[0], neurons=found[1], reads=found[2])
