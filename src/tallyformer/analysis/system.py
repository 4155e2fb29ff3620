"""Programs and a regular expression as one counter system over one alphabet."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tallyformer.core.errors import TallyformerError
from tallyformer.languages.regex import Automaton
from tallyformer.temporal.gates import (
    FALSE,
    TRUE,
    And,
    Barrier,
    GateTable,
    Inequality,
    Previous,
    Symbols,
    Xor,
    inputs,
)
from tallyformer.temporal.normal import NormalForm
from tallyformer.temporal.program import Program

_LONGEST_DELAY = 1024  # that nested `prev`s are merged into


def require_program(program: object) -> None:
    if not isinstance(program, Program):
        raise TallyformerError(
            f"expected a program, not a {type(program).__name__}; programs come from "
            "tallyformer.parse and tallyformer.read_program"
        )


class CounterSystem(GateTable):
    """Gates whose values at a position depend only on its symbol and on a state.

    The state is an integer for each linear form of counts that some threshold compares, the
    position modulo each modulus, the values that `prev` has yet to deliver, and the state of the
    automaton. A `Barrier` gate stands for the automaton's verdict. Programs share equal gates.
    """

    def __init__(self, symbols: Sequence[str]) -> None:
        super().__init__()
        self.symbols = tuple(symbols)
        self.automaton = Automaton([], [])

    def matched_by(self, automaton: Automaton) -> int:
        """The literal for "the automaton accepts the prefix", on nonempty prefixes."""
        self.automaton = automaton
        return self.add(Barrier(FALSE, 0))

    def accepted_by(self, program: Program) -> int:
        """The literal for "the program accepts the prefix".

        No word with a symbol outside a closed alphabet is accepted. A language model accepts the
        words it can finish: the rule for each symbol held one place earlier, and the end's holds.
        """
        form = NormalForm(program)
        numbers = {symbol: number for number, symbol in enumerate(self.symbols)}
        own = [numbers[symbol] for symbol in program.alphabet.symbols]
        copies = self._copy(form, own)
        faults = []
        if len(own) < len(numbers) and (program.alphabet.closed or program.next is not None):
            faults.append(-self.add(Symbols(frozenset(own))))
        for symbol, rule in (program.next or {}).items():
            allowed = copies[form.literals[rule]]
            sign = -1 if self.holds_on_empty_word(allowed) else 1  # `prev` is false at the start
            if allowed not in (TRUE, FALSE):
                allowed = sign * self.add(Previous(sign * allowed, 1))
            here = self.add(Symbols(frozenset([numbers[symbol]])))
            faults.append(self.conjunction([here, -allowed]))
        faultless = self.at_least_zero({self.disjunction(faults): -1}, 0)
        return self.conjunction([faultless, copies[form.literals[program.formula]]])

    def _copy(self, form: NormalForm, own: list[int]) -> dict[int, int]:
        copies: dict[int, int] = {}
        for number, gate in form.gates.items():
            match gate:
                case Symbols(ids):
                    copy = self.add(Symbols(frozenset(own[i] for i in ids)))
                case Previous(literal, distance):
                    inner = self.gates.get(copies[literal])
                    if isinstance(inner, Previous) and inner.distance + distance <= _LONGEST_DELAY:
                        copy = self.add(Previous(inner.literal, inner.distance + distance))
                    else:
                        copy = self.add(Previous(copies[literal], distance))
                case Inequality(terms, constant):
                    coefficients: dict[int, int] = {}
                    for literal, a in terms:
                        coefficients[copies[literal]] = coefficients.get(copies[literal], 0) + a
                    copy = self.at_least_zero(coefficients, constant)
                case And(literals):
                    copy = self.conjunction(copies[literal] for literal in literals)
                case Xor((left, right)):
                    copy = self.exclusive_or(copies[left], copies[right])
                case _:
                    copy = self.add(gate)
            copies[number], copies[-number] = copy, -copy
        return copies

    def cone(self, target: int, settled: Collection[int] = ()) -> list[int]:
        """The gates that the target depends on, in order, not looking behind settled ones."""
        found: set[int] = set()
        pending = [abs(target)]
        while pending:
            if (number := pending.pop()) not in found:
                found.add(number)
                if number not in settled:
                    pending.extend(map(abs, inputs(self.gates[number])))
        return sorted(found)
