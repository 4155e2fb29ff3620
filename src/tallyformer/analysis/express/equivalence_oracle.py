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
from tallyformer.analysis.search.loop import search
from tallyformer.core.budget import Meter
from tallyformer.core.words import Alphabet, Truths

Rules = tuple[Clause, ...]
"""A clause for the verdict, for each `next` line and then the end's, or for each `output` line."""

_ROUNDS = 30  # counterexamples from the prover; guesses that need more only list special cases
_FEWEST_WORDS, _MOST_POSITIONS = (
    100,
    10_000,
)  # of the walks; a count on the sample then takes 0.3 ms
_EDITS = 4  # of each walk, since a guess is most often wrong just outside the language
_NEIGHBOURS = 30  # of a counterexample, which saves asking the prover about each
_LONGEST_WALK = 30  # symbols after an edge: enough to go round a loop several times
_INTO_A_SINK = 0.03  # the weight of such a move. Mostly the walk ends before it, and edits go on
_KEPT_COUNTS = 500  # whose values are remembered: 60 MB at most


class EquivalenceOracle:
    """The machine must answer at an end token. With ``first_wins``, rules are `output` lines."""

    def __init__(
        self, machine: Machine, first_wins: bool, prove: Callable[[Rules, Meter], ProofResult]
    ) -> None:
        self.machine, self._prove = machine, prove
        self.proved_rules: set[Rules] = set()
        self._answers = answers = np.array(machine.at_end, bool)
        self._asked = ~(first_wins & (np.cumsum(answers, axis=1) > answers))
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

        guesses = search(
            propose, lambda r: (not self.fits(r), total_size(r)), refute, _ROUNDS, meter
        )
        return next((rules for rules in guesses if rules in self.proved_rules), None)

    def fits(self, rules: Rules) -> bool:
        """Return whether the rules are right after every prefix in the sample."""
        if len(self.at.counts) > _KEPT_COUNTS:
            self.at.counts.clear()
        columns = zip(rules, self.answers.T, self.asked.T, strict=True)
        return not any(((self.at.values(r) != right) & asked).any() for r, right, asked in columns)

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
            self._states += (path := self.machine.path(word))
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
    positions, edges = 0, machine.edges
    sinks = {state for state, row in enumerate(machine.moves) if {*row} == {state}}
    order = rng.sample(range(len(edges)), len(edges))
    yield ()
    for number in itertools.islice(itertools.cycle(order), max(_FEWEST_WORDS, 2 * len(edges))):
        source, letter, state = edges[number]
        word = [*machine.numbered(machine.prefix(source)), letter]
        liking = [rng.random() ** 2 for _ in machine.letters]
        for _ in range(rng.randrange(_LONGEST_WALK)):
            if not (onward := [edges[k] for k in machine.numbers_from[state]]):
                break
            weights = [liking[a] * (_INTO_A_SINK if to in sinks else 1) for _, a, to in onward]
            [(_, letter, state)] = rng.choices(onward, weights)
            if state in sinks and rng.random() < 0.8:
                break
            word.append(letter)
        yield tuple(word)
        if (positions := positions + len(word)) > _MOST_POSITIONS:
            return
