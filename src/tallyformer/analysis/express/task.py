"""What a program must answer about one automaton, and the three results that can be had for that.

Searches are not trusted. An obstacle and a least depth pass their checkers here, and a program its
proof, before any is given out.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tallyformer.analysis.express import reasons
from tallyformer.analysis.express.checker import Asked, rules_out
from tallyformer.analysis.express.deciding import Decision, decide
from tallyformer.analysis.express.depth_checker import bears
from tallyformer.analysis.express.equivalence_oracle import EquivalenceOracle, Rules
from tallyformer.analysis.express.lower_bounds import highest_floor
from tallyformer.analysis.express.machine import (
    Answer,
    Machine,
    machine_of,
    next_symbols,
    output_order,
    state_outputs,
    verdicts,
)
from tallyformer.analysis.express.shallowest import Shallowest
from tallyformer.analysis.prove.proving import ProofResult, prove
from tallyformer.analysis.search.printer import (
    next_rules,
    output_rules,
    recogniser_rules,
    write_program,
)
from tallyformer.core.budget import Budget, BudgetSpent, Meter, timed
from tallyformer.languages.automaton import Automaton
from tallyformer.temporal.program import Program
from tallyformer.temporal.text.parser import parse

_SECONDS_FOR_A_FLOOR = 3  # the highest is found early; the rest only shows that none is higher
_HEADINGS = {"verdict": "The words of", "next": "A language model of", "state": "The states of"}
_SECONDS_FOR_FEWER_LAYERS = 1  # to prove a program again, with its `prev`s side by side
_SHOWN = 24  # symbols of a word, in a comment


class Least(NamedTuple):
    """A depth that no program can go below, and the reason."""

    depth: int
    reason: str


@dataclass
class Task:
    automaton: Automaton
    asked: Asked
    plain: bool = False

    def decided(self, meter: Meter, *, end_token: bool = False) -> Decision:
        """Return whether a program exists."""
        automaton = self.automaton
        decision = decide(automaton, self._answers, meter, plain=self.plain, end_token=end_token)
        obstacle = decision.obstacle
        if obstacle and not rules_out(obstacle, automaton, self.asked, end_token, meter):
            raise AssertionError(f"the checker refuses {obstacle} for {automaton.name}")
        return decision

    def least(self, seconds: float) -> Least:
        """Return the highest depth that is proved to be needed. It is searched for only once."""
        if "_least" not in vars(self):
            self._least = Least(0, "")
            meter = timed(_SECONDS_FOR_A_FLOOR).share(seconds / 4)
            machine = machine_of(self.automaton, self._answers, end_token=not self.plain)
            if floor := highest_floor(machine, self.plain, meter):
                if not bears(floor, self.automaton, self.asked, Meter(Budget())):
                    raise AssertionError(f"the checker refuses {floor} for {self.automaton.name}")
                self._least = Least(
                    floor.depth, reasons.of_floor(floor, self.automaton, self.asked)
                )
        return self._least

    def program(
        self, machine: Machine | None, depth: int | None, seconds: float, timeout: float
    ) -> str:
        """Return the shallowest program that is proved in ``seconds``, the rest of a ``timeout``.

        The machine is one that a program can follow, if any is known. Where a ``depth`` is wanted,
        all the time may go to reach it.
        """
        meter, first_wins = timed(timeout).share(seconds), self.asked == "state"

        def found() -> str:
            whole = machine_of(self.automaton, self._answers, end_token=True)
            oracle = EquivalenceOracle(
                whole, first_wins, lambda r, m: self._proof(parse(self.text(r)), m)
            )
            least = self.least(seconds).depth
            rules = Shallowest(oracle, machine, self.plain, first_wins, least, meter).find(depth)
            text = self.text(rules, _HEADINGS[self.asked])
            if rules not in oracle.proved_rules:
                self.require_proof(parse(text), meter)
            with suppress(BudgetSpent):
                if (flat := self.text(rules, _HEADINGS[self.asked], flat=True)) != text:
                    self.require_proof(parse(flat), meter.share(_SECONDS_FOR_FEWER_LAYERS))
                    return flat
            return text

        try:
            return meter.run(found)
        except BudgetSpent as error:
            late = f"none was built and proved within {timeout:g} s; raise --timeout"
            raise BudgetSpent(f"a program exists, but {late if meter.spent else error}") from None

    def text(self, rules: Rules, heading: str = "", flat: bool = False) -> str:
        """Return the rules as a program. A heading is followed by the language's name."""
        automaton, symbols = self.automaton, self.automaton.alphabet.symbols
        comment = heading and f"{heading} {automaton.name[:300]}"
        if self.asked == "verdict":
            return write_program(symbols, recogniser_rules(rules), comment, flat=flat)
        if self.asked == "next":
            return write_program(symbols, next_rules(symbols, rules), comment, flat=flat)
        order, words = output_order(automaton), automaton.shortest_words(cut=_SHOWN + 1)
        remarks = [
            f"As after `{automaton.alphabet.join(words[q][:_SHOWN]) or 'ε'}"
            f"{'…' * (len(words[q]) > _SHOWN)}`, {'not ' * (not automaton.accepting[q])}a member."
            for q in order
        ]
        return write_program(symbols, output_rules(order, rules), comment, remarks, flat)

    def require_proof(self, program: Program, meter: Meter) -> None:
        """Raise `BudgetSpent` unless the program is proved right in the time."""
        proof = self._proof(program, meter)
        if proof.counterexample is not None:
            name = self.automaton.name
            raise AssertionError(f"a program and its automaton differ, for {name}: {proof}")
        if not proof:
            raise BudgetSpent(proof.reason)

    def _proof(self, program: Program, meter: Meter) -> ProofResult:
        meter.spend()
        stepwise, seconds = self.asked == "next", max(meter.seconds_left, 1e-9)
        return prove(program, equals=self.automaton, stepwise=stepwise, timeout=seconds)

    @cached_property
    def _answers(self) -> list[Answer | None]:
        kinds = {"verdict": verdicts, "next": next_symbols, "state": state_outputs}
        return kinds[self.asked](self.automaton)
