"""The search for a proof by cones, or for the shortest failure. `Cover` keeps it honest."""

from __future__ import annotations

import heapq
import math
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from tallyformer.core.limits import MAX_OPEN_REGIONS
from tallyformer.core.words import Lengths, Truths
from tallyformer.trained.verify.cones import Counting
from tallyformer.trained.verify.cuts import best_cuts
from tallyformer.trained.verify.findings import TIE, Call, Failure, Findings, Proof, Steps
from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.prefixes import Prefixes
from tallyformer.trained.verify.regions import ONE, Boxes, Cover, Region

_WAY = "words taken together by their right answer, their last symbol and their counts"
_FEW = 48  # words in a region, which cost less to run than to cut it again
_LONGEST_SCAN = 1 << 15  # values of m, through which a thin region's few words are sought
_VALUES = 1 << 20  # in the zonotopes of the regions that are tried at once
_ROUNDS, _TRIES = 6, 32  # of narrowing down where a ray of words starts to fail
_FLOAT32_WORK = 2.0  # seconds' worth, and half as much again as the proof itself took
_TRIED_IN_FLOAT32 = 8  # corners in each batch, since each costs as much as a region
_NEAR_ENOUGH = 0.97  # of a length at which float32's bound fails: proving more is not worth it
_NOISE = 8  # times float32's error by counts, which a pass that adds every place may have


def by_cones(found: Findings, network: Network, prefixes: Prefixes, seed: int) -> Steps:
    """Prove the model in real arithmetic, or find where it first fails, and then in float32."""
    counting = Counting(network, prefixes)
    if not counting.cones:
        return
    yield 0.01
    lengths = range(prefixes.shortest(found.scope.lengths), found.goal + 1)
    if not lengths:
        return
    search = _Search(found, counting, lengths, in_float32=False)
    found.awaits_float32 = True
    yield from search.survey(np.random.default_rng(seed))
    yield from search.steps()
    if (goal := min(found.right_to, found.goal)) >= lengths.start:
        rounded = _Search(found, counting, range(lengths.start, goal + 1), in_float32=True)
        yield from rounded.steps(_FLOAT32_WORK + search.work / 2)
    found.awaits_float32 = False


