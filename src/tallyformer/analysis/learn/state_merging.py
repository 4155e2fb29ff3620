"""Automata from labelled words, by merging the states of the members' prefix tree.

The busiest state that is not yet kept is merged into the kept state whose continuations look most
like its own, unless a non-member would then be accepted. If no merge will do, it is kept too.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from tallyformer.analysis.express.building import build
from tallyformer.analysis.express.deciding import decide
from tallyformer.analysis.express.machine import answers_of
from tallyformer.analysis.search.clauses import Clause, total_size
from tallyformer.analysis.search.labelled import Labelled
from tallyformer.core.budget import BudgetSpent, Meter, check_deadline
from tallyformer.core.limits import MAX_LEARNED_STATES
from tallyformer.languages.automaton import Automaton

_END = -1  # counted beside the symbols that follow a state
_PRIOR = 0.15  # count of each symbol; a small one expects most symbols never to follow
_SIZE_OF_A_MOVE = 0.35  # about a bit: a small automaton describes a language as well as a program
_SIZE_OF_AN_AUTOMATON = 2.8  # before its moves, so that a rule of one comparison beats any
_MEMBERS_A_MOVE = 4  # different ones; an automaton with fewer may be little more than their list
# How far the log odds may speak against a merge, from the boldest guess to the most careful. Each
# finds some of the published languages. The last also weighs a member by how often it occurs.
_LEAST_EVIDENCE, _LEAST_WEIGHTED_EVIDENCE = (-math.inf, -3, -6), -10


def merged_rules(data: Labelled, bar: float, meter: Meter) -> Iterator[tuple[Clause, float]]:
    """Give the rule of the smallest expressible guess, with its size, if it may beat ``bar``.

    The size is the automaton's, if many members bear that out, and otherwise the rule's own.
    """
    meter = meter.share(meter.seconds_left / 2)
    members = len({word.tobytes() for word in itertools.compress(data.words, data.labels)})
    guesses = {}
    with suppress(BudgetSpent):
        for automaton in _automata(data, meter.share(meter.seconds_left / 2)):
            guesses[str((automaton.moves, automaton.accepting))] = automaton
    with suppress(BudgetSpent):
        for automaton in sorted(guesses.values(), key=lambda each: len(each.moves)):
            moves = np.count_nonzero(automaton.following[:, :-1])  # that some member takes
            size = _SIZE_OF_AN_AUTOMATON + _SIZE_OF_A_MOVE * float(moves)
            verdicts = answers_of(automaton, "verdict")
            if size < bar and (machine := decide(automaton, verdicts, meter).machine):
                [rule] = build(machine, meter)
                yield rule, size if members >= _MEMBERS_A_MOVE * moves else total_size([rule])
                return


def _automata(data: Labelled, meter: Meter) -> Iterator[Automaton]:
    """Give guesses that fit every label, from the boldest, which merges whenever it can, on."""
    words = [tuple(word.tolist()) for word in data.words]
    members = Counter(word for word, label in zip(words, data.labels, strict=True) if label)
    others = sorted(set(words) - members.keys(), key=lambda word: (len(word), word))
    once = dict.fromkeys(members, 1)
    settings = [(once, least) for least in _LEAST_EVIDENCE]
    for weights, least_evidence in [*settings, (members, _LEAST_WEIGHTED_EVIDENCE)]:
        tree = _Tree(weights, others, len(data.alphabet.symbols))
        if (kept := tree.reduce(least_evidence, meter)) is not None:
            numbers = {state: number for number, state in enumerate(kept)}
            moves = [
                [numbers.get(tree.moves[state].get(a, -1), len(kept)) for a in range(tree.width)]
                for state in kept
            ]
            moves.append([len(kept)] * tree.width)
            accepting = [*(_END in tree.counts[state] for state in kept), False]
            yield Automaton(data.alphabet, moves, accepting).minimal()


class _Tree:
    """The members' prefix tree, with how often each move is taken. Merging makes it a graph."""

    def __init__(
        self, members: Mapping[tuple[int, ...], int], others: list[tuple[int, ...]], width: int
    ) -> None:
        self.others, self.width = others, width
        self.moves: list[dict[int, int]] = [{}]
        self.counts: list[dict[int, int]] = [{}]
        for word, weight in members.items():
            check_deadline()
            state = 0
            for symbol in (*word, _END):
                self.counts[state][symbol] = self.counts[state].get(symbol, 0) + weight
                if symbol != _END:
                    state = self.moves[state].setdefault(symbol, len(self.moves))
                if state == len(self.moves):
                    self.moves.append({})
                    self.counts.append({})

    def reduce(self, least_evidence: float, meter: Meter) -> list[int] | None:
        """Return the states that are kept, or None if they are too many."""
        kept = [0]
        while fringe := [(q, a) for q in kept for a, to in self.moves[q].items() if to not in kept]:
            parent, symbol = max(fringe, key=lambda move: self.counts[move[0]][move[1]])
            state = self.moves[parent][symbol]
            evidence = {other: self._evidence(other, state, least_evidence) for other in kept}
            for other in sorted(kept, key=lambda each: -evidence[each]):
                meter.spend()
                if evidence[other] > -math.inf and self._merge(parent, symbol, other):
                    break
            else:
                kept.append(state)
                if len(kept) > MAX_LEARNED_STATES:
                    return None
        return kept

    def _evidence(self, kept: int, state: int, least: float) -> float:
        """Return the log odds that what follows the two has one source rather than two."""
        total, pairs = 0.0, [(kept, state)]
        while pairs:
            left, right = pairs.pop()
            ours, theirs = self.counts[left], self.counts[right]
            both = {a: ours.get(a, 0) + theirs.get(a, 0) for a in ours | theirs}
            odds = self._likelihood(both) - self._likelihood(ours) - self._likelihood(theirs)
            # Frequencies drift with the length of a word. Only a symbol that never follows tells.
            if ours.keys() != theirs.keys() and odds < least:
                return -math.inf
            total += odds
            for symbol, target in self.moves[right].items():
                if symbol in ours and (theirs[symbol] > 1 or right == state):
                    pairs.append((self.moves[left][symbol], target))
        return total

    def _likelihood(self, counts: dict[int, int]) -> float:
        """Return the log likelihood of the counts, for frequencies that have a Dirichlet prior."""
        prior = _PRIOR * (self.width + 1)
        each = sum(math.lgamma(n + _PRIOR) - math.lgamma(_PRIOR) for n in counts.values())
        return each - math.lgamma(sum(counts.values()) + prior) + math.lgamma(prior)

    def _merge(self, parent: int, symbol: int, kept: int) -> bool:
        """Lead a move to a kept state, fold its subtree in, and return whether that is right.

        If a non-member would then be accepted, it is undone.
        """
        saved = {parent: (dict(self.moves[parent]), dict(self.counts[parent]))}
        pairs = [(kept, self.moves[parent][symbol])]
        self.moves[parent][symbol] = kept
        while pairs:
            left, right = pairs.pop()
            if left not in saved:
                saved[left] = dict(self.moves[left]), dict(self.counts[left])
            for letter, count in self.counts[right].items():
                self.counts[left][letter] = self.counts[left].get(letter, 0) + count
            for letter, target in self.moves[right].items():
                if self.moves[left].setdefault(letter, target) != target:
                    pairs.append((self.moves[left][letter], target))
        if not any(map(self._accepts, self.others)):
            return True
        for state, before in saved.items():
            self.moves[state], self.counts[state] = before
        return False

    def _accepts(self, word: tuple[int, ...]) -> bool:
        state = 0
        for symbol in word:
            if symbol not in self.moves[state]:
                return False
            state = self.moves[state][symbol]
        return _END in self.counts[state]
