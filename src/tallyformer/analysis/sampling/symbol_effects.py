"""What each symbol of a language model does to the choices after it, as seen on trial walks.

These are guesses, which only steer walks. A wrong one costs variety, and never gives a wrong word.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.words import Ids
from tallyformer.temporal.side_by_side import Predictor

_WALKS = 256  # at least; a large alphabet gets more, so that each symbol is met
_FEWEST_STEPS, _MOST_STEPS = 32, 400  # enough to get past a prompt, and quick for long words
_AHEAD = 4  # steps over which a symbol's effect is watched
_NARROWING = 0.5  # of the usual choices are left after a separator, as an answer has few
_SELDOM = 0.05  # of its uses may a separator be chosen again soon after
_MOST_SEPARATORS = 8  # more symbols with one effect are a class of letters, not separators


class Roles(NamedTuple):
    """What a language model's symbols seem to be for."""

    separators: NDArray[np.int64]
    """The few symbols that start a new part of the word, such as the one that ends a prompt."""
    closers: NDArray[np.int64]
    """The symbols that more often bring the end nearer than open new choices."""
    room: NDArray[np.float64]
    """By symbol, the mean logarithm of the number of choices after it."""


def pick(odds: NDArray[np.float64], rng: np.random.Generator) -> Ids:
    """Pick a row for each column, with probability in proportion to its entry."""
    totals = np.cumsum(odds, axis=0)
    tickets = (1 - rng.random(odds.shape[1])) * totals[-1]
    rows: Ids = (totals < tickets).sum(axis=0, dtype=np.int32)
    return rows


def find_roles(model: Predictor, longest: int, rng: np.random.Generator) -> Roles:
    """Find what each symbol does to a language model's choices, from random walks.

    Only the steps at which a walk had a choice say anything of the symbol that it took.
    """
    steps = min(max(longest, _FEWEST_STEPS), _MOST_STEPS)
    walks = max(_WALKS, model.width // 8)
    size = min(walks, model.capacity)
    trials = [_trial(model, size, steps, rng) for _ in range(walks // size)]
    taken, choices, may_end, again = map(np.hstack, zip(*trials, strict=True))
    chosen = choices[:steps] > 1

    def mean(values: NDArray[np.generic]) -> NDArray[np.float64]:
        """Return, by symbol, the mean over the steps that chose it, or NaN if none did."""
        totals = np.bincount(taken[:steps][chosen], values[:steps][chosen], model.width)
        uses = np.bincount(taken[:steps][chosen], minlength=model.width)
        return np.where(uses > 0, totals / np.maximum(uses, 1), np.nan)

    # Each use is set against the other walks at that step, since length alone may end choices.
    ahead = np.maximum(choices[1:-1], choices[2:])[:steps]
    usual = (ahead * chosen).sum(axis=1, keepdims=True) / np.maximum(1, chosen.sum(axis=1))[:, None]
    narrowing = mean(ahead) < _NARROWING * mean(np.broadcast_to(usual, ahead.shape))
    used_up = mean(again[:steps] | (usual <= 1)) < _SELDOM
    separators = np.zeros(model.width, bool)
    for group in (narrowing, used_up):
        if group.sum() <= _MOST_SEPARATORS:
            separators |= group
    closing = np.diff(may_end.astype(int), axis=0) - np.sign(np.diff(choices, axis=0))
    room = np.nan_to_num(mean(np.log1p(choices[1:])), nan=np.log1p(model.width))
    return Roles(np.flatnonzero(separators), np.flatnonzero(mean(closing) > 0), room)


class _Trial(NamedTuple):
    """What some walks met, all by step and walk. A walk that cannot go on has no more choices."""

    taken: Ids
    choices: NDArray[np.int64]
    may_end: NDArray[np.bool_]
    again: NDArray[np.bool_]
    """Whether the symbol taken was among several choices again, soon after."""


def _trial(model: Predictor, count: int, steps: int, rng: np.random.Generator) -> _Trial:
    """Return so many walks, each of which takes the allowed symbols with equal odds."""
    shape = steps + _AHEAD, count
    trial = _Trial(*(np.zeros(shape, kind) for kind in (np.int32, np.int64, bool, bool)))
    reading = model.start(count)
    for step in range(steps + _AHEAD):
        trial.may_end[step, reading.walks] = reading.may_end
        reading.keep(reading.choices > 0)
        walks, allowed = reading.walks, reading.allowed
        if not len(walks):
            break
        trial.choices[step, walks] = choices = reading.choices
        recent = slice(max(0, step - _AHEAD), step)
        back_again = allowed[trial.taken[recent, walks], np.arange(len(walks))]
        trial.again[recent, walks] |= back_again & (choices > 1)
        trial.taken[step, walks] = symbols = pick(allowed.astype(float), rng)
        reading.advance(symbols)
    return trial
