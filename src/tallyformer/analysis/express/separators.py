"""Programs that only ask which factors, or which subsequences, a word has.

Two words with different answers must differ in some pattern that such a program tests. So we
gather pairs of such words, and choose few patterns that separate them all. Pairs that differ by one
letter say the most, and each edge of the machine gives one.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from tallyformer.analysis.express.equivalence_oracle import EquivalenceOracle, Rules
from tallyformer.analysis.express.facts import mask
from tallyformer.analysis.express.greedy_cover import Fact, cover
from tallyformer.analysis.express.machine import Letters, Machine
from tallyformer.analysis.search.clauses import ALWAYS, Clause, Position
from tallyformer.analysis.search.patterns import EDGE, has_factor, has_subsequence
from tallyformer.core.budget import Meter
from tallyformer.core.limits import MAX_FACTOR, MAX_SUBSEQUENCE

Pair = tuple[Letters, Letters]

_EDGES = 300  # that give a pair; more changed no result on automata of up to 3,000 states
_MOST_PATTERNS = 24  # past this, a program is a list of cases that nobody would read
_SPARE = 4  # patterns beyond one for each state; a program that needs more is seldom found
_TRIES = 40  # at choosing patterns for one guess, each with more pairs
_LONG_PAIRS = 60  # enough that few factors separate them all by chance
_LONG_TRIES = 200  # words that are edited twice each, of which some give such a pair
_MOST_TIMES = 5  # that a factor is asked to occur; with no limit, any two words are separated
_CLASHES = 12  # new pairs in one try; more would mostly ask for the same pattern
_ANYWHERE: tuple[int, ...] = ()  # as a pattern's residue


class Pattern(NamedTuple):
    """A test that some letters occur so many times or more, as a factor or as a subsequence."""

    letters: Letters
    times: int = 1
    is_factor: bool = True
    residue: tuple[int, ...] = ()
    """If given, a modulus and the residue of the position where the factor ends."""

    @property
    def price(self) -> float:
        """Return about 1, and more for a pattern of a kind that often separates by chance."""
        for_repeats = 1 / 2 if self.times > 1 else 0
        return 1 + len(self.letters) / 12 + for_repeats + len(self.residue) / 8


def close_pairs(machine: Machine, meter: Meter) -> list[Pair]:
    """Return short words with different answers, of which one lacks one letter of the other."""
    edges = [edge for edge in machine.edges if edge.source != edge.target]
    pairs: dict[Pair, None] = {}
    for source, letter, target in edges[:: 1 + len(edges) // _EDGES]:
        if (suffix := machine.telling_suffix((source, target), set(), meter)) is not None:
            before, after = machine.numbered(machine.prefix(source)), machine.numbered(suffix)
            if len(before + after) > _MOST_PATTERNS * MAX_FACTOR:
                break  # no list of patterns is so long
            for k in reversed(range(len(before))):
                shorter = before[:k] + before[k + 1 :]
                if machine.tells((*shorter, letter, *after), shorter + after):
                    before = shorter
            pairs |= dict.fromkeys(_deletions(machine, (*before, letter, *after)))
    return [*pairs]


def _deletions(machine: Machine, word: Letters) -> Iterator[Pair]:
    """Give the word with each one that lacks one of its letters, and has another answer."""
    shorter = (word[:k] + word[k + 1 :] for k in range(len(word)))
    return ((word, other) for other in shorter if machine.tells(word, other))


def long_pairs(oracle: EquivalenceOracle) -> list[Pair]:
    """Return words of the sample, each with a neighbour that has another answer.

    They have most factors that do not matter, and several times, so those separate few of them.
    """
    machine, pairs = oracle.machine, []
    for word in map(oracle.prefix, oracle.at.ends[:_LONG_TRIES].tolist() * 2):
        if machine.tells(word, other := oracle.edited(word)):
            pairs.append((word, other))
    return sorted(pairs, key=lambda pair: -len(pair[0]))[:_LONG_PAIRS]


def factors_apart(pair: Pair, depth: int, modulus: int) -> set[Pattern]:
    """Return the factors that just one of two words has. At depth 0, only those at the end."""

    def counted(word: Letters) -> Counter[tuple[Letters, tuple[int, ...]]]:
        whole = (EDGE, *word, EDGE)
        ends = range(2, len(whole) + 1) if depth else [len(whole)]
        spans = ((k, end) for end in ends for k in range(max(0, end - MAX_FACTOR), end))
        counts = Counter((whole[k:end], _ANYWHERE) for k, end in spans if k <= len(word))
        if modulus > 1 and word:
            counts[(EDGE,), (modulus, (len(word) - 1) % modulus)] = 1
            if depth:
                counts.update(((a,), (modulus, k % modulus)) for k, a in enumerate(word))
        return counts

    one, other = map(counted, pair)
    found = _ends_apart(pair, end_token=False)  # with `prev`, an end token sees the last letter
    for key in {key for key, _ in one.items() ^ other.items()}:
        fewer, more = sorted([one[key], other[key]])
        for times in range(fewer + 1, min(more, _MOST_TIMES) + 1):
            found.add(Pattern(key[0], times, residue=key[1]))
    return found


def subsequences_apart(pair: Pair, runs: int, end_token: bool) -> set[Pattern]:
    """Return the subsequences of at most so many runs that just one of two words has."""
    found = _ends_apart(pair, end_token)
    for one, other in (pair, pair[::-1]):
        # A subsequence of the one, its runs, and what is left of each word after it, if it has it.
        stack: list[tuple[Letters, int, Letters, Letters | None]] = [((), 0, one, other)]
        while stack:
            letters, own_runs, left, right = stack.pop()
            if right is None:
                found.add(Pattern(letters, is_factor=False))
            if len(letters) == MAX_SUBSEQUENCE or (right is not None and _is_in(left, right)):
                continue
            for letter in set(left):
                more_runs = own_runs if letters[-1:] == (letter,) else own_runs + 1
                if more_runs <= runs:
                    rest = _after(right, letter) if right and letter in right else None
                    stack.append(((*letters, letter), more_runs, _after(left, letter), rest))
    return found


def _after(word: Letters, letter: int) -> Letters:
    """Return what follows the first such letter in the word."""
    return word[word.index(letter) + 1 :]


def _is_in(word: Letters, other: Letters) -> bool:
    """Return whether the word is a subsequence of the other."""
    rest = iter(other)
    return all(letter in rest for letter in word)


def _ends_apart(pair: Pair, end_token: bool) -> set[Pattern]:
    """Return the first and last letters in which two words differ. Neither takes a count."""

    def ends(word: Letters) -> set[Letters]:
        if not word:
            return set()
        return {(EDGE, word[0])} if end_token else {(EDGE, word[0]), (word[-1], EDGE)}

    return set(map(Pattern, ends(pair[0]) ^ ends(pair[1])))


class Separator:
    """A greedy search for patterns that separate all pairs. ``apart`` gives those for one pair."""

    def __init__(
        self,
        oracle: EquivalenceOracle,
        pairs: list[Pair],
        apart: Callable[[Pair], set[Pattern]],
        meter: Meter,
    ) -> None:
        self._examiner, self._apart, self._meter = oracle, apart, meter
        self._pending = pairs
        self._most = min(_MOST_PATTERNS, _SPARE + len(oracle.machine.moves))
        self._pairs: set[Pair] = set()
        self._separated: dict[Pattern, int] = defaultdict(int)  # a mask of pairs

    def guesses(self) -> Iterator[Rules]:
        """Give rules that fit the oracle's sample, if few patterns suffice for that."""
        machine = self._examiner.machine
        for _ in range(_TRIES):
            if not self._learn(self._pending) or (patterns := self._chosen()) is None:
                return
            tests = [_clause(pattern, machine) for pattern in patterns]
            points, clashes = self._points(tests)
            if not clashes:
                yield self._rules(tests, points)
                return
            near = (
                pair for clash in clashes for word in clash for pair in _deletions(machine, word)
            )
            self._pending = [*clashes, *near]

    def _learn(self, pairs: Iterable[Pair]) -> bool:
        """Take in these pairs, and return whether some pattern separates each."""
        for pair in pairs:
            if pair not in self._pairs:
                self._meter.spend()
                if not (patterns := self._apart(pair)):
                    return False
                bit = 1 << len(self._pairs)
                self._pairs.add(pair)
                for pattern in patterns:
                    self._separated[pattern] |= bit
        return True

    def _chosen(self) -> list[Pattern] | None:
        """Return patterns that separate all pairs, chosen greedily, and none that is needless."""
        separated, everything = self._separated, (1 << len(self._pairs)) - 1
        dearest_first = sorted(separated, key=lambda each: (each.price, each), reverse=True)
        cheapest = {separated[each]: each for each in dearest_first}  # by the pairs it separates
        options = [(pairs, each.price, each) for pairs, each in cheapest.items()]
        chosen, left = list[Pattern](), everything
        while left:
            self._meter.spend()
            if len(chosen) == 2 * self._most:  # at most half would turn out to be needless
                return None
            options = [each for each in options if each[0] & left]
            pairs, _, best = max(options, key=lambda each: (each[0] & left).bit_count() / each[1])
            chosen.append(best)
            left &= ~pairs
        for pattern in chosen[::-1]:
            if reduce(or_, (separated[p] for p in chosen if p != pattern), 0) == everything:
                chosen.remove(pattern)
        return sorted(chosen) if len(chosen) <= self._most else None

    def _points(self, tests: list[Clause]) -> tuple[list[int], list[Pair]]:
        """Return a position for each outcome of the tests, and words that share one but clash."""
        oracle = self._examiner
        order = np.argsort(oracle.at.place, kind="stable")
        outcomes = np.zeros(len(order), np.int64)
        for test in tests:
            outcomes = 2 * outcomes + oracle.at.values(test)[order]
        _, first, kinds = np.unique(outcomes, return_index=True, return_inverse=True)
        twins = order[first[kinds]]
        differing = np.flatnonzero((oracle.answers[order] != oracle.answers[twins]).any(axis=1))
        early = differing[: 1 + len(differing) // 2]  # long words have too many subsequences
        spread = early[:: 1 + len(early) // _CLASHES]
        clashes = [(oracle.prefix(order[k]), oracle.prefix(twins[k])) for k in spread]
        return order[first].tolist(), clashes

    def _rules(self, tests: list[Clause], points: list[int]) -> Rules:
        """Return rules that join the tests, and are right at these positions."""

        def where(values: np.ndarray) -> int:
            return mask(np.flatnonzero(values[points]).tolist())

        oracle, rules = self._examiner, []
        holding = zip(tests, map(oracle.at.values, tests), strict=True)
        facts = [Fact.of(test, where(values), where(~values)) for test, values in holding]
        facts += [~fact for fact in facts]
        for answers, asked in zip(oracle.answers.T, oracle.asked.T, strict=True):
            fact = cover(facts, where(answers & asked), where(~answers & asked), self._meter)
            assert fact is not None, "no two points clash"
            rules.append(fact.clause)
        return tuple(rules)


def _clause(pattern: Pattern, machine: Machine) -> Clause:
    if pattern.is_factor:
        where = Position(*pattern.residue) if pattern.residue else ALWAYS
        return has_factor(pattern.letters, machine.letters, pattern.times, where)
    return has_subsequence(pattern.letters, machine.letters)
