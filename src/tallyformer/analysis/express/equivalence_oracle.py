"""Testing guesses at a program for an automaton: on a sample of words, and then by a proof."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tallyformer.analysis.express.machine import Letters, Machine
from tallyformer.analysis.prove.proving import ProofResult
from tallyformer.analysis.search.clauses import Clause, total_size
from tallyformer.analysis.search.labelled import Positions
from tallyformer.analysis.search.loop import Cost, search
from tallyformer.core.budget import Meter
from tallyformer.core.words import Alphabet, Truths

Rules = tuple[Clause, ...]
"""A clause for the verdict, for each `next` line and then the end's, or for each `output` line."""

_ROUNDS = 30  # counterexamples from the prover; guesses that need more only list special cases
_FEWEST_WALKS = 100  # so that a small automaton's edges are each taken in many ways
_MOST_POSITIONS = 10_000  # of the walks; a count on the sample then takes 0.3 ms
_EDITS = 4  # of each walk, since a guess is most often wrong just outside the language
_NEIGHBOURS = 30  # of a counterexample, which saves asking the prover about each
_LONGEST_WALK = 30  # symbols after an edge: enough to go round a loop several times
# Nothing is learned from a walk in a state that it never leaves. So a move into one has this
# weight, and with this chance the walk ends just before it, where its edits then go on.
_INTO_A_SINK, _ENDING_BEFORE_A_SINK = 0.03, 0.8
_KEPT_COUNTS = 500  # whose values are remembered: 60 MB at most


class EquivalenceOracle:
    """This says whether rules are right, and keeps a sample of words that grows with each error.

    The machine must answer at an end token. With ``first_wins``, rules are `output` lines.
    """

    def __init__(
        self, machine: Machine, first_wins: bool, prove: Callable[[Rules, Meter], ProofResult]
    ) -> None:
        self.machine, self.first_wins, self._prove = machine, first_wins, prove
        self.proved_rules: set[Rules] = set()
        self._answers = np.array(machine.at_end, bool)  # [state, rule]
        self._asked = np.ones_like(self._answers)
        if first_wins:  # a line after the one that holds is never read
            self._asked[:, 1:] = ~np.logical_or.accumulate(self._answers, axis=1)[:, :-1]
        self._words: list[Letters] = []
        self._states: list[int] = []
        self._rng = random.Random(0)
        walks = [*_walks(machine, self._rng)]
        self._add([*walks, *map(self.edited, walks * _EDITS)])

    def proved(self, propose: Callable[[], Iterable[Rules]], meter: Meter) -> Rules | None:
        """Return a guess that is proved right. The sample gains each counterexample on the way."""

        def refute(rules: Rules) -> bool:
            meter.spend()
            if rules in self.proved_rules or not self.fits(rules):
                return False
            proof = self._prove(rules, meter)
            if proof.counterexample is not None:
                word = self.machine.numbered(proof.counterexample)
                self._add([word, *(self.edited(word) for _ in range(_NEIGHBOURS))])
            elif proof:
                self.proved_rules.add(rules)
            return proof.counterexample is not None

        def cost(rules: Rules) -> Cost:
            return 0 if self.fits(rules) else 1, total_size(rules)

        guesses = search(propose, cost, refute, _ROUNDS, meter)
        return next((rules for rules in guesses if rules in self.proved_rules), None)

    def fits(self, rules: Rules) -> bool:
        """Return whether the rules are right after every prefix in the sample."""
        if len(self.at.counts) > _KEPT_COUNTS:
            self.at.counts.clear()
        for rule, right, asked in zip(rules, self.answers.T, self.asked.T, strict=True):
            if (asked & (self.at.values(rule) != right)).any():
                return False
        return True

    def prefix(self, position: int) -> Letters:
        """Return the word that ends at a position of the sample."""
        return self._words[int(self.at.word[position])][: int(self.at.place[position]) + 1]

    def edited(self, word: Letters) -> Letters:
        """Return the word with a random letter put in, taken out or changed."""
        rng = self._rng
        at, letter = rng.randint(0, len(word)), rng.randrange(len(self.machine.letters))
        new, gone = rng.choice([((letter,), 0), ((), 1), ((letter,), 1)])
        return word[:at] + new + word[at + gone :]

    def _add(self, words: Iterable[Letters]) -> None:
        for word in words:
            path = self.machine.path(word)
            self._states += path
            self._words.append(word[: len(path) - 1])
        letters = self.machine.letters
        alphabet = Alphabet(tuple(itertools.chain(*letters)))
        ids = np.array([alphabet.index[group[0]] for group in letters], np.int32)
        self.at = Positions(alphabet, [ids[[*word]] for word in self._words])
        self.answers: Truths = self._answers[self._states]
        """By position and rule, the right value. It matters only where it is `asked`."""
        self.asked: Truths = self._asked[self._states]


def _walks(machine: Machine, rng: random.Random) -> Iterator[Letters]:
    """Give words that each take a shortest way to some edge, and go on at random."""
    positions, edges, sinks = 0, machine.edges, machine.sinks
    order = rng.sample(range(len(edges)), len(edges))
    yield ()
    for number in itertools.islice(itertools.cycle(order), max(_FEWEST_WALKS, 2 * len(edges))):
        source, letter, state = edges[number]
        word = [*machine.numbered(machine.prefix(source)), letter]
        liking = [rng.random() ** 2 for _ in machine.letters]
        for _ in range(rng.randrange(_LONGEST_WALK)):
            if not (onward := [edges[k] for k in machine.numbers_from[state]]):
                break
            weights = [liking[a] * (_INTO_A_SINK if to in sinks else 1) for _, a, to in onward]
            [(_, letter, state)] = rng.choices(onward, weights)
            if state in sinks and rng.random() < _ENDING_BEFORE_A_SINK:
                break
            word.append(letter)
        yield tuple(word)
        positions += len(word)
        if positions > _MOST_POSITIONS:
            return
