"""Regions of cones of counts, and the record of which are proved.

A *cone* is the counts ``base + Σ uᵢ·periodᵢ`` of some prefixes that have one last token and one
right answer. Call the greatest of the uᵢ m. A head sees only the proportions of the counts, so it
sees only 1/m and the ratios uᵢ/m, which all lie between 0 and 1 however long the word is. A
*region* says which uᵢ is the greatest, and bounds m and the other ratios.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tallyformer.core.words import Lengths, Truths
from tallyformer.trained.verify.arithmetic import OnZonotopes
from tallyformer.trained.verify.counts import Counts, attended
from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.zonotopes import Zonotope
from tallyformer.transformer.weights import Array, Attention, FeedForward

ONE = 2**32
"""Ratios are in units of 1/ONE. Times a length of up to 10⁹, that fits a 64-bit integer."""

Region = tuple[int, ...]
"""The cone, the axis of m, then each axis's low end, then each one's high end. It holds the u with
``low ≤ m < high`` on m's axis, and ``low·m ≤ uᵢ·ONE < high·m`` on the others."""


@dataclass(frozen=True)
class Cones:
    """Cones side by side. Counts are by kind of token, as in `Network.kinds`."""

    bases: Lengths  # [cone, kind], with the start token and any closing one
    periods: Lengths
    """[cone, axis, kind], filled up with zeros. The last axis is always zeros."""
    lasts: Lengths
    """The kind of the token at which the model is read."""
    wanted: Truths  # [cone, answer]
    markers: int
    """How many tokens of each word are no symbols."""

    def roots(self, longest: int) -> list[Region]:
        """Return regions that hold all of each cone. The base alone has m = 1 on the last axis."""
        roots = []
        for number, is_real in enumerate(self.periods.sum(axis=2) > 0):
            high = [ONE + 1 if real else 1 for real in is_real]
            for axis in np.flatnonzero(is_real).tolist():
                low = [int(each == axis) for each in range(len(high))]
                roots.append((number, axis, *low, *high[:axis], longest + 1, *high[axis + 1 :]))
            others = len(high) - 1
            roots.append((number, others, *[0] * others, 1, *[1] * others, 2))
        return roots

    def counts(self, cones: Lengths, multiples: Lengths) -> Lengths:
        """Return the counts at some points, each given by its cone and its u."""
        return np.asarray(self.bases[cones] + (multiples[..., None] * self.periods[cones]).sum(1))


