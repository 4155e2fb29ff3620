"""The shortest change of the weights that lifts the worst margins, found step by step.

Near the present weights each margin is about linear. The shortest step that lifts some linear
functions to their targets is a sum of their gradients with factors from 0, and those factors solve
a problem of non-negative least squares. Such steps converge as Newton's do, so they reach the six
digits that a tie needs at a million symbols. Gradient descent does not.
"""

from __future__ import annotations

import numpy as np
import torch
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from tallyformer.core.budget import Meter
from tallyformer.core.words import Lengths
from tallyformer.trained.repair.examples import Sampler, Targets, joined, taken
from tallyformer.trained.repair.gradients import Differentiable
from tallyformer.trained.repair.parameters import Parameters
from tallyformer.trained.verify.long_words import Pieces
from tallyformer.transformer.weights import Array

_ENOUGH = 0.5  # of its target, which every margin must have; the rest is room for rounding
_NEAR = 1.5  # times its target, below which a step must heed a margin that it might push down
_ROWS, _ENTRIES = 120, 3e7  # margins in one step, and numbers in all their gradients
_BATCHES = 8  # of new words in each step
_LONGEST_STEP = 0.01  # of the weights' length, beyond which margins are not near to linear
_LEAST_RIDGE = 1e-14  # just enough for Cholesky's method in float64


def lifted(
    parameters: Parameters,
    examples: Sampler,
    longest: int,
    steps: int,
    meter: Meter,
) -> Parameters | None:
    """Return nearby parameters that have enough margin on words up to this length, or None."""
    model = Differentiable(parameters, examples.source.network, torch.float64)
    variables, kept, clean = model.start, list[Targets](), 0
    rows = int(np.clip(_ENTRIES / len(variables), 8, _ROWS))
    for _ in range(steps):
        meter.spend()
        pieces = joined([*kept, examples.drawn(longest, _BATCHES * examples.batch)])
        margins = model.all_margins(variables, model.batch(pieces)).numpy()
        wanted = np.broadcast_to(pieces.targets[..., None], margins.shape)
        shares: Array = np.full(margins.shape, np.inf)
        np.divide(margins, wanted, out=shares, where=pieces.asked[..., None])
        if np.isnan(shares).any():
            return None
        if shares.min() >= _ENOUGH:
            if (clean := clean + 1) == 2:
                return model.stored(variables)
            continue
        chosen = words, places, answers = _worst(pieces, shares, rows)
        own = taken(pieces, words, int(places.max()) + 1)
        gradients = model.gradients(variables, model.batch(own), places * shares.shape[2] + answers)
        limit = _LONGEST_STEP * float(variables.norm())
        factors = _factors((gradients @ gradients.T).numpy(), (wanted - margins)[chosen], limit)
        variables = model.rounded(variables + torch.as_tensor(factors) @ gradients)
        older = [taken(each, np.arange(min(len(each.tokens), 2 * rows))) for each in kept]
        kept, clean = [joined([taken(pieces, np.unique(words[factors > 0])), *older])], 0
    return None


def _worst(pieces: Pieces, shares: Array, count: int) -> tuple[Lengths, ...]:
    """Return the words, places and answers of the worst margins, with the worst of each kind first.

    The very worst are nearly all alike, and a step that lifts only those pushes others down.
    """
    found = words, places, answers = np.nonzero(shares < _NEAR)
    scales = np.log2(pieces.lengths[words, places] + 1).astype(int)
    traits = [answers, pieces.wanted[found], pieces.tokens[words, places], scales]
    _, first = np.unique(shares[found], return_index=True)  # the worst first, and each just once
    kinds = np.unique(np.column_stack(traits)[first], axis=0, return_inverse=True)[1]
    by_kind = np.argsort(kinds, kind="stable")
    ranks = np.empty(len(first), int)
    ranks[by_kind] = np.arange(len(first)) - np.searchsorted(kinds[by_kind], kinds[by_kind])
    best = first[np.argsort(ranks, kind="stable")[:count]]
    return words[best], places[best], answers[best]


def _factors(gram: Array, shortfalls: Array, limit: float) -> Array:
    """Return each gradient's factor in the shortest step that makes up the shortfalls.

    ``gram`` has the gradients' inner products. If that step is longer than ``limit``, a ridge makes
    the targets ever softer until it is not.
    """
    lengths = np.sqrt(np.diag(gram)) + 1e-12
    cosines, distances = gram / np.outer(lengths, lengths), shortfalls / lengths
    for ridge in _LEAST_RIDGE * 10.0 ** np.arange(24):
        try:
            root = np.linalg.cholesky(cosines + ridge * np.eye(len(gram)))
            factors, _ = nnls(root.T, solve_triangular(root, distances, lower=True))
        except (np.linalg.LinAlgError, RuntimeError):
            continue
        if factors @ cosines @ factors <= limit**2:
            return np.asarray(factors / lengths)
    return np.zeros(len(gram))
