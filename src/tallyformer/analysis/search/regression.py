"""Small whole weights for a comparison of counts, solved for from the counts of labelled words.

Both searches add one count at a time, so they find comparisons of few counts among hundreds. They
work in floats and round. Nothing rests on that, as each result is then tested on the words.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tallyformer.core.limits import MAX_LEARNED_TERMS, MAX_LEARNED_WEIGHT
from tallyformer.core.words import Truths

Floats = NDArray[np.float64]
Weights = dict[int, int]  # by column

_ZERO = 1e-9  # of a variance that was 1
_NEWTON_STEPS = 12  # in which the weights of a separating plane grow until its direction is settled
_RIDGE = 0.01  # which keeps those weights finite
_NATS_A_COUNT = 8  # that one must explain; the best of a thousand useless counts explains about 6
_WRONG_TURNS = 2  # counts that may be added and then dropped again
_THRIFT = 0.25  # the power of a count's size by which its promise is divided: enough to break ties


def equalities(counts: Floats) -> Iterator[Weights]:
    """Give weights under which all rows have one sum, for each column that earlier ones determine.

    This is orthogonal matching pursuit, for all columns at once. Each takes the earlier column that
    explains most of what is left of its variance, until nothing is left.
    """
    columns = np.flatnonzero(counts.std(axis=0) > 0)
    if not len(columns):
        return
    covariance = np.atleast_2d(np.cov(counts[:, columns].T))
    spread, rows = np.sqrt(np.diag(covariance)), np.arange(len(columns))
    correlation = covariance / np.outer(spread, spread)
    # By [target, column], once the columns chosen for the target are projected out: what is left of
    # the covariance of the two, and of the column's own variance.
    shared, own = correlation.copy(), np.ones_like(correlation)
    axes: list[Floats] = []
    chosen = []
    for _ in range(MAX_LEARNED_TERMS - 1):
        is_open = np.diag(own) > _ZERO
        gains = np.tril(np.where(own > _ZERO, shared**2 / np.maximum(own, _ZERO), 0), -1)
        best = gains.round(9).argmax(axis=1)  # so that a tie goes to the earliest
        chosen.append(best)
        axis = correlation[best] - sum(each[rows, best, None] * each for each in axes)
        axis /= np.sqrt(np.maximum(own[rows, best, None], _ZERO))
        axis[gains[rows, best] <= 0] = 0
        axes.append(axis)
        shared, own = shared - np.diag(axis)[:, None] * axis, own - axis**2
        for target in np.flatnonzero(is_open & (np.diag(own) <= _ZERO)):
            used = [*{each[target] for each in chosen}]
            exact = np.linalg.lstsq(covariance[np.ix_(used, used)], covariance[used, target])[0]
            if whole := _whole_multiple(np.append(exact, -1)):
                yield dict(zip(columns[[*used, target]].tolist(), whole, strict=True))


def _whole_multiple(weights: Floats) -> list[int]:
    """Return the least multiple of the weights that is whole, or nothing if that is too large."""
    multiples = np.arange(1, MAX_LEARNED_WEIGHT + 1)[:, None] * weights
    is_whole = abs(multiples - multiples.round()).max(axis=1) < math.sqrt(_ZERO)
    least = multiples[is_whole.argmax()].round().astype(int)
    return least.tolist() if is_whole.any() and abs(least).max() <= MAX_LEARNED_WEIGHT else []


def inequalities(counts: Floats, costs: Floats, labels: Truths) -> Iterator[Weights]:
    """Give weights under which a threshold tells the labels well, with ever more columns.

    This is stepwise logistic regression. It adds the column that promises most, and drops those
    that have become needless.
    """
    centred, used = counts - counts.mean(axis=0), list[int]()
    loss, _, chances = _regression(centred[:, used], labels)
    for _ in range(MAX_LEARNED_TERMS + _WRONG_TURNS):
        promises = _score_tests(centred, used, chances, labels) / costs**_THRIFT
        promises[used] = 0
        before, used = loss, [*used, int(promises.argmax())]
        loss, weights, chances = _regression(centred[:, used], labels)
        if loss > before - _NATS_A_COUNT:
            return
        for column in used[:-1]:
            fewer = [k for k in used if k != column]
            without = _regression(centred[:, fewer], labels)
            if without[0] < loss + _NATS_A_COUNT:
                used, (loss, weights, chances) = fewer, without
        if len(used) > 1:
            for whole in _roundings(counts[:, used], weights, labels):
                yield dict(zip(used, whole, strict=True))


def _score_tests(centred: Floats, used: list[int], chances: Floats, labels: Truths) -> Floats:
    """Return, for each column, about twice the loss that adding it would save: Rao's score test."""
    doubts = chances * (1 - chances)
    known = np.column_stack([centred[:, used], np.ones(len(labels))])
    overlap = (known.T * doubts) @ centred
    explained = overlap * np.linalg.lstsq((known.T * doubts) @ known, overlap)[0]
    variances = np.maximum(doubts @ centred**2 - explained.sum(axis=0), 0) + _RIDGE
    scores: Floats = ((labels - chances) @ centred) ** 2 / variances
    return scores


def _regression(counts: Floats, labels: Truths) -> tuple[float, Floats, Floats]:
    """Return the loss in nats, the weights, and each row's chance to be a member."""
    known = np.column_stack([counts, np.ones(len(labels))])
    weights, ridge = np.zeros(known.shape[1]), _RIDGE * np.eye(known.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = (1 + np.tanh(known @ weights / 2)) / 2
        curvature = (known.T * chances * (1 - chances)) @ known + ridge
        weights += np.linalg.solve(curvature, (labels - chances) @ known - ridge @ weights)
    loss = np.logaddexp(0, np.where(labels, -1, 1) * (known @ weights)).sum()
    return float(loss), weights[:-1], chances


def _roundings(counts: Floats, weights: Floats, labels: Truths) -> Iterator[list[int]]:
    """Give each rounding of the weights that makes fewer errors than all the smaller ones."""
    fewest = math.inf
    for largest in np.arange(1, MAX_LEARNED_WEIGHT, 0.5):
        whole = np.rint(weights * largest / abs(weights).max())
        sums = (counts @ whole).astype(int)
        lead = np.cumsum(np.bincount(sums - sums.min(), np.where(labels, 1, -1)))
        if lead.min() < fewest:  # the errors of the best threshold, less the non-members
            fewest = lead.min()
            yield whole.astype(int).tolist()
