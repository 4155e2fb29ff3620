"""What a program must answer about one automaton, and the three results that can be had for that.

Searches are not trusted. An obstacle and a least depth pass their checkers here, and a program its
proof, before any is given out.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tallyformer.analysis.express.checker import Operators, rules_out
from tallyformer.analysis.express.deciding import Decision, decide
from tallyformer.analysis.express.depth_checker import confirms
from tallyformer.analysis.express.equivalence_oracle import EquivalenceOracle, Rules
from tallyformer.analysis.express.expression import LeastDepth
from tallyformer.analysis.express.lower_bounds import highest_lower_bound
from tallyformer.analysis.express.machine import Machine, answers_of, machine_of, output_order
from tallyformer.analysis.express.question import Question, operators_of
from tallyformer.analysis.express.shallowest import Shallowest
from tallyformer.analysis.prove.proving import ProofResult, prove
from tallyformer.analysis.search.printer import in_comment, next_lines, write_program
from tallyformer.core.budget import Budget, BudgetSpent, Meter, timed
from tallyformer.languages.automaton import Automaton
from tallyformer.temporal.program import Program
from tallyformer.temporal.text.parser import parse

_SECONDS_FOR_A_BOUND = 3  # the highest is found early; the rest only shows that none is higher
_SECONDS_FOR_FEWER_LAYERS = 1  # to prove a program again, with its `prev`s side by side
_HEADINGS = {"verdict": "The words of", "next": "A language model of", "state": "The states of"}
_LONGEST_NAME = 300  # characters of an expression, in a heading of about three lines


@dataclass
class Task:
    """A question about one automaton."""

    automaton: Automaton
    question: Question
    _least_depth: LeastDepth | None = field(default=None, init=False)

    def decided(self, meter: Meter, **changes: Any) -> Decision:
        """Return whether a program exists, for the question or for one with these changes."""
        automaton, question = self.automaton, replace(self.question, **changes)
        answers, end_token = answers_of(automaton, question.asked), question.end_token
        decision = decide(automaton, answers, meter, plain=question.plain, end_token=end_token)
        obstacle = decision.obstacle
        if obstacle and not rules_out(obstacle, automaton, question.asked, end_token, meter):
            raise AssertionError(f"the checker refuses {obstacle} for {automaton.name}")
        return decision

    def least_depth(self, seconds: float) -> LeastDepth:
        """Return the highest depth that is proved to be needed. It is searched for only once."""
        if self._least_depth is not None:
            return self._least_depth
        automaton, meter = self.automaton, timed(_SECONDS_FOR_A_BOUND).share(seconds / 4)
        asked, plain, end_token = self.question.asked, self.question.plain, self.question.end_token
        hides_last_symbol = end_token or not plain  # as an idle word does
        machine = machine_of(automaton, answers_of(automaton, asked), end_token=hides_last_symbol)
        bound = highest_lower_bound(machine, plain, meter)
        if bound and not confirms(bound, automaton, asked, end_token, Meter(Budget())):
            raise AssertionError(f"the checker refuses {bound} for {automaton.name}")
        self._least_depth = LeastDepth(automaton, bound)
        return self._least_depth

    def program(self, machine: Machine | None, seconds: float) -> str:
        """Return the shallowest program that is proved in the ``seconds`` that are left.

        The machine is one that a program can follow, if any is known.
        """
        meter = timed(timeout := self.question.timeout).share(seconds)
        try:
            with meter.enforced():
                return self._proved_text(machine, meter)
        except BudgetSpent as error:
            late = f"none was built and proved within {timeout:g} s; raise --timeout"
            raise BudgetSpent(f"a program exists, but {late if meter.spent else error}") from None

    def text(self, rules: Rules, *, headed: bool = False, flat: bool = False) -> str:
        """Return the rules as a program, if ``headed`` after a comment that names the language."""
        automaton, symbols = self.automaton, self.automaton.alphabet.symbols
        asked = self.question.asked
        comment = f"{_HEADINGS[asked]} {automaton.name[:_LONGEST_NAME]}" if headed else ""
        if asked == "verdict":
            return write_program(symbols, rules, comment=comment, flat=flat)
        if asked == "next":
            return write_program(symbols, rules, next_lines(symbols), comment, flat=flat)
        order, remarks = output_order(automaton), []
        for state in order:
            verdict = "a member" if automaton.accepting[state] else "not a member"
            word = self._at_an_end_token.prefix(state)  # these answers keep every state apart
            remarks.append(f"As after {in_comment(word, automaton.alphabet)}, {verdict}.")
        lefts = [f'output "{state}"' for state in order]
        return write_program(symbols, rules, lefts, comment, remarks, flat)

    def require_proof(self, program: Program, meter: Meter) -> None:
        """Raise `BudgetSpent` unless the program is proved right in the time."""
        proof = self._proof(program, meter)
        if proof.counterexample is not None:
            name = self.automaton.name
            raise AssertionError(f"a program and its automaton differ, for {name}: {proof}")
        if not proof:
            raise BudgetSpent(proof.reason)

    def _proved_text(self, machine: Machine | None, meter: Meter) -> str:
        question = self.question
        if machine and question.end_token and machine.operators.distance:
            # With `prev` an end token sees the last symbol, so the answer may be given there.
            machine = self.decided(meter, end_token=False).machine
        oracle = EquivalenceOracle(
            self._at_an_end_token,
            first_wins=question.asked == "state",
            prove=lambda rules, time: self._proof(parse(self.text(rules)), time),
        )
        least = self.least_depth(meter.seconds_left).depth
        rules = Shallowest(oracle, machine, question, least, meter).find()
        text = self.text(rules, headed=True)
        if rules not in oracle.proved_rules:
            self.require_proof(parse(text), meter)
        if question.plain and question.end_token and operators_of(parse(text), True) != Operators():
            raise AssertionError(f"an end token cannot read this with counts alone:\n{text}")
        flat = self.text(rules, headed=True, flat=True)
        if flat != text:
            with suppress(BudgetSpent):
                self.require_proof(parse(flat), meter.share(_SECONDS_FOR_FEWER_LAYERS))
                return flat
        return text

    def _proof(self, program: Program, meter: Meter) -> ProofResult:
        meter.spend()
        stepwise, seconds = self.question.asked == "next", max(meter.seconds_left, 1e-9)
        return prove(program, equals=self.automaton, stepwise=stepwise, timeout=seconds)

    @cached_property
    def _at_an_end_token(self) -> Machine:
        answers = answers_of(self.automaton, self.question.asked)
        return machine_of(self.automaton, answers, end_token=True)
