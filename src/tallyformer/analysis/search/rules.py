"""Joining tests into a short rule that gives the labels, by sequential covering.

A *term* is a conjunction of tests, and *covers* the words on which it holds. A rule is one term, or
a disjunction of terms that is built one at a time, each for the words that are not yet covered.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallyformer.analysis.search.clauses import Clause, all_of, negation, some_of
from tallyformer.analysis.search.labelled import Bits, highest, hits, how_many
from tallyformer.core.budget import Meter

Term = tuple[int, ...]  # tests, by number

_BEAM = 4  # terms of each of two kinds; the time grows in proportion
# A rule with more tests than these is not one that a person would read.
_LONGEST_TERM = 6
_MOST_TERMS = 6
_MOST_INVARIANTS = 10
_NATS_A_UNIT = 3  # of size: there are about e³ times as many tests that are one unit larger
_CAUTION = 8  # wrong words that a broad term may keep for one right word: later tests only drop


class Tests(NamedTuple):
    """Tests of whole words, which include the negation of each."""

    clauses: list[Clause]
    holds: Bits  # [block of 64 words, test]
    costs: NDArray[np.float64]


class RuleSearch:
    """A search for rules of the highest value.

    A term gains ``gain`` for each word that it should cover and does. It loses ``loss`` for each
    that it should not cover but does, and it loses its own size.
    """

    def __init__(self, tests: Tests, gain: float, loss: float, meter: Meter) -> None:
        self.tests, self.gain, self.loss, self.meter = tests, gain, loss, meter

    def rules(self, yes: Bits, no: Bits) -> Iterator[Clause]:
        """Give three rules that accept the words ``yes`` and reject ``no``, as far as they can.

        One is a single term, one covers ``yes``, and one is the negation of a cover of ``no``.
        """
        yield all_of(self.tests.clauses[k] for k in self._invariants(yes, no))
        yield self._cover(yes, no)
        yield negation(self._cover(no, yes))

    def _invariants(self, yes: Bits, no: Bits) -> Term:
        """Return tests that hold on all of ``yes``, each the best against the rest of ``no``."""
        always = hits(self.tests.holds, yes) == how_many(yes)
        term: Term = ()
        for _ in range(_MOST_INVARIANTS):
            left = self._holds(term) & no
            excluded = how_many(left) - hits(self.tests.holds, left)
            gains = np.where(always, excluded / self.tests.costs, 0)
            if not gains.any():
                break
            term = (*term, int(gains.argmax()))
        return self._improved(term, yes, no)

    def _cover(self, yes: Bits, no: Bits) -> Clause:
        """Return a disjunction that takes the best term for what is left, while one has value."""
        terms: list[Term] = []
        covered = np.zeros_like(yes)
        while len(terms) < _MOST_TERMS and (yes & ~covered).any():
            term = self._best_term(yes & ~covered, no & ~covered)
            if self._value(term, yes & ~covered, no & ~covered) <= 0:
                break
            terms.append(term)
            covered |= self._holds(term) & (yes | no)
        return some_of(all_of(self.tests.clauses[k] for k in term) for term in terms)

    def _holds(self, term: Term) -> Bits:
        holds: Bits = np.bitwise_and.reduce(self.tests.holds[:, list(term)], axis=1)
        return holds

    def _cost(self, term: Term) -> float:
        return float(self.tests.costs[list(term)].sum())

    def _value(self, term: Term, yes: Bits, no: Bits) -> float:
        holds = self._holds(term)
        right, wrong = how_many(holds & yes), how_many(holds & no)
        return self.gain * right - self.loss * wrong - self._cost(term)

    def _best_term(self, yes: Bits, no: Bits) -> Term:
        """Return the conjunction of the highest value that a beam search finds.

        Half the beam is chosen for the information that it gains, which finds a narrow case. The
        other half is chosen to keep most of ``yes``, which finds a broad one with many conditions.
        """
        prior = np.log(how_many(yes) / how_many(yes | no))
        beam: list[Term] = [()]
        best: Term = ()
        for _ in range(_LONGEST_TERM):
            ranked: list[list[tuple[float, Term]]] = [[], []]
            for term in beam:
                self.meter.spend()
                right, wrong, costs = self._extensions(term, yes, no)
                values = self.gain * right - self.loss * wrong - costs
                if values.max() > self._value(best, yes, no):
                    best = (*term, int(values.argmax()))
                precision = (right + 0.01) / (right + wrong + 0.02)  # never 0, and never 0/0
                information = right * (np.log(precision) - prior) - _NATS_A_UNIT * costs
                caution = _CAUTION * right - wrong - costs
                narrower = wrong < how_many(self._holds(term) & no)
                at_best = self.gain * right - costs - 1  # if one more test dropped all wrong words
                hopeful = at_best > self._value(best, yes, no)
                options = np.flatnonzero(narrower & hopeful)
                for ranking, scores in zip(ranked, (information, caution), strict=True):
                    top = options[highest(scores[options], _BEAM)]
                    ranking += [(scores[k], tuple(sorted((*term, int(k))))) for k in top]
            tops = (sorted(set(ranking), reverse=True)[:_BEAM] for ranking in ranked)
            beam = list(dict.fromkeys(term for top in tops for _, term in top))
        return self._improved(best, yes, no)

    def _extensions(
        self, term: Term, yes: Bits, no: Bits
    ) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
        """Return, with each test added, the words covered rightly and wrongly, and the cost."""
        holds = self._holds(term)
        costs = self.tests.costs + self._cost(term)
        return hits(self.tests.holds, holds & yes), hits(self.tests.holds, holds & no), costs

    def _improved(self, term: Term, yes: Bits, no: Bits) -> Term:
        """Return the term after dropping or replacing one test at a time, while that helps."""
        while True:
            options = [term]
            for test in term:
                rest = tuple(k for k in term if k != test)
                right, wrong, costs = self._extensions(rest, yes, no)
                values = self.gain * right - self.loss * wrong - costs
                options += [rest, (*rest, int(values.argmax()))]
            better = max(options, key=lambda option: self._value(option, yes, no))
            if self._value(better, yes, no) < self._value(term, yes, no) + 1e-6:
                return term
            term = better