class Boxes:
    """Some regions, narrowed to the whole numbers in them whose words have one of the lengths."""

    def __init__(self, cones: Cones, regions: Sequence[Region], lengths: range) -> None:
        table, axes = np.array(regions, np.int64), cones.periods.shape[1]
        self.cones, self.lengths, self.cone = cones, lengths, table[:, 0]
        self.is_m = np.arange(axes) == table[:, 1:2]  # [region, axis]
        low, high = table[:, 2 : 2 + axes], table[:, 2 + axes :]
        self.low, self.high = np.where(self.is_m, ONE, low), np.where(self.is_m, ONE + 1, high)
        self.sizes = cones.periods[self.cone].sum(axis=2)
        self.base = cones.bases[self.cone].sum(axis=1) - cones.markers

        # A word's length is the base's, plus m times a rate that lies between these two.
        slow, fast = ((ends * self.sizes).sum(axis=1) / ONE for ends in (self.low, self.high))
        self.first, self.last = low[self.is_m], high[self.is_m] - 1
        grows = slow > 0
        least = np.floor((lengths[0] - self.base[grows]) / fast[grows] * (1 - 1e-12))
        most = np.floor((lengths[-1] - self.base[grows]) / slow[grows] * (1 + 1e-12))
        self.first[grows] = np.maximum(self.first[grows], least)
        self.last[grows] = np.minimum(self.last[grows], most)

        self.fewest, _ = self._multiples(self.low, self.high, self.first[:, None])
        _, self.most = self._multiples(self.low, self.high, self.last[:, None])
        self.shortest = self.base + (self.fewest * self.sizes).sum(axis=1)
        room = (lengths[-1] - self.shortest)[:, None] // np.maximum(self.sizes, 1)
        self.most = np.minimum(self.most, self.fewest + room)
        self.longest = np.minimum(self.base + (self.most * self.sizes).sum(axis=1), lengths[-1])
        self.is_empty = (self.fewest > self.most).any(axis=1) | (self.longest < lengths[0])
        self.last = np.maximum(self.most[self.is_m], self.first)

    @staticmethod
    def _multiples(low: Lengths, high: Lengths, m: Lengths) -> tuple[Lengths, Lengths]:
        """Return the least and the greatest u with ``low·m ≤ u·ONE < high·m``."""
        return -(-low * m // ONE), (high * m - 1) // ONE

    def counts(self) -> Counts:
        """Return boxes around the counts over m: the first axis is 1/m, and the rest the ratios."""
        first, last = self.first[:, None], self.last[:, None]
        low = np.maximum(self.low / ONE, self.fewest / last)
        high = np.minimum(np.minimum(self.high, ONE) / ONE, self.most / first)
        bases, periods = self.cones.bases[self.cone, None], self.cones.periods[self.cone]
        steps = np.concatenate([bases, periods], axis=1)
        return Counts(
            steps.astype(float),
            np.concatenate([1 / last, low], axis=1),
            np.concatenate([1 / first, np.maximum(low, high)], axis=1),
            self.longest[:, None] + self.cones.markers,
        )

    def points(self, number: int, limit: int) -> Lengths | None:
        """Return every u of one region, as [point, axis], or None if there may be more."""
        m = np.arange(self.first[number], self.last[number] + 1)[:, None]
        fewest, most = self._multiples(self.low[number], self.high[number], m)
        choices = np.maximum(np.minimum(most, self.most[number]) - fewest + 1, 0)
        if choices.prod(axis=1, dtype=float).sum() > limit:
            return None
        totals = choices.prod(axis=1)
        rows = np.repeat(np.arange(len(m)), totals)
        rank, points = np.arange(len(rows)) - (np.cumsum(totals) - totals)[rows], fewest[rows]
        for axis in range(points.shape[1]):
            rank, digit = np.divmod(rank, choices[rows, axis])
            points[:, axis] += digit
        lengths = self.base[number] + points @ self.sizes[number]
        return np.asarray(points[(self.lengths[0] <= lengths) & (lengths <= self.lengths[-1])])


class _OneAttention(OnZonotopes):
    """This is the pass of a model in which only the first block's heads see other places."""

    def __init__(self, network: Network, lasts: Lengths, counts: Counts, in_float32: bool) -> None:
        assert network.sees_only_counts and network.mixing_blocks == 1
        tokens, places = network.kinds
        super().__init__(network, tokens[lasts], places[lasts], in_float32)
        self.counts = counts

    def sublayer(self, name: str, layer: Attention | FeedForward, x: Zonotope) -> Zonotope:
        if name != "block0" and isinstance(layer, Attention):  # any input gives the same output
            x = Zonotope.point(np.zeros(x.centre.shape))
        return super().sublayer(name, layer, x)

    def mix(
        self, name: str, layer: Attention, query: Zonotope, key: Zonotope, value: Zonotope
    ) -> Zonotope:
        if name != "block0":
            return self.constant_mean(value, self.counts.places[:, 0])
        return attended(layer, self.counts, query, *self.first_keys_and_values(), self.in_float32)


class Cover:
    """This keeps regions that together hold every cone, and drops one only when it is proved.

    A search tells it which regions to cut and which to try. Whatever it is told, the model is right
    on all the cones' words up to the length `right_to`.
    """

    def __init__(self, network: Network, cones: Cones, lengths: range, in_float32: bool) -> None:
        self.network, self.cones, self.lengths = network, cones, lengths
        self.in_float32 = in_float32
        self.open: dict[Region, int] = {}
        """For each region that is not yet proved, a length below which it has no wrong word."""
        self._add(cones.roots(lengths[-1]))

    @property
    def right_to(self) -> int:
        return min(self.lengths.stop, min(self.open.values(), default=self.lengths.stop)) - 1

    def stop_at(self, longest: int) -> None:
        """Give up all words past this length."""
        self.lengths = range(self.lengths.start, min(self.lengths.stop, longest + 1))

    def boxes(self, regions: Sequence[Region]) -> Boxes:
        return Boxes(self.cones, regions, self.lengths)

    def cut(self, cuts: Sequence[tuple[Region, int, int]]) -> list[Region]:
        """Cut each region across an axis, at a value. Return the halves that may hold a word."""
        halves, axes = [], self.cones.periods.shape[1]
        for region, axis, value in cuts:
            low, high = 2 + axis, 2 + axes + axis
            assert region[low] < value < region[high]
            halves.append((*region[:high], value, *region[high + 1 :]))
            halves.append((*region[:low], value, *region[low + 1 :]))
        added = self._add(halves) if halves else []
        for region, _, _ in cuts:
            del self.open[region]
        return added

    def enclose(self, regions: Sequence[Region]) -> Array:
        """Return a lower bound on each region's margins, and drop it if that is positive."""
        boxes = self.boxes(regions)
        bounds, full = np.full(len(regions), np.inf), ~boxes.is_empty
        if full.any():
            bounds[full], _ = self.margins(boxes.cone[full], boxes.counts()[full])
        for number in np.flatnonzero(bounds > 0).tolist():
            del self.open[regions[number]]
        return bounds

    def run(self, regions: Sequence[Region], limit: int) -> tuple[Lengths, Lengths, Array, Truths]:
        """Run each word of the regions that hold at most so many, and drop those that are proved.

        Return each word's cone, its u and a lower bound on its margin, and which regions were run.
        """
        boxes = self.boxes(regions)
        found = [boxes.points(number, limit) for number in range(len(regions))]
        was_run = np.array([points is not None for points in found])
        listed = [points for points in found if points is not None]
        owners = np.repeat(np.flatnonzero(was_run), list(map(len, listed)))
        multiples = np.concatenate([boxes.low[:0], *listed])
        cones = boxes.cone[owners]
        bounds, _ = self.margins_at(cones, multiples)
        lengths = self.cones.counts(cones, multiples).sum(axis=1) - self.cones.markers
        doubtful = np.full(len(regions), self.lengths.stop)
        np.minimum.at(doubtful, owners[bounds <= 0], lengths[bounds <= 0])
        for number in np.flatnonzero(was_run).tolist():
            self.open[regions[number]] = int(doubtful[number])
            if doubtful[number] == self.lengths.stop:
                del self.open[regions[number]]
        return cones, multiples, bounds, was_run

    def margins_at(self, cones: Lengths, multiples: Lengths) -> tuple[Array, Array]:
        """Return a lower and an upper bound on each point's margin. A rough pass goes first."""
        counts, one = self.cones.counts(cones, multiples), np.ones((len(cones), 1))
        points = Counts(counts[:, None].astype(float), one, one, counts.sum(axis=1, keepdims=True))
        lower, upper = np.full(len(cones), -np.inf), np.full(len(cones), np.inf)
        for promotes, size in ((False, 1024), (True, 64)):
            unclear = np.flatnonzero((lower <= 0) & (upper >= 0))
            for part in (unclear[start : start + size] for start in range(0, len(unclear), size)):
                lower[part], upper[part] = self.margins(cones[part], points[part], promotes)
        return lower, upper

    def margins(self, cones: Lengths, counts: Counts, promotes: bool = True) -> tuple[Array, Array]:
        run = _OneAttention(self.network, self.cones.lasts[cones], counts, self.in_float32)
        run.promotes = promotes
        with np.errstate(all="ignore"):  # a bound that is not a number proves nothing
            return run.margins(run.forward(self.network.model)[1], self.cones.wanted[cones])

    def _add(self, regions: list[Region]) -> list[Region]:
        boxes = self.boxes(regions)
        pairs = zip(regions, boxes.shortest.tolist(), boxes.is_empty, strict=True)
        added = {region: shortest for region, shortest, is_empty in pairs if not is_empty}
        self.open |= added
        return list(added)