class _Search:
    """This takes regions in the order of their shortest words, so it may be stopped at any time."""

    def __init__(
        self, found: Findings, counting: Counting, lengths: range, in_float32: bool
    ) -> None:
        self.found, self.counting, self.in_float32 = found, counting, in_float32
        self.cover = Cover(counting.network, counting.table, lengths, in_float32)
        self.proof: Proof = found.new_proof("cones", _WAY, lengths.stop if in_float32 else -1)
        self.work = 0.0
        self._heap = [(shortest, region) for region, shortest in self.cover.open.items()]
        heapq.heapify(self._heap)

    def survey(self, rng: np.random.Generator) -> Steps:
        """Run words at the cones' edges, for the margins by length and for an early failure."""
        marks = self.found.marks[self.found.marks >= self.cover.lengths.start]
        for lengths in np.array_split(marks, 1 + len(marks) * len(self.counting.cones) // 2000):
            self._seek(*self.counting.extremes(lengths, rng))
            yield 0.02

    def steps(self, most_work: float = math.inf) -> Steps:
        """Settle regions until none is left, or so much work is done."""
        network, cover = self.counting.network, self.cover
        size = int(np.clip(_VALUES // (network.size + 2000), 4, 128))
        while True:
            cover.stop_at(self.found.goal)
            self.found.shown(self.proof, cover.right_to)
            batch: list[Region] = []
            while self._heap and self._heap[0][0] < cover.lengths.stop and len(batch) < size:
                batch.append(heapq.heappop(self._heap)[1])
            if not (batch and cover.lengths) or self.work > most_work:
                return
            if len(cover.open) > MAX_OPEN_REGIONS:
                self.found.note(f"cones stopped at their limit of {MAX_OPEN_REGIONS:,} regions")
                return
            for region in self._settle(batch):
                heapq.heappush(self._heap, (cover.open[region], region))
            work = 0.004 + len(batch) * network.size * (6e-8 if self.in_float32 else 2e-8)
            self.work += work
            yield work

    def _settle(self, regions: list[Region]) -> list[Region]:
        """Run, enclose or cut each region, and return those that are left to do."""
        cover, few = self.cover, 1 if self.in_float32 else _FEW
        is_done = _seems_small(cover.boxes(regions), few)
        if is_done.any():
            is_done[is_done] = self._run(list(compress(regions, is_done)), 4 * few)
        regions = list(compress(regions, ~is_done))
        if not (regions and cover.lengths):
            return []
        boxes = cover.boxes(regions)
        axes, values, corners, is_hopeful = best_cuts(self.counting, boxes, self.in_float32)
        if self.in_float32:
            self._seek_in_float32(boxes.cone, corners)
        else:
            self._seek(boxes.cone[~is_hopeful], corners[~is_hopeful])
        if not cover.lengths:
            return []
        if is_hopeful.any():
            bounds = cover.enclose(list(compress(regions, is_hopeful)))
            spans = boxes.shortest[is_hopeful], boxes.longest[is_hopeful]
            self.proof.bound(spans[0][bounds > 0], spans[1][bounds > 0], bounds[bounds > 0])
        cuts = zip(regions, axes.tolist(), values.tolist(), strict=True)
        left = [(region, axis, value) for region, axis, value in cuts if region in cover.open]
        single = [region for region, axis, _ in left if axis < 0]  # these are run next time
        return cover.cut([cut for cut in left if cut[1] >= 0]) + single

    def _run(self, regions: list[Region], limit: int) -> Truths:
        """Run the words of those regions that have few, and return which those are."""
        cones, multiples, bounds, was_run = self.cover.run(regions, limit)
        lengths, is_right = self.counting.lengths(cones, multiples), bounds > 0
        self.proof.bound(lengths[is_right], lengths[is_right], bounds[is_right])
        if not is_right.all():
            worst = np.flatnonzero(~is_right)[lengths[~is_right].argmin()]
            self._seek(cones[~is_right], multiples[~is_right], 0)
            self._stuck(int(cones[worst]), multiples[worst], float(bounds[worst]))
        return was_run

    def _stuck(self, cone: int, multiples: Lengths, bound: float) -> None:
        """Give up the words from this one's length on, since its margin's sign is not known."""
        word = self.counting.word(cone, multiples)
        if len(word) < self.cover.lengths.stop and not self.in_float32:
            [margin] = self.counting.margins(np.array([cone]), multiples[None])
            self.found.stuck_at(len(word), bound, Call(float(margin), word))
        self.cover.stop_at(len(word) - 1)

    def _seek_in_float32(self, cones: Lengths, corners: Lengths) -> None:
        """Give up the lengths at which float32's bound fails even on a single word."""
        cones, corners = cones[:_TRIED_IN_FLOAT32], corners[:_TRIED_IN_FLOAT32]
        bounds, _ = self.cover.margins_at(cones, corners)
        is_asked = self.counting.lengths(cones, corners) >= self.cover.lengths.start
        is_open = is_asked & (bounds <= 0)
        if is_open.any():
            cone, point = self._first_on_ray(cones[is_open], corners[is_open])
            length = len(self.counting.word(cone, point))
            self.cover.stop_at(min(length - 1, math.ceil(_NEAR_ENOUGH * length)))

    def _seek(self, cones: Lengths, multiples: Lengths, level: float = -TIE) -> None:
        """Note the margins at some points, and any failure among them or on the way to them."""
        counting, found, cover = self.counting, self.found, self.cover
        lengths = counting.lengths(cones, multiples)
        fit = (cover.lengths.start <= lengths) & (lengths < cover.lengths.stop)
        cones, multiples, lengths = cones[fit], multiples[fit], lengths[fit]
        if self.in_float32 or not len(cones):
            return
        margins = counting.margins(cones, multiples)
        found.called(lengths, margins, lambda k: counting.word(cones[k], multiples[k]))
        if (is_wrong := margins < level).any():
            self._fails(*self._first_on_ray(cones[is_wrong], multiples[is_wrong], level))

    def _first_on_ray(
        self, cones: Lengths, points: Lengths, level: float = 0
    ) -> tuple[int, Lengths]:
        """Return the shortest of these failing points, or a shorter one in the same direction."""
        counting, best = self.counting, self.counting.lengths(cones, points).argmin()
        cone, point, low = int(cones[best]), points[best], 0.0
        for _ in range(2 if self.in_float32 else _ROUNDS):
            scales = np.linspace(low, 1, 8 if self.in_float32 else _TRIES)
            tries = np.round(scales[:, None] * point).astype(np.int64)
            own = np.full(len(scales), cone)
            if self.in_float32:
                is_wrong = self.cover.margins_at(own, tries)[0] <= 0
            else:
                is_wrong = counting.margins(own, tries) < level
            is_wrong &= counting.lengths(own, tries) >= self.cover.lengths.start
            first = int(np.append(is_wrong[:-1], True).argmax())
            if first == 0:
                return cone, tries[0]
            point, low = tries[first], scales[first - 1] / scales[first]
        return cone, point

    def _fails(self, cone: int, multiples: Lengths) -> None:
        """Note a failure at this point, if its enclosure shows one and a word has its counts."""
        counting, found, cones = self.counting, self.found, np.array([cone])
        _, [upper] = self.cover.margins_at(cones, multiples[None])
        if upper < 0 and (word := counting.plainest_word(cone, multiples)) is not None:
            [margins] = counting.answers(cones, multiples[None])
            failure = found.failure_of(word, counting.table.wanted[cone], margins)
            later = partial(_wrong_in_float32, found, counting, cone, multiples)
            found.failed(replace(failure, in_float32=later))
            self.cover.stop_at(found.goal)


def _seems_small(boxes: Boxes, few: int) -> Truths:
    """Return which regions likely hold so few words, and can be scanned for them quickly."""
    widths = (boxes.high - boxes.low) / ONE * boxes.last[:, None]
    widths = np.where(boxes.is_m | (boxes.low == 0), np.maximum(widths, 1), widths)
    spans = boxes.last - boxes.first + 1
    guess = spans * np.minimum(widths, boxes.most - boxes.fewest + 1).prod(axis=1)
    return np.asarray(((guess <= few) & (spans <= _LONGEST_SCAN)) | boxes.is_empty)


def _wrong_in_float32(
    found: Findings, counting: Counting, cone: int, multiples: Lengths
) -> Failure | None:
    """Return the nearest failure from this point on that a float32 pass has too, if there is one.

    Where `transformers` can read the word, its margin must be clear of float32's noise, so that the
    word fails there too, whatever the order of the sums.
    """
    steps = np.unique(np.geomspace(1, 1 + found.scope.lengths[-1], 200).astype(np.int64))
    is_real = counting.table.periods[cone].any(axis=1)
    directions = [multiples / max(1, multiples.max()), *np.eye(len(multiples))[is_real]]
    moves = np.round(np.concatenate([steps[:, None] * each for each in directions]))
    points = multiples + np.concatenate([0 * multiples[None], moves]).astype(np.int64)
    cones = np.full(len(points), cone)
    lengths = counting.lengths(cones, points)
    double, single = counting.margins(cones, points), counting.margins(cones, points, single=True)
    noise = np.where(lengths <= found.longest_run, _NOISE * np.median(abs(single - double)), 0)
    is_wrong = (single < 0) & (double < -noise) & (lengths <= found.scope.lengths[-1])
    order = np.flatnonzero(is_wrong)[np.argsort(lengths[is_wrong], kind="stable")]
    for number in (order[k] for k in (0, 3, 15, 60) if k < len(order)):
        word = counting.plainest_word(cone, points[number])
        if word is not None and found.confirms(word):
            [margins] = counting.answers(cones[:1], points[[number]])
            return found.failure_of(word, counting.table.wanted[cone], margins)
    return None
