"""Guess, test the best guess on words drawn from it, and guess again with those words as well."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tallyformer.analysis.express import reasons
from tallyformer.analysis.express.building import build
from tallyformer.analysis.express.task import Task
from tallyformer.analysis.search.loop import Cost, length, search
from tallyformer.core.budget import BudgetSpent, Meter, timed
from tallyformer.core.limits import MAX_DISAGREEMENT
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import Language
from tallyformer.temporal.program import Program
from tallyformer.temporal.text.parser import parse
from tallyformer.trained.audit.scores import percent
from tallyformer.trained.comparison import comparison
from tallyformer.trained.decompile import learners
from tallyformer.trained.decompile.evidence import Evidence, answers

_ROUNDS = 8
_TRIALS = 1000  # words, drawn from each new guess to test it
_FEW_STATES, _MANY_STATES = 5, 16
_GLANCE = 3  # seconds for a shorter program, where an automaton fits
_VERDICT = 1  # second that `express` may always take
_NOISE = 0.02


@dataclass(frozen=True, eq=False)
class Guess:
    language: Language
    """An automaton only if no program was found for it, for the reason in `obstacle`."""
    text: str = ""
    obstacle: str = ""

    @property
    def size(self) -> int:
        if isinstance(self.language, Program):
            return len(self.language.nodes)
        return len(self.language.moves) * len(self.language.moves[0])


class Search:
    def __init__(
        self, evidence: Evidence, lengths: range, meter: Meter, progress: Callable[[str], object]
    ) -> None:
        self.evidence, self.lengths, self.meter, self.progress = evidence, lengths, meter, progress
        self._guesses: dict[str, Guess] = {}
        self._shares: dict[Guess, float] = {}  # on the evidence as it now is
        self._asks_for_automata = evidence.can_ask_freely

    def best(self) -> Guess:
        return search(self._proposals, self._cost, self._refute, _ROUNDS, self.meter)[0]

    def disagreement(self, guess: Guess) -> float:
        if guess not in self._shares:
            evidence, stepwise = self.evidence, self.evidence.subject.predicts
            faults = evidence.faults(answers(guess.language, evidence.words, stepwise))
            self._shares[guess] = evidence.disagreement(faults)
        return self._shares[guess]

    def fits(self, guess: Guess) -> bool:
        return self.disagreement(guess) <= MAX_DISAGREEMENT

    def _cost(self, guess: Guess) -> Cost:
        """Return a cost by which a guess with no fault comes first, and then one that fits."""
        share = self.disagreement(guess)
        if not self.fits(guess):
            return 2, share
        return bool(share), length(guess.size, learners.NOMINAL_WORDS * share)

    def _refute(self, guess: Guess) -> bool:
        evidence = self.evidence
        judge = comparison(
            evidence.subject, guess.language, evidence.within, self.lengths, evidence.rng
        )
        drawn = judge.words.draw(_TRIALS)
        with contextlib.suppress(BudgetSpent):
            evidence.add(drawn.words, self.meter)
        self._shares.clear()
        share = self.disagreement(guess)
        self.progress(f"the best guess so far is right on {percent(1 - share)}%")
        return bool(share)

    def _proposals(self) -> Iterator[Guess]:
        """Give new guesses. The more states an automaton has, the likelier it is just a count."""
        meter, automaton = self.meter, self._automaton()
        states = len(automaton.moves) if automaton else math.inf
        if automaton and states <= max(_FEW_STATES, min(_MANY_STATES, self.lengths[-1] / 3)):
            yield (guess := self._expressed(automaton))
            if self.fits(guess):
                if states > _FEW_STATES:
                    yield self._learned(_NOISE, _GLANCE)
                return
        for noise in (_NOISE, 0):
            yield (guess := self._learned(noise, meter.seconds_left / 2))
            if not self.disagreement(guess):
                return
        if automaton:
            yield self._expressed(automaton)

    def _learned(self, noise: float, seconds: float) -> Guess:
        text = learners.program(self.evidence, noise, self.meter.share(seconds))
        return self._guesses.setdefault(text, Guess(parse(text), text))

    def _automaton(self) -> Automaton | None:
        """Return an automaton by questions, unless one has grown large and still not fitted."""
        if self._asks_for_automata:
            found = learners.automaton(self.evidence, self.meter.share(self.meter.seconds_left / 3))
            if found and (found[1] <= MAX_DISAGREEMENT or len(found[0].moves) <= _MANY_STATES):
                return found[0]
        self._asks_for_automata = False
        return None

    def _expressed(self, automaton: Automaton) -> Guess:
        key = str((automaton.moves, automaton.accepting))
        if key in self._guesses:
            return self._guesses[key]
        task = Task(automaton, "next" if self.evidence.subject.predicts else "verdict")
        meter = timed(max(_VERDICT, self.meter.seconds_left * 0.75))
        guess = Guess(automaton, obstacle="no program for it was found in the time")
        with contextlib.suppress(BudgetSpent):
            decision = task.decided(meter)
            if decision.machine:
                text = task.text(tuple(build(decision.machine, meter)))
                guess = Guess(parse(text), text)
            elif decision.obstacle and decision.obstacle.idle:
                reason = reasons.of_obstacle(decision.obstacle, automaton, task.asked, False)
                guess = Guess(automaton, obstacle=f"it is inexpressible:\n{reason}")
        return self._guesses.setdefault(key, guess)
