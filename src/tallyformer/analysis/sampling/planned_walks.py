"""Members of a language model, found by taking allowed symbols at random. No state is listed.

A blind walk ends a prompt too soon or too late, and seldom closes its brackets. So each walk has a
*plan* of when to do those things, which says nothing of the other symbols. A walk that aims at a
length stretches the plan of one that ended near it, and draws all its symbols afresh.
"""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np
from numpy.typing import NDArray

from tallyformer.analysis.sampling.symbol_effects import find_roles, pick
from tallyformer.core.limits import MAX_WALK_BANDS, MAX_WALK_ROUNDS, MAX_WALK_SYMBOLS
from tallyformer.core.words import Ids, Lengths
from tallyformer.temporal.side_by_side import Predictor

Plans = NDArray[np.float64]
"""A row a walk: the position from which it prefers closing symbols, how strongly it keeps its
options open, and for each separator how many steps it waits once that is allowed."""

_TURN, _CAUTION, _PATIENCE = 0, 1, slice(2, None)
_FEWEST_WALKS = 256  # in a round, since a step of few walks costs nearly as much
_MOST_TRIES = 8  # in a round, for each word wanted; more would let one rare length take it all
_PLAIN_ROUNDS = 6  # before plans may favour some symbols, which makes words less varied
_EXPLORING = 0.3  # of the walks then try such plans, while the rest go on with those that work
_COMMON = 8  # members of one length, which is too many to have come by luck
_NEIGHBOURS = 16  # plans on each side of a length, of which one is stretched
_REMEMBERED = 20_000  # plans; the older ones go, so that sorting them stays quick
_PREFERRED = 1e12  # a factor on odds that outweighs any taste, yet leaves a way out


