"""Words drawn from a program's own states, so that its comparisons change value, early and late.

A state is what all comparisons say at the end of a prefix. The search keeps a few prefixes for each
state that it has reached, and extends them.
"""

import random

import numpy as np

from tallyformer.temporal.evaluator import Evaluator
from tallyformer.temporal.nodes import Compare

_ROUNDS, _KEPT, _EXTENSIONS = 7, 24, 6


def comparisons(program):
    return [node for node in program.nodes if isinstance(node.op, Compare)]


def survey(program, words):
    """[comparison, word] each: its last value, and the last position where it changed, or 0."""
    batch = program.alphabet.encode_batch(words)
    positions = np.concatenate([np.arange(len(word)) for word in words])
    values = Evaluator(program).read(batch.ids, positions + 1)
    held = np.array([values[node] for node in comparisons(program)]).reshape(-1, len(positions))
    changed_at = (held != np.roll(held, 1, axis=1)) * positions
    starts = np.flatnonzero(positions == 0)
    return held[:, batch.ends - 1], np.maximum.reduceat(changed_at, starts, axis=1)


def threshold_words(program, seed, length=36, most=5):
    """A few words, on which at least 90% of the comparisons that the search saw change do."""
    rng, symbols = random.Random(seed), program.alphabet.symbols
    frontier, tried, changes = [[]], [], []
    for turn in range(1, _ROUNDS + 1):
        goal = max(1, length * turn // _ROUNDS)
        tries = _KEPT * _EXTENSIONS // len(frontier)
        words = [w + _stretch(rng, symbols, goal - len(w)) for w in frontier for _ in range(tries)]
        states, changed_at = survey(program, words)
        tried += words
        changes.append(changed_at)
        by_state = {}
        for k in rng.sample(range(len(words)), len(words)):
            by_state.setdefault(states[:, k].tobytes(), []).append(words[k])
        ranked = [(rank, word) for each in by_state.values() for rank, word in enumerate(each)]
        frontier = [word for _, word in sorted(ranked, key=lambda pair: pair[0])[:_KEPT]]

    changed_at = np.hstack(changes)
    gains = np.vstack(
        [4 * (changed_at > 0), changed_at > length // 2]
    )  # any change, and a late one
    chosen = []
    while len(chosen) < most and gains.any():
        best = gains.sum(axis=0).argmax()
        chosen.append(tried[best])
        gains = gains[gains[:, best] == 0]
    chosen = chosen or frontier[:1]
    assert survey(program, chosen)[1].any(axis=1).sum() >= 0.9 * changed_at.any(axis=1).sum()
    return chosen


def _stretch(rng, symbols, size):
    """A run, an alternation, or anything."""
    return rng.choices(rng.sample(symbols, min(len(symbols), rng.choice([1, 1, 2, 99]))), k=size)
