"""Where to cut a region of a cone. Any cut is sound, so this decides only how fast a proof is."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tallyformer.core.words import Lengths, Truths
from tallyformer.runtime.weighted import ByCounts
from tallyformer.trained.verify.cones import Counting
from tallyformer.trained.verify.regions import ONE, Boxes
from tallyformer.transformer.weights import Array

_LEAST_PART = 1 / 256  # of a side, that a cut takes off
_CORNERS = 128  # that are tried, which is all of them for up to six symbols
_FLOAT32_ERROR = 1e-5  # about what each place adds to the bound on a float32 pass's logits


class Cuts(NamedTuple):
    """These are the choices for some regions."""

    axes: Lengths
    """−1 for a region that holds a single word."""
    values: Lengths
    corners: Lengths
    """The u of a word near the corner at which the margin seems least."""
    is_hopeful: Truths
    """Whether the margin is positive wherever it was tried."""


def best_cuts(counting: Counting, boxes: Boxes, in_float32: bool) -> Cuts:
    """Return a cut for each region, from the model's values at the centres of its faces.

    An enclosure is loose where the stream moves far, so a region is cut across the axis that moves
    it most, where it has moved half the way. One that may hold a failure is cut across the axis
    that moves the margin most.
    """
    counts = boxes.counts()
    regions, axes = counts.low.shape
    signs = np.concatenate([np.zeros((1, axes)), -np.eye(axes), np.eye(axes)])
    middle, radius = (counts.high + counts.low) / 2, (counts.high - counts.low) / 2
    faces = (middle[:, None] + signs * radius[:, None]) @ counts.steps  # [region, face, kind]
    stream, margins = _values_at(counting, boxes.cone, faces)
    moves = np.linalg.norm(stream[:, 1:] - stream[:, :1], axis=2) + 1e-30
    moves = moves.reshape(regions, 2, axes)  # to the low face and to the high one
    moves += _moves_on_edges(counting, boxes, stream[:, :1])

    falls = (margins[:, :1] - margins[:, 1:]).reshape(regions, 2, axes, -1)
    worst = (margins[:, 0] - np.maximum(falls.max(axis=1), 0).sum(axis=1)).argmin(axis=1)
    falls = falls[np.arange(regions), :, :, worst]
    corners = np.where(falls[:, 0] > falls[:, 1], counts.low, counts.high)
    _, at_corners = _values_at(counting, boxes.cone, corners[:, None] @ counts.steps)
    least = np.minimum(at_corners.min(axis=(1, 2)), margins.min(axis=(1, 2)))
    is_hopeful = (least > 0) | boxes.is_empty

    weights = np.where(is_hopeful[:, None], moves.sum(axis=1), abs(falls).sum(axis=1) + 1e-30)
    shares = np.clip(moves[:, 1] / moves.sum(axis=1), _LEAST_PART, 1 - _LEAST_PART)
    cuts = counts.low + shares * 2 * radius

    # The counts have 1/m as their first axis. A region has m on the axis whose ratio is 1.
    weights = np.where(boxes.is_m, weights[:, :1], weights[:, 1:])
    values = np.where(boxes.is_m, np.ceil(1 / cuts[:, :1]), np.round(cuts[:, 1:] * ONE))
    low = np.where(boxes.is_m, boxes.first[:, None], boxes.low)
    high = np.where(boxes.is_m, boxes.last[:, None] + 1, boxes.high)
    if in_float32:  # its error is that of a region's longest word, so long words go apart
        is_long = (boxes.last > 1.5 * boxes.first + 1) & (boxes.longest * _FLOAT32_ERROR > least)
        values = np.where(boxes.is_m & is_long[:, None], np.sqrt(1.0 * low * high), values)
        weights = np.where(boxes.is_m & is_long[:, None], np.inf, weights)

    can_cut = (high - low > 1) & (boxes.most > boxes.fewest)
    chosen = np.where(can_cut, weights, -1).argmax(axis=1)
    at = np.clip(values.astype(np.int64), low + 1, high - 1)[np.arange(regions), chosen]
    return Cuts(np.where(can_cut.any(axis=1), chosen, -1), at, _near(boxes, corners), is_hopeful)


def _moves_on_edges(counting: Counting, boxes: Boxes, centre: Array) -> Array:
    """Return how far the stream moves along the edges at the corner where it is furthest out.

    A head that weighs some tokens heavily moves only where all those are scarce, far from a face's
    centre. The moves are from each edge's middle to its ends, as [region, end, axis].
    """
    counts = boxes.counts()
    regions, axes = counts.low.shape
    low, span = counts.low[:, None], (counts.high - counts.low)[:, None]
    is_wide = span.any(axis=(0, 1))
    corners = np.zeros((min(2 ** int(is_wide.sum()), _CORNERS), axes))
    corners[:, is_wide] = np.arange(len(corners))[:, None] >> np.arange(is_wide.sum()) & 1
    stream = _streams(counting, boxes.cone, (low + corners * span) @ counts.steps)[0]
    distances = np.linalg.norm(stream.reshape(regions, len(corners), -1) - centre, axis=2)
    furthest = corners[distances.argmax(axis=1)]

    along = np.array([0, 0.5, 1])[:, None, None]
    points = np.where(np.eye(axes, dtype=bool), along, furthest[:, None, None])
    points = low + points.reshape(regions, 3 * axes, axes) * span
    stream = _streams(counting, boxes.cone, points @ counts.steps)[0]
    return np.asarray(np.linalg.norm(np.diff(stream.reshape(regions, 3, axes, -1), axis=1), axis=3))


def _streams(counting: Counting, cones: Lengths, counts: Array) -> tuple[Array, ByCounts, Array]:
    """Return the stream after the first attention at these points, the pass, and all its places."""
    network, cones = counting.network, np.repeat(cones, counts.shape[1])
    run = ByCounts(network.kinds, counting.table.lasts[cones], counts.reshape(len(cones), -1))
    with np.errstate(all="ignore"):
        whole = run.through(network.steps[:1], run.embedded(network.model))
    return np.nan_to_num(whole[run.queries]), run, whole


def _values_at(counting: Counting, cones: Lengths, counts: Array) -> tuple[Array, Array]:
    """Return the stream after the first attention and the margins, as [region, point, …]."""
    network, shape = counting.network, counts.shape[:2]
    stream, run, whole = _streams(counting, cones, counts)
    wanted = counting.table.wanted[np.repeat(cones, shape[1])]
    with np.errstate(all="ignore"):
        logits = run.unembedded(network.model, run.through(network.steps[1:], whole))
        margins = np.nan_to_num(network.reading.margins(logits[run.queries], wanted))
    return stream.reshape(*shape, -1), margins.reshape(*shape, -1)


def _near(boxes: Boxes, corners: Array) -> Lengths:
    """Return whole numbers near each corner, whose word is not past the longest length."""
    ratios = corners[:, 1:]
    room = (boxes.lengths[-1] - boxes.base) / np.maximum((ratios * boxes.sizes).sum(axis=1), 1)
    m = np.floor(np.minimum(1 / corners[:, 0], room) + 1e-6)
    return np.asarray(np.maximum(np.floor(ratios * m[:, None] + 1e-6), 0).astype(np.int64))