class Walker:
    """This draws members by walking through what a language model allows.

    Lengths are told apart in *bands*, which hold one length each unless the range is wide.
    """

    def __init__(
        self, model: Predictor, shortest: int, longest: int, rng: np.random.Generator
    ) -> None:
        self.model, self._shortest, self._longest, self._rng = model, shortest, longest, rng
        self._band_width = 1 + (longest - shortest) // MAX_WALK_BANDS
        self._roles = find_roles(model, longest, rng)
        self._plans: Plans = np.zeros((0, 2 + len(self._roles.separators)))
        self._outcomes: Lengths = np.zeros(0, np.int64)  # the length that each plan gave
        self._unused: dict[int, list[Ids]] = defaultdict(list)  # by band
        self._latest: dict[int, Ids] = {}
        self._furthest = 0  # position that a walk has reached
        self.repeated = 0
        """How many words were given again, because walks found too few of their length."""
        self.lengths = self._survey(_PLAIN_ROUNDS, exploring=0)
        """The first length of each band in which a member was found."""
        if not self.is_sure:
            self.lengths = self._survey(MAX_WALK_ROUNDS, exploring=0.5)

    def band(self, lengths: Lengths) -> Lengths:
        """Return the first length of the band that each is in."""
        return lengths - (lengths - self._shortest) % self._band_width

    @property
    def is_sure(self) -> bool:
        """Return whether walks seem to miss no length.

        Those found must go on evenly as far as any walk got. If that is short of the longest
        length, or there is just one, then many walks must have ended there, and not one by luck.
        """
        gaps = set(np.diff(self.lengths).tolist())
        if not len(self.lengths) or len(gaps) > 1:
            return False
        last = int(self.lengths[-1])
        fills_the_range = bool(gaps) and self._furthest == self._longest
        is_common = len(self._unused[last]) >= _COMMON
        return last + min(gaps, default=1) > self._furthest and (fills_the_range or is_common)

    def draw(self, bands: Lengths) -> list[Ids]:
        """Draw a member from each of these bands, which are among `lengths`."""
        wanted = Counter(bands.tolist())
        for number in range(_PLAIN_ROUNDS + MAX_WALK_ROUNDS):
            short = wanted - Counter({band: len(self._unused[band]) for band in wanted})
            if not short:
                break
            tries = min(2**number, _MOST_TRIES)
            exploring = _EXPLORING if number >= _PLAIN_ROUNDS else 0
            self._round(np.array([*short.elements()]), tries, exploring)
        self.repeated += sum(max(0, n - len(self._unused[band])) for band, n in wanted.items())
        words = [
            self._unused[band].pop() if self._unused[band] else self._latest[band]
            for band in bands.tolist()
        ]
        for unused in self._unused.values():
            del unused[_FEWEST_WALKS:]
        return words

    def _survey(self, rounds: int, exploring: float) -> Lengths:
        """Aim at the bands with no member yet, until two rounds in a row add none."""
        bands = np.arange(self._shortest, self._longest + 1, self._band_width)
        fruitless = 0
        for _ in range(rounds):
            empty = np.setdiff1d(bands, [*self._latest])
            if not len(empty) or (fruitless >= 2 and self._latest):
                break
            self._round(empty, 1, exploring)
            fruitless = fruitless + 1 if len(bands) - len(self._latest) == len(empty) else 0
        return np.array(sorted(self._latest), np.int64)

    def _round(self, bands: Lengths, tries: int, exploring: float) -> None:
        """Walk towards these bands, and keep every member, whichever band it falls in.

        The share ``exploring`` of the walks try new plans that are not plain.
        """
        rng, longest = self._rng, self._longest
        count = min(max(_FEWEST_WALKS, tries * len(bands)), MAX_WALK_SYMBOLS // max(1, longest))
        aims = np.resize(rng.permutation(bands), count) + rng.integers(self._band_width, size=count)
        aims = np.minimum(aims, longest)
        plans = self._stretched(aims) if len(self._plans) else self._new_plans(aims, plain=True)
        explorers = rng.random(count) < exploring
        plans[explorers] = self._new_plans(aims[explorers], plain=False)
        words: list[Ids | None] = []
        for start in range(0, count, self.model.capacity):
            part = slice(start, start + self.model.capacity)
            words += self._walk(plans[part], aims[part])
        members = [word for word in words if word is not None]
        outcomes = np.array([len(word) for word in members], np.int64)
        for word, band in zip(members, self.band(outcomes).tolist(), strict=True):
            if band >= self._shortest:
                self._unused[band].append(word)
                self._latest[band] = word
        ended = [word is not None for word in words]
        self._plans = np.concatenate([self._plans, plans[ended]])[-_REMEMBERED:]
        self._outcomes = np.concatenate([self._outcomes, outcomes])[-_REMEMBERED:]

    def _new_plans(self, aims: Lengths, *, plain: bool) -> Plans:
        """Draw a plan for each aim. Plain plans time the separators, and favour no other symbol."""
        rng, count = self._rng, len(aims)
        plans = aims[:, None] * rng.random((count, self._plans.shape[1]))
        plans[:, _PATIENCE] *= rng.choice([1, 0.5, 0.1], (count, 1))
        plans[plain | (rng.random(count) < 0.5), _TURN] = np.inf
        plans[plain | (rng.random(count) < 0.5), _CAUTION] = 0
        return plans

    def _stretched(self, aims: Lengths) -> Plans:
        """Return, for each aim, a plan that gave about that length, scaled to give just that."""
        order = np.argsort(self._outcomes, kind="stable")
        low = np.searchsorted(self._outcomes[order], aims, side="left") - _NEIGHBOURS
        high = np.searchsorted(self._outcomes[order], aims, side="right") + _NEIGHBOURS
        chosen = order[self._rng.integers(np.maximum(low, 0), np.minimum(high, len(order)))]
        stretch = (aims + 1) / (self._outcomes[chosen] + 1)
        plans: Plans = self._plans[chosen] * stretch[:, None]
        patience, rng = plans[:, _PATIENCE], self._rng
        if patience.shape[1] > 1:  # or all words of a length come to be divided in one way
            anew = rng.random(len(plans)) < 0.5
            shares = rng.dirichlet(np.ones(patience.shape[1]), anew.sum())
            patience[anew] = shares * patience[anew].sum(axis=1, keepdims=True)
        patience += rng.uniform(-0.25, 0.25, patience.shape)
        return plans

    def _walk(self, plans: Plans, aims: Lengths) -> list[Ids | None]:
        """Walk once for each plan, and return the members reached.

        Each walk stops when it may end and is long enough, or else gives its longest member.
        """
        count, (separators, closers, _) = len(aims), self._roles
        words, ends = np.zeros((count, self._longest), np.int32), np.full(count, -1)
        tastes = self._tastes(plans[:, _CAUTION])
        due = np.full((len(separators), count), np.inf)  # the position at which to take each
        used = np.zeros(due.shape, bool)
        reading = self.model.start(count)
        for position in range(self._longest + 1):
            self._furthest = max(self._furthest, position)
            ends[reading.walks[reading.may_end]] = position
            finished = reading.may_end & (aims[reading.walks] <= position)
            reading.keep((reading.choices > 0) & ~finished)
            walks, allowed = reading.walks, reading.allowed
            if position == self._longest or not len(walks):
                break
            odds = tastes[walks].T * allowed
            odds[closers] *= np.where(plans[walks, _TURN] <= position, _PREFERRED, 1)
            if_new = np.where(allowed[separators], position + plans[walks, _PATIENCE].T, np.inf)
            due[:, walks] = np.minimum(due[:, walks], if_new)
            urge = np.where(due[:, walks] <= position + 0.5, _PREFERRED**2, _PREFERRED**-2)
            odds[separators] *= np.where(used[:, walks], 1, urge)
            words[walks, position] = symbols = pick(odds, self._rng)
            used[:, walks] |= separators[:, None] == symbols
            reading.advance(symbols)
        return [None if n < 0 else word[:n].copy() for word, n in zip(words, ends, strict=True)]

    def _tastes(self, caution: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the odds by walk and symbol. Half the walks favour some symbols at random."""
        rng, room = self._rng, self._roles.room
        leaning = rng.random((len(caution), 1)) < 0.5
        scores = np.where(leaning, rng.normal(size=(len(caution), len(room))), 0)
        scores += caution[:, None] * (room - room.max())
        odds: NDArray[np.float64] = np.exp(np.maximum(scores, -500))  # so that none rounds to 0
        return odds
