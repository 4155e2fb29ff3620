"""Two ways from a model's answers to a guess: an automaton by questions, a program by examples."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tallyformer.analysis.learn.lstar import Hypothesis, Letters, ObservationTable
from tallyformer.analysis.learn.state_merging import merged_rules
from tallyformer.analysis.sampling.symbol_classes import symbol_classes
from tallyformer.analysis.search.clauses import Clause, with_groups
from tallyformer.analysis.search.labelled import Labelled
from tallyformer.analysis.search.loop import length
from tallyformer.analysis.search.printer import next_lines, write_program
from tallyformer.analysis.search.rule_learner import RuleLearner
from tallyformer.core.budget import BudgetSpent, Meter, under_deadline
from tallyformer.core.limits import MAX_DECOMPILED_SIZE, MAX_LEARNED_STATES
from tallyformer.core.words import Alphabet, Ids
from tallyformer.languages.automaton import Automaton, enumerate_states
from tallyformer.trained.decompile.evidence import Answer, Evidence, answers

NOMINAL_WORDS = 330
"""A share of errors is priced as if of so many words: a state or a node must mend one in 200."""
_EXAMPLES = 120  # of each label at first, which is quick to search; a rule's errors are then added
_REPEATS = 3  # of a rare label's examples, so that they weigh more


def automaton(evidence: Evidence, meter: Meter) -> tuple[Automaton, float] | None:
    """Return the best hypothesis and its disagreement. Later ones learn the model's slips."""
    found = []
    with contextlib.suppress(BudgetSpent):
        for each in _hypotheses(evidence, meter):
            found.append(each)
    if not found:
        return None
    best, share = min(found, key=lambda pair: length(len(pair[0].moves), NOMINAL_WORDS * pair[1]))
    last, last_share = found[-1]
    if not last_share and len(last.moves) <= 2 * len(best.moves):  # slips would take more states
        best, share = last, last_share
    accepting = [bool(answer) and answer[-1] for answer in best.answers]
    name = "the automaton that the model behaves like"
    whole = Automaton(evidence.subject.alphabet, best.moves, accepting, name).minimal()
    return _restarted(whole, evidence.lengths[0]), share


def _restarted(automaton: Automaton, shortest: int) -> Automaton:
    """Return the smallest automaton with another start, but the same words from this length on.

    It then has no states just for the words that were too short to ask about.
    """
    moves, choices = automaton.moves, []
    for start in range(len(moves)):
        pairs = {(0, start)}
        for _ in range(min(shortest, len(moves) ** 2)):
            pairs = {pair for p, q in pairs for pair in zip(moves[p], moves[q], strict=True)}
        if all(p == q for p, q in pairs):
            states, table = enumerate_states(start, moves.__getitem__)
            accepting = [automaton.accepting[state] for state in states]
            choices.append(replace(automaton, moves=table, accepting=accepting))
    return min(choices, key=lambda each: len(each.moves))


def _hypotheses(evidence: Evidence, meter: Meter) -> Iterator[tuple[Hypothesis[Answer], float]]:
    """Give each hypothesis of L* with its disagreement. The evidence has the counterexamples."""
    subject = evidence.subject

    def ask(words: list[Letters]) -> list[Answer]:
        meter.spend()
        if max(map(len, words)) >= evidence.lengths.stop:
            raise BudgetSpent
        asked = [word for word in words if len(word) in evidence.lengths]
        given = answers(subject, [*map(_ids, asked)], subject.predicts)
        known = {word: each.get(len(word), ()) for word, each in zip(asked, given, strict=True)}
        return [known.get(word, (False,)) for word in words]  # `_restarted` mends the short ones

    table = ObservationTable(ask, evidence.width)
    words = [tuple(word.tolist()) for word in evidence.words]
    while hypothesis := table.hypothesis(MAX_LEARNED_STATES):
        guessed = [[hypothesis.answers[state] for state in hypothesis.path(w)] for w in words]
        faults = evidence.faults(guessed)
        yield hypothesis, evidence.disagreement(faults)
        wrong = {word[:at] for word, at in zip(words, faults, strict=True) if at is not None}
        shortest_first = sorted(wrong, key=lambda word: (len(word), word))
        if not any(table.refute(hypothesis, word) for word in shortest_first):
            return


def program(evidence: Evidence, noise: float, like: Automaton | None, meter: Meter) -> str:
    """Return a program, each rule of which is learned by itself from labelled prefixes.

    Symbols that the automaton ``like`` treats alike are taken as one, which shortens the search.
    """
    known, symbols = evidence.prefixes(), evidence.subject.alphabet.symbols
    classes = symbol_classes(symbols, [like]) if like else [[k] for k in range(len(symbols))]
    groups = [tuple(symbols[k] for k in each) for each in classes]
    class_of = np.zeros(len(symbols), np.int32)
    for number, each in enumerate(classes):
        class_of[each] = number
    alphabet = Alphabet(tuple(group[0] for group in groups))
    words = [class_of[ids] for ids in map(under_deadline(_ids), known)]
    columns = np.array([*known.values()]).T
    clauses: dict[bytes, Clause] = {}
    for done, labels in enumerate(columns):
        if labels.tobytes() not in clauses:
            share = meter.share(meter.seconds_left / min(2, len(columns) - done))
            data = Labelled(alphabet, words, labels)
            clauses[labels.tobytes()] = _rule(data, evidence, noise, share)
    rules = with_groups([clauses[labels.tobytes()] for labels in columns], groups)
    if not evidence.subject.predicts:
        return write_program(symbols, rules)
    return write_program(symbols, rules, next_lines(symbols))


def _rule(data: Labelled, evidence: Evidence, noise: float, meter: Meter) -> Clause:
    """Return a rule from a few examples, and without noise also from those that it got wrong."""
    sides = (np.flatnonzero(data.labels == label) for label in (True, False))
    repeated = (np.tile(evidence.rng.permutation(side), _REPEATS) for side in sides)
    first = [k for side in repeated for k in side[:_EXAMPLES].tolist()]
    if not noise:
        first += evidence.rng.permutation(_anagrams(data))[:_EXAMPLES].tolist()
    others = None if evidence.can_ask_freely else merged_rules
    learner = RuleLearner(
        data, meter, noise, largest=MAX_DECOMPILED_SIZE, first=first, others=others
    )
    return learner.rules()[0]


def _ids(word: Letters) -> Ids:
    return np.array(word, np.int32)


def _anagrams(data: Labelled) -> list[int]:
    """Return the words with the same symbols as one of the other label: only order tells why."""
    keys = [np.sort(word).tobytes() for word in data.words]
    labelled = list(zip(keys, data.labels.tolist(), strict=True))
    seen = set(labelled)
    return [k for k, (key, label) in enumerate(labelled) if (key, not label) in seen]
