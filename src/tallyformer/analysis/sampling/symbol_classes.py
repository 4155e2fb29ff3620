"""The classes of symbols that a language treats alike, and the language over one symbol of each.

Among many neutral symbols, a random word seldom has three brackets in a row. A word over the
classes often does. Classes only steer the drawing: a wrong one costs variety, and no label.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np

from tallyformer.analysis.counters.intervals import Box, BoxSteps
from tallyformer.analysis.counters.registers import Clock, Register
from tallyformer.analysis.counters.system import CounterSystem, nodes_for_here
from tallyformer.core.budget import check_deadline
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_LISTED_NODES
from tallyformer.core.words import Alphabet, Ids
from tallyformer.languages.automaton import Automaton
from tallyformer.languages.language import Language
from tallyformer.temporal.nodes import Here, IsSymbol, Node, Truth
from tallyformer.temporal.program import Program
from tallyformer.temporal.syntax import FALSE

_STATES = 200  # tried; a symbol that matters only if five conditions hold shows in one of 32
_GATES = 2_000_000  # evaluated in all, which takes about half a second


def symbol_classes(symbols: Sequence[str], languages: Sequence[Language]) -> list[list[int]]:
    """Return the numbers of the symbols, in classes that each of these languages treats alike."""
    effects = [_effects(language) for language in languages]
    classes = defaultdict(list)
    for number, symbol in enumerate(symbols):
        classes[tuple(each.get(symbol) for each in effects)].append(number)
    return list(classes.values())


def _effects(language: Language) -> dict[str, Hashable]:
    """Return what each symbol does to the language's states, or to random ones of a program."""
    symbols = language.alphabet.symbols
    if isinstance(language, Automaton):
        return dict(zip(symbols, zip(*language.moves, strict=True), strict=True))
    if nodes_for_here(language) > MAX_LISTED_NODES:
        return _by_name(language)
    system = CounterSystem(symbols)
    try:
        steps = BoxSteps(system, system.accepted_by(language))
    except TallyformerError:  # as for a program that looks ahead
        return _by_name(language)
    rng, states = Random(0), []
    for _ in range(min(_STATES, 1 + _GATES // (1 + len(symbols) * len(steps.gates)))):
        values = tuple(map(rng.choice, map(_values, steps.registers, steps.cuts)))
        states.append(Box(values, values))
    effects: dict[str, Hashable] = {}
    for number, symbol in enumerate(symbols):
        check_deadline()
        effects[symbol] = hash(repr([steps.after(number, state) for state in states]))
    return effects


def _values(register: Register, cuts: list[int]) -> Sequence[int]:
    """Return the values worth trying in a register. A counter's are those at its thresholds."""
    if isinstance(register, Automaton):
        return range(len(register.moves))
    return cuts or range(register.modulus if isinstance(register, Clock) else 2)


def _by_name(program: Program) -> dict[str, Hashable]:
    """Return an effect of its own for each symbol, but one for all that the program never tests."""
    named = {node.op.symbol for node in program.nodes if isinstance(node.op, IsSymbol)}
    tests_all = program.predicts or any(isinstance(node.op, Here) for node in program.nodes)
    return {a: a if tests_all or a in named else "" for a in program.alphabet.symbols}


def restricted(language: Language, symbols: Sequence[str]) -> Language:
    """Return the language of its words that have only these symbols."""
    own = language.alphabet
    kept = tuple(symbol for symbol in symbols if symbol in own.index or not own.closed)
    if isinstance(language, Automaton):
        moves = [[row[own.index[symbol]] for symbol in kept] for row in language.moves]
        return replace(language, alphabet=Alphabet(kept), moves=moves)
    copies: dict[Node, Any] = {}
    for node in language.nodes:
        is_gone = isinstance(node.op, IsSymbol) and node.op.symbol not in kept
        operands = tuple(copies[each] for each in node.operands)
        copies[node] = replace(node, op=Truth(False) if is_gone else node.op, operands=operands)
    rules = None
    if language.next is not None:
        rules = {a: copies[language.next[a]] if a in language.next else FALSE for a in kept}
    return Program(copies[language.formula], alphabet=kept, next=rules)


def spelled(word: Ids, classes: Sequence[Sequence[int]], rng: np.random.Generator) -> Ids:
    """Return a word over the classes as one of symbols.

    In half the words each class keeps to one symbol, and in the rest each place has its own.
    """
    sizes = np.array([len(each) for each in classes])
    choices = rng.integers(sizes)[word] if rng.random() < 0.5 else rng.integers(sizes[word])
    starts = np.cumsum(sizes) - sizes
    return np.array(np.concatenate(classes)[starts[word] + choices], np.int32)
