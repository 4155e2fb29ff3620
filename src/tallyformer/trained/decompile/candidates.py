"""Guess, test the best guess on words drawn from it, and guess again with those words as well."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tallyformer.analysis.express.building import build
from tallyformer.analysis.express.checker import Asked, Obstacle
from tallyformer.analysis.express.question import Question
from tallyformer.analysis.express.task import Task
from tallyformer.analysis.sampling.hard_words import FEW_SYMBOLS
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

_ROUNDS = 8  # each asks about new words, and few models need more than three
_TRIALS = 1000  # words, drawn from each new guess to test it
_FEW_STATES = 5  # an automaton that fits with so few is unlikely to stand for a count
_MANY_STATES = 16  # one with more most likely does, as a count has a state for each value
_GLANCE = 3  # seconds for a better program, where an automaton fits
_VERDICT = 1  # second that `express` may always take
_NOISE = 0.02  # the share of words on which a trained model may slip, though it has learned a rule


@dataclass(frozen=True, eq=False)
class Guess:
    """A program with its text, or an automaton for which none was found."""

    language: Language
    text: str = ""
    obstacle: Obstacle | None = None
    """The proof that the automaton has no program, if there is one."""

    @property
    def size(self) -> int:
        if isinstance(self.language, Program):
            return len(self.language.nodes)
        return len(self.language.moves) * len(self.language.moves[0])


class Search:
    """The search for the guess that best describes the evidence, which grows as it goes."""

    def __init__(
        self, evidence: Evidence, lengths: range, meter: Meter, progress: Callable[[str], object]
    ) -> None:
        self.evidence, self.lengths, self.meter, self.progress = evidence, lengths, meter, progress
        self.asked: Asked = "next" if evidence.subject.predicts else "verdict"
        self._guesses: dict[str, Guess] = {}
        self._shares: dict[Guess, float] = {}  # on the evidence as it now is
        self._asks_for_automata = evidence.can_ask_freely

    def best(self) -> Guess:
        return search(self._proposals, self._cost, self._refute, _ROUNDS, self.meter)[0]

    def disagreement(self, guess: Guess) -> float:
        """Return the share of the evidence on which the guess differs from the model."""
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
        return 1 if share else 0, length(guess.size, learners.NOMINAL_WORDS * share)

    def _refute(self, guess: Guess) -> bool:
        """Ask the model about the guess's hard words, and return whether the guess has a fault."""
        evidence = self.evidence
        subject, within = evidence.subject, evidence.within
        judge = comparison(subject, guess.language, within, self.lengths, evidence.rng)
        drawn = judge.words.draw(_TRIALS)
        with contextlib.suppress(BudgetSpent):
            evidence.add(drawn.words, self.meter)
        self._shares.clear()
        share = self.disagreement(guess)
        self.progress(f"the best guess so far is right on {percent(1 - share)}%")
        return bool(share)

    def _proposals(self) -> Iterator[Guess]:
        """Give a small automaton's program, and unless that settles it, rules from the examples."""
        automaton = self._automaton()
        # On words of length n, a count takes about n/3 states to be right on most of them.
        most_states = max(_FEW_STATES, min(_MANY_STATES, self.lengths[-1] / 3))
        if automaton and len(automaton.moves) <= most_states:
            yield (guess := self._expressed(automaton))
            share = self.disagreement(guess)
            if share <= _NOISE or (guess.text and self.fits(guess)):
                # Among many symbols, the words that tell it from a count are as rare as slips.
                if share and self.evidence.width > FEW_SYMBOLS:
                    yield self._learned(0, _GLANCE, automaton)
                if len(automaton.moves) > _FEW_STATES:
                    yield self._learned(_NOISE, _GLANCE, automaton)
                return
        like = automaton if automaton and self.disagreement(Guess(automaton)) <= _NOISE else None
        for noise in (_NOISE, 0):
            yield (guess := self._learned(noise, self.meter.seconds_left / 2, like))
            if not self.disagreement(guess):
                return
        if automaton:
            yield self._expressed(automaton)

    def _learned(self, noise: float, seconds: float, like: Automaton | None) -> Guess:
        """Return the program that is learned from the evidence in so many seconds."""
        text = learners.program(self.evidence, noise, like, self.meter.share(seconds))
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
        """Return the automaton's program, or the automaton if none is found in most of the time."""
        key = str((automaton.moves, automaton.accepting))
        if key in self._guesses:
            return self._guesses[key]
        task, guess = Task(automaton, Question(self.asked)), Guess(automaton)
        meter = timed(max(_VERDICT, self.meter.seconds_left * 0.75))
        with contextlib.suppress(BudgetSpent):
            decision = task.decided(meter)
            if decision.machine:
                text = task.text(tuple(build(decision.machine, meter)))
                guess = Guess(parse(text), text)
            elif decision.obstacle and decision.obstacle.idle:
                guess = Guess(automaton, obstacle=decision.obstacle)
        return self._guesses.setdefault(key, guess)
