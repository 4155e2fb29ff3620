"""Programs and automata as one counter system over one alphabet."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, assert_never

from tallyformer.core.graphs import parts_first
from tallyformer.core.words import Alphabet
from tallyformer.languages.automaton import Automaton, leads_to
from tallyformer.languages.language import Language
from tallyformer.temporal.extended import (
    Congruence,
    ExtendedForm,
    Following,
    Predicate,
    Rightward,
    Until,
)
from tallyformer.temporal.gates import (
    FALSE,
    TRUE,
    And,
    Barrier,
    GateTable,
    Inequality,
    Previous,
    Residue,
    Since,
    Symbols,
    Xor,
    inputs,
)
from tallyformer.temporal.program import Program

_LONGEST_DELAY = 1024  # that nested `prev`s are merged into, so that two spellings share a gate
_NO_STATE = (
    "proving and sampling read a word once from the left, and take `mod` only of counts of "
    "symbols, so they cannot follow this; `eval` decides words"
)


@dataclass(frozen=True, eq=False)
class InState:
    """After the symbol here, the automaton is in a state that is ``marked``."""

    automaton: Automaton
    marked: list[bool]

    @cached_property
    def fates(self) -> list[bool | None]:
        """Return, by state, the value that the gate keeps for good from there on, if it does."""
        may_hold = leads_to(self.automaton.moves, self.marked)
        may_fail = leads_to(self.automaton.moves, [not mark for mark in self.marked])
        return [None if a and b else a for a, b in zip(may_hold, may_fail, strict=True)]


SystemGate = Symbols | Residue | Previous | Since | Inequality | And | Xor | InState


class PrefixLiterals(NamedTuple):
    """What a language says of the prefix read so far, as literals."""

    allowed: int
    """Each of its symbols was allowed."""
    complete: int
    """If so, it is a member."""
    next: dict[str, int]
    """If so, the symbol may follow. A recogniser says nothing of this."""
    outputs: dict[str, int]
    """If so, this is its label. Only `output` lines say anything of this."""


def nodes_for_here(program: Program) -> int:
    """Estimate the nodes added by splitting each count with `here` into a case for each symbol."""
    return sum(node.is_open for node in program.nodes) * len(program.alphabet.symbols)


class CounterSystem(GateTable[InState]):
    """Gates whose values at a position depend only on its symbol and on a state.

    The state is an integer for each linear form of counts that some threshold compares, the
    position modulo each modulus, the values that `prev` has yet to deliver, a bit for each `since`,
    and the state of each automaton. Programs share equal gates.
    """

    def __init__(self, symbols: Sequence[str]) -> None:
        super().__init__()
        self.symbols = tuple(symbols)

    def gate(self, number: int) -> SystemGate:
        gate = self.gates[number]
        assert not isinstance(gate, Barrier), "barriers are not copied into a counter system"
        return gate

    def accepted_by(self, language: Language) -> int:
        """Return the literal for "the prefix is a member".

        No word with a symbol outside a closed alphabet is one. A language model's members are the
        words it can finish: the rule for each symbol held one place earlier, and the end's holds.
        """
        if isinstance(language, Automaton):
            automaton = language.over(self.symbols)
            return self._add_in_state(automaton, automaton.accepting)
        allowed, complete, *_ = self.literals_of(language)
        return self.conjunction([allowed, complete])

    def literals_of(self, language: Language) -> PrefixLiterals:
        """Return the literals for where the prefix stands in the language.

        An automaton allows a symbol if some member goes on with it.
        """
        if isinstance(language, Program):
            return self._read_program(language)
        automaton = language.over(self.symbols)
        *following, complete = (
            self._add_in_state(automaton, marked) for marked in automaton.following.T.tolist()
        )
        allowed = self._add_in_state(automaton, automaton.live())
        return PrefixLiterals(
            allowed, complete, dict(zip(self.symbols, following, strict=True)), {}
        )

    def outputs(self, language: Language) -> dict[str, int]:
        """Return, by label, the literal for "it is the output". An automaton outputs its state.

        No label is the output after a symbol outside a closed alphabet.
        """
        if isinstance(language, Program):
            allowed, _, _, outputs = self._read_program(language)
            return {label: self.conjunction([allowed, holds]) for label, holds in outputs.items()}
        automaton, states = language.widened(self.symbols), range(len(language.moves))
        return {
            str(state): self._add_in_state(automaton, [q == state for q in states] + [False])
            for state in states
        }

    def _add_in_state(self, automaton: Automaton, marked: list[bool]) -> int:
        return self._numbered(InState(automaton, marked), marked[0])

    def _read_program(self, program: Program) -> PrefixLiterals:
        form = ExtendedForm(program)
        numbers = {symbol: number for number, symbol in enumerate(self.symbols)}
        own = [numbers[symbol] for symbol in program.alphabet.symbols]
        copies = self._copy(form, own)
        rules = {a: copies[form.literals[rule]] for a, rule in (program.next or {}).items()}
        faults = []
        if len(own) < len(numbers) and (program.alphabet.closed or program.next is not None):
            faults.append(-self.add(Symbols(frozenset(own))))
        for symbol, rule in rules.items():
            here = self.add(Symbols(frozenset([numbers[symbol]])))
            faults.append(self.conjunction([here, -self._before(rule)]))
        faultless = self.at_least_zero({self.disjunction(faults): -1}, 0)
        outputs = {a: copies[form.literals[rule]] for a, rule in (program.outputs or {}).items()}
        return PrefixLiterals(faultless, copies[form.literals[program.formula]], rules, outputs)

    def _before(self, literal: int) -> int:
        """Return its value on the prefix one symbol shorter. At the start `prev` alone is false."""
        if literal in (TRUE, FALSE):
            return literal
        if self.holds_on_empty_word(literal):
            return -self.add(Previous(-literal, 1))
        return self.add(Previous(literal, 1))

    def _copy(self, form: ExtendedForm, own: list[int]) -> dict[int, int]:
        """Add a program's gates, and return this system's literal for each of its own."""
        copies: dict[int, int] = {}
        for number, gate in form.gates.items():
            match gate:
                case Symbols(ids):
                    copy = self.add(Symbols(frozenset(own[i] for i in ids)))
                case Residue():
                    copy = self.add(gate)
                case Previous(literal, distance):
                    inner = self.gates.get(copies[literal])
                    if isinstance(inner, Previous) and inner.distance + distance <= _LONGEST_DELAY:
                        copy = self.add(Previous(inner.literal, inner.distance + distance))
                    else:
                        copy = self.add(Previous(copies[literal], distance))
                case Since(skip, literal):
                    copy = self.add(Since(copies[skip], copies[literal]))
                case Inequality(terms, constant):
                    coefficients: dict[int, int] = {}
                    for literal, a in terms:
                        coefficients[copies[literal]] = coefficients.get(copies[literal], 0) + a
                    copy = self.at_least_zero(coefficients, constant)
                case And(literals):
                    copy = self.conjunction(copies[literal] for literal in literals)
                case Xor((left, right)):
                    copy = self.exclusive_or(copies[left], copies[right])
                case Barrier(literal):
                    copy = copies[literal]
                case Congruence(terms) if all(self._tests_symbols(copies[x]) for x, _ in terms):
                    copy = self._add_congruence(gate, copies)
                case Following() | Until() | Rightward() | Congruence() | Predicate():
                    raise form.error(number, _NO_STATE)
                case _:
                    assert_never(gate)
            copies[number], copies[-number] = copy, -copy
        return copies

    def _tests_symbols(self, literal: int) -> bool:
        return isinstance(self.gates[abs(literal)], Symbols)

    def _add_congruence(self, gate: Congruence, copies: dict[int, int]) -> int:
        """Add an automaton whose state is the remainder of the sum."""
        steps = [0] * len(self.symbols)
        for literal, a in gate.terms:
            test, counts_listed = self.gates[abs(copies[literal])], copies[literal] > 0
            assert isinstance(test, Symbols)
            for symbol in range(len(steps)):
                if (symbol in test.ids) == counts_listed:
                    steps[symbol] += a
        remainders = range(gate.modulus)
        moves = [[(r + step) % gate.modulus for step in steps] for r in remainders]
        marked = [r == gate.residue for r in remainders]
        return self._add_in_state(Automaton(Alphabet(self.symbols), moves, marked, "mod"), marked)

    def cone(self, target: int, settled: Collection[int] = ()) -> list[int]:
        """List the gates that the target depends on, in order, not looking behind settled ones."""

        def read(number: int) -> Iterable[int]:
            gate = self.gates[number]
            return () if number in settled or isinstance(gate, InState) else map(abs, inputs(gate))

        return sorted(parts_first([abs(target)], read))

    def size(self, target: int) -> int:
        """Count the gates that the target depends on, and the moves of the automata."""
        automata = {gate.automaton for gate in self.gates.values() if isinstance(gate, InState)}
        return len(self.cone(target)) + sum(len(a.moves) for a in automata) * len(self.symbols)
