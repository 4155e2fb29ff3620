"""The clauses of a program that follows a machine, once `deciding` has said that one can.

A *fact* is a clause, with the edges on which it is sure to hold and sure to fail. A *latch* is a
fact that says "this has happened", such as `#["b"] > 0`.

Components are taken in order. Before each, facts tell every edge of the earlier ones from every
other edge. Counters then tell its own edges apart, and a latch tells them from all later ones. So
in the end any answers can be covered. Most can be much sooner, and only what they read is written.

An end token does not see the last symbol. There the rules may use only the latches, the counters
and `mod`, which together still tell each state from every other.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from string import ascii_letters

from tallyformer.analysis.express.deciding import usable_divisors
from tallyformer.analysis.express.facts import Facts, mask, require_room
from tallyformer.analysis.express.greedy_cover import Fact, conjunction, cost, cover, separable
from tallyformer.analysis.express.machine import Answer, Edge, Machine
from tallyformer.analysis.express.potentials import Potential, Potentials
from tallyformer.analysis.search.clauses import Clause
from tallyformer.analysis.search.printer import FOUND, in_comment
from tallyformer.core.budget import Meter
from tallyformer.core.words import Alphabet

FEW_COMPONENTS = 16  # up to this many, the search goes on after the first program, for a shorter
_FEW_LETTERS = 6  # up to this many, each is also counted after each latch


def build(machine: Machine, meter: Meter, *, first_wins: bool = False) -> list[Clause]:
    """Return a clause for each rule of a program that follows the machine.

    With ``first_wins``, as for `output` lines, a rule may also hold where an earlier one does.
    """
    builder = _Builder(machine, meter, first_wins)
    programs = []
    for _ in builder.steps():
        if (rules := builder.rules()) is not None:
            programs.append(rules)
            if not builder.thorough:
                break
    return min(programs, key=cost)


class _Builder:
    def __init__(self, machine: Machine, meter: Meter, first_wins: bool) -> None:
        self.machine, self.meter, self.first_wins = machine, meter, first_wins
        self.components = machine.components
        require_room(3 * len(self.components), machine)  # for `leaving`, `entering` and `onward`
        self.thorough = len(self.components) <= FEW_COMPONENTS
        self.facts = Facts(machine, meter)
        self.alphabet = Alphabet(tuple(symbol for letter in machine.letters for symbol in letter))
        self.place = {q: at for at, each in enumerate(self.components) for q in each.states}
        self.leaving = [mask(each.inner + each.exits) for each in self.components]
        """By component, the edges from its states. `entering` has the edges to them."""
        self.entering = [0] * len(self.components)
        for number, edge in enumerate(machine.edges):
            self.entering[self.place[edge.target]] |= 1 << number
        self.onward = list(self.entering)
        """By component, the edges into it and into the components that it leads to."""
        for at in reversed(range(len(self.components))):
            for number in self.components[at].exits:
                self.onward[at] |= self.onward[self.place[machine.edges[number].target]]
        self.answers = [*map(self._answer_on, machine.edges), machine.on_empty]
        self.edges = self.facts.empty_word - 1
        self.traps = self._traps()

    def steps(self) -> Iterator[None]:
        """Learn more facts, and pause whenever the rules are worth another try."""
        for fact in [self.facts.always, *self.facts.letters.values()]:
            self.facts.count([(1, fact)])
        self._latch_traps()
        yield
        for at, component in enumerate(self.components):
            known = len(self.facts.all)
            contexts = {self.machine.contexts[state] for state in component.states}
            needs_counters = len(contexts) < len(component.states)
            if at and component.exits and (self.thorough or component.inner):
                self._latch_arrival(at)
            needs_stage = needs_counters or self.machine.has_end_token
            if at and (needs_stage or not self._told_from_later(at - 1)):
                self._latch_stage(at)
            if needs_counters:
                self._add_counters(at)
            if len(self.facts.all) > known:
                self._latch_traps()
                yield
        yield

    def rules(self) -> list[Clause] | None:
        """Return the rules as the facts so far can spell them, or None if those do not suffice."""
        columns = zip(*self.answers, strict=True)
        wanted = [mask(at for at, value in enumerate(column) if value) for column in columns]
        undecided = self.edges | self.facts.empty_word
        found: dict[int, Clause] = {}
        for yes in dict.fromkeys(wanted):
            if (fact := cover(self.facts.readable, yes, undecided ^ yes, self.meter)) is None:
                return None
            found[yes] = fact.clause
            if self.first_wins:
                undecided ^= yes
        return [found[yes] for yes in wanted]

    def _answer_on(self, edge: Edge) -> Answer:
        if self.machine.has_end_token:
            return self.machine.at_end[edge.target]
        return self.machine.answers[edge.source][edge.letter] or ()

    def _traps(self) -> dict[Answer, list[int]]:
        """Return, by verdict or output, the components in which it can no longer change."""
        traps: dict[Answer, list[int]] = defaultdict(list)
        giving: dict[Answer, int] = defaultdict(int)
        for number, answer in enumerate(self.answers[:-1]):
            giving[answer] |= 1 << number
        for at, onward in enumerate(self.onward):
            answer = self.answers[onward.bit_length() - 1]
            if onward and not onward & ~giving[answer] and (self.first_wins or len(answer) == 1):
                traps[answer].append(at)
        return dict(sorted(traps.items()))

    def _latch_traps(self) -> None:
        """Learn, where the facts allow, a latch for each answer that can no longer change."""
        names: dict[Answer, tuple[str, str]] = {
            (False,): ("failed", "Whether the word has gone wrong, whatever follows."),
            (True,): (FOUND, "Whether the word is a member, whatever follows."),
        }
        for answer, trap in self.traps.items():
            into = sum(self.entering[at] for at in trap)
            out_of = sum(self.leaving[at] for at in trap)
            if into & ~out_of:
                stuck = "stuck", "Whether the word has reached a state that it never leaves."
                self._latch(into & ~out_of, self.edges & ~into, *names.get(answer, stuck))

    def _latch_arrival(self, at: int) -> None:
        """Learn, if the facts allow, a latch that is set in the component and only from there."""
        elsewhere = self.edges & ~self.onward[at]
        name, word = self._landmark(at)
        comment = f"Set once the word has got as far as {word} does."
        if latch := self._latch(self.entering[at] & ~self.leaving[at], elsewhere, name, comment):
            self._count_since(latch, name, word)

    def _latch_stage(self, at: int) -> None:
        """Learn a latch that is set just in this component and the later ones."""
        earlier = sum(self.entering[:at])
        name, word = self._landmark(at)
        comment = f"Set once the word has got as far as {word} does, or has gone another way."
        latch = self._latch(sum(self.leaving[:at]) & ~earlier, earlier, name, comment)
        assert latch is not None, "the earlier edges are told apart"
        self._count_since(latch, name, word)

    def _latch(self, yes: int, no: int, name: str, comment: str) -> Fact | None:
        """Return a latch that is set by the edges ``yes``, and by none of ``no``, if any is."""
        trigger = cover(self.facts.all, yes, no, self.meter)
        return trigger and self.facts.latch(trigger, name, comment)

    def _count_since(self, latch: Fact, name: str, word: str) -> None:
        """Learn counts of the steps, and of each letter, from where the latch is set."""
        comment = f"Steps since the word got as far as {word} does, that step included."
        self.facts.count([(1, latch)], f"steps_{name}", comment)
        if self.thorough and len(self.facts.letters) <= _FEW_LETTERS:
            for symbols, letter in self.facts.letters.items():
                is_a_name = len(symbols) == 1 and symbols[0] in set(ascii_letters)
                symbol = symbols[0] if is_a_name else "seen"
                comment = f"Counts from where the word got as far as {word} does."
                self.facts.count([(1, conjunction([letter, latch]))], f"{symbol}_{name}", comment)

    def _told_from_later(self, at: int) -> bool:
        """Return whether facts tell the edges from a component from those from later ones."""
        return separable(self.facts.all, self.leaving[at], sum(self.leaving[at + 1 :]), self.meter)

    def _landmark(self, at: int) -> tuple[str, str]:
        """Return a name for having reached a component, and a word that reaches it."""
        prefix = self.machine.prefix(self.components[at].states[0])
        spelled = "".join(prefix)
        name = f"after_{spelled}" if re.fullmatch("[A-Za-z0-9]{1,8}", spelled) else "stage"
        return name, in_comment(prefix, self.alphabet)

    def _add_counters(self, at: int) -> None:
        """Learn counters, until their values and the context tell the component's states apart."""
        component = self.components[at]
        values: dict[int, tuple[int, ...]] = dict.fromkeys(component.states, ())
        edges = [self.machine.edges[number] for number in component.inner]
        solve = cache(lambda kinds: [*Potentials(edges, kinds, self.meter).basis()])
        while len(self._classes(values)) < len(values):
            potential = self._best_potential(edges, values, solve)
            self._add_counter(at, potential)
            values = {state: (*old, potential.heights[state]) for state, old in values.items()}

    def _classes(self, values: dict[int, tuple[int, ...]]) -> set[Hashable]:
        return {(self.machine.contexts[state], each) for state, each in values.items()}

    def _best_potential(
        self,
        edges: list[Edge],
        values: dict[int, tuple[int, ...]],
        solve: Callable[[tuple[Hashable, ...]], list[Potential]],
    ) -> Potential:
        """Return a count that splits many classes, and whose weights depend on little."""
        contexts, known = self.machine.contexts, len(self._classes(values))

        def gain(potential: Potential) -> int:
            finer = {state: (*old, potential.heights[state]) for state, old in values.items()}
            return len(self._classes(finer)) - known

        modulus = self.machine.operators.modulus
        moduli = dict.fromkeys([1, *usable_divisors(modulus), modulus])
        choices: list[Sequence[Hashable]] = [
            *([(e.letter, contexts[e.source].residue % m) for e in edges] for m in moduli),
            [(edge.letter, values[edge.source]) for edge in edges],
            [(edge.letter, values[edge.source], contexts[edge.source]) for edge in edges],
        ]
        for kinds in choices:
            scored = []
            for potential in solve(tuple(kinds)):
                if gained := gain(potential):
                    counted = {k for k, a in zip(kinds, potential.weights, strict=True) if a}
                    scored.append((gained / len(counted), potential))
            if scored:
                return max(scored, key=lambda each: each[0])[1]
        raise AssertionError("no count splits a component that was found expressible")

    def _add_counter(self, at: int, potential: Potential) -> None:
        """Learn a count that follows the heights for as long as the word is in the component."""
        inner = self.components[at].inner
        for terms in self._spellings(at, potential):
            ranges = self.facts.ranges(terms)
            if all(ranges[number][0] == ranges[number][1] for number in inner):
                break
        values = {self.machine.edges[number].target: int(ranges[number][0]) for number in inner}
        if sum(values.values()) < 0:
            values = {state: -value for state, value in values.items()}
            terms = [(-weight, fact) for weight, fact in reversed(terms)]
        name = "depth" if set(potential.weights) <= {-1, 0, 1} else "balance"
        self.facts.count(terms, name, self._described(values))

    def _spellings(self, at: int, potential: Potential) -> Iterator[list[tuple[int, Fact]]]:
        """Give ways to write the potential as a sum of counts, the shortest first.

        What is counted on the way to the component shifts the sum. The first way ignores that. The
        second counts nothing on the approach. The third also counts each edge into the component
        so that the sum arrives at the right height, and so it is always exact.
        """
        inner, own = self.components[at].inner, self.leaving[at]
        weights = dict(zip(inner, potential.weights, strict=True))
        decided = [fact for fact in self.facts.all if not own & ~(fact.holds | fact.fails)]
        yield self._terms(decided, weights, mask(inner))

        approach = sum(self.entering[k] for k in range(at) if self.onward[k] & self.entering[at])
        yield self._terms(decided, weights, mask(inner) | approach)

        entries = self.entering[at] & ~own
        heights = {
            number: potential.heights[edge.target]
            for number, edge in enumerate(self.machine.edges)
            if entries >> number & 1
        }
        offsets = {number: height - heights[min(heights)] for number, height in heights.items()}
        on_entry = self._terms(self.facts.all, offsets, approach | entries | own)
        yield self._terms(decided, weights, mask(inner) | approach | entries) + on_entry

    def _described(self, values: dict[int, int]) -> str:
        """Return the comment on a counter that has these values by state."""
        first_states = {values[state]: state for state in sorted(values, reverse=True)}
        shown = [
            f"{value} after {in_comment(self.machine.prefix(state), self.alphabet)}"
            for value, state in sorted(first_states.items())
        ]
        if len(shown) > 4:
            shown[2:] = [f"and so on up to {max(first_states)}"]
        return f"The place in a loop: {', '.join(shown)}."

    def _terms(
        self, facts: list[Fact], weights: dict[int, int], among: int
    ) -> list[tuple[int, Fact]]:
        """Return, for each weight but 0, a fact that picks its edges from those ``among``."""
        terms = []
        for weight in sorted(set(weights.values()) - {0}, reverse=True):
            yes = mask(number for number, a in weights.items() if a == weight)
            fact = cover(facts, yes, among & ~yes, self.meter)
            assert fact is not None, "edges of different weights are told apart"
            terms.append((weight, fact))
        return terms
