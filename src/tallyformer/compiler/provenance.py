"""Recording what each dimension holds, and which heads and neurons compute each definition."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from tallyformer.compiler.channels import Witness, spell_channel, stored_inputs, witnesses
from tallyformer.compiler.schedule import Schedule
from tallyformer.core.notes import Direction, Label
from tallyformer.core.words import quote
from tallyformer.temporal.gates import TRUE, Since


class Provenance:
    def __init__(self, schedule: Schedule) -> None:
        self.schedule, form = schedule, schedule.form
        self.heads: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """By channel."""
        self.sign_neurons: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """By the literal that a cube reads."""
        self.bit_neurons: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """By stored literal."""
        self.bit_clearers: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """By stored literal: the neurons that clear its dimension of what it held before."""
        self.witnesses: dict[Witness, tuple[int, tuple[int, int]]] = {}
        """The dimension and the neuron of each."""
        self.reciprocal: list[tuple[int, int]] = []
        """The head that finds 1/(place + 1), which each head for `since` reads."""
        self.signals: dict[int, tuple[int, float]] = {}
        """By a channel's literal: a dimension, and a level that it passes just where that holds."""
        self.named = {
            name: form.literals[node]
            for name, node in form.program.definitions.items()
            if node in form.literals
        }
        self._faithful = form.faithful
        self._owners = {literal: name for name, literal in reversed(self.named.items())}
        self._owners.pop(TRUE, None)
        program = form.program
        shown = [node for node in reversed(program.written) if node in form.literals]
        self._texts = {
            form.literals[rule]: f"output {quote(label)}"
            for label, rule in (program.outputs or {}).items()
        }
        self._texts |= {form.literals[node]: program.spell(node) for node in shown}
        self._texts |= {**self._owners, TRUE: "true"}
        self.labels: list[Label] = []

    def label(self, layer: int, dimension: int, text: str) -> None:
        self.labels.append(Label(layer, dimension, text if len(text) < 72 else text[:70] + "…"))

    def describe(self, literal: int) -> str:
        if literal in self._texts or -literal in self._texts:
            return self.name(literal)
        if abs(literal) not in self.schedule.channels:
            return "part of a larger formula"
        text = self.describe_channel(abs(literal))
        return text if literal > 0 else f"!({text})"

    def describe_channel(self, number: int) -> str:
        return spell_channel(self.schedule.channel(number), self.name)

    def name(self, literal: int) -> str:
        if literal not in self._texts and -literal in self._texts:
            return f"!({self._texts[-literal]})"
        return self._texts.get(literal, "…")

    def traced(self, name: str, place: Direction, literals: Iterable[int]) -> Direction:
        """Follow what the literals read, back to the embedding or to other definitions.

        Unless the form is faithful, a definition may read the inner parts of an earlier one in
        place of its result. Those parts are listed once, under the earlier one.
        """
        schedule, own = self.schedule, self.named.get(name)
        heads, neurons, reads = set(place.heads), set[tuple[int, int]](), set()
        pending = list(literals)
        seen = set(pending)
        while pending:
            literal = pending.pop()
            if literal != own and literal in self._owners:
                reads.add(self._owners[literal])
                continue
            if not self._faithful and schedule.bits[literal].layer:
                self._owners.setdefault(literal, name)
            neurons.update(self.bit_neurons[literal], self.bit_clearers[literal])
            sources: set[int] = set()
            for read in set().union(*schedule.bits[literal].cubes):
                if schedule.reads_channel(read):
                    channel = schedule.channel(abs(read))
                    heads.update(self.heads[abs(read)])
                    heads.update(self.reciprocal if isinstance(channel, Since) else ())
                    neurons.update(self.sign_neurons[read])
                    sources.update(stored_inputs(channel))
                    for witness in witnesses(channel):
                        heads.update(self.heads[abs(witness.literal)])
                        sources.update(stored_inputs(schedule.channel(abs(witness.literal))))
                        sources.update(witness.unless)
                else:
                    sources.add(read if read in schedule.bits else -read)
            pending += sources - seen
            seen |= sources
        found = tuple(sorted(heads)), tuple(sorted(neurons)), tuple(sorted(reads))
        return replace(place, heads=found[0], neurons=found[1], reads=found[2])
