"""Probing: which of a program's values can be read from an activation by a linear function.

That shows only that a value is there. `interchange.py` tests whether the model uses it.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tallyformer.core.words import Lengths, Truths
from tallyformer.temporal.evaluator import Column
from tallyformer.trained.audit.linear_probes import Regression
from tallyformer.trained.explain.variables import Variable
from tallyformer.transformer.weights import Array

HELD = 0.9
"""The least score of a probe for a value that may be there."""


def principal(x: Array, faintest: float) -> Array:
    """Return, as columns, the directions in which the rows vary, scaled to a variance of 1.

    A direction is left out if its spread is less than so much of the greatest.
    """
    centred = x.astype(float) - x.mean(axis=0, dtype=float)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(x))
    kept = variances > max(faintest**2 * variances[-1], (1e-6 * abs(x).max()) ** 2)
    return np.asarray(axes[:, kept] / np.sqrt(variances[kept]))


def probed(
    activations: Array, places: Lengths, values: Mapping[Variable, Column], rng: np.random.Generator
) -> dict[Variable, float]:
    """Return the variables that may be held, with their scores, from rows of distinct prefixes.

    The probe is a regression, and every fourth row is held out to score it: by balanced accuracy
    for a formula, and by R² for a count. A count is divided by the places so far, as by attention.
    """
    x = activations @ principal(activations, 1e-4)  # what is fainter is only rounding
    is_held_out = np.arange(len(x)) % 4 == 0
    for_formulas = Regression(x, is_held_out, rng)
    for_counts = Regression(np.column_stack([x, 1 / places]), is_held_out, rng)
    scores = {}
    for variable, column in values.items():
        if variable.is_count:
            score, _ = for_counts.scores(column.astype(float) / places, is_truth=False)
        else:
            score, _ = for_formulas.scores(column.astype(float), is_truth=True)
        if score is not None and score >= HELD:
            scores[variable] = score
    return scores


def separator(x: Array, is_true: Truths) -> Array:
    """Return weights for which ``x @ weights`` is positive in the true rows, as far as can be.

    This is logistic regression by Newton's method, with both classes given the same weight.
    """
    scale = np.sqrt((x**2).mean(axis=0)) + 1e-30
    x, weights = x / scale, np.zeros(x.shape[1])
    shares = np.where(is_true, 1 / is_true.sum(), 1 / (~is_true).sum())
    ridge = 1e-8 * np.eye(len(weights))  # which keeps the weights finite where the classes part
    for _ in range(20):
        chances = (1 + np.tanh(x @ weights / 2)) / 2
        slope = x.T @ (shares * (is_true - chances)) - ridge @ weights
        curvature = (x.T * (shares * chances * (1 - chances))) @ x + ridge
        weights += np.linalg.solve(curvature, slope)
    return np.asarray(weights / scale)
