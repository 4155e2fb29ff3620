"""A head's output on every path, with any values from their zonotopes, lies inside the bounds."""

import itertools

import numpy as np
import pytest

from tallyformer.trained.verify.paths import Means, Paths, scores
from tallyformer.trained.verify.zonotopes import Zonotope

PLACES, WIDTH = 5, 3


def random_paths(rng):
    """Three nodes a place, each with one parent or two."""
    parents = rng.integers(0, 3, (3 * PLACES, 2)) + (np.arange(3 * PLACES) // 3 * 3 - 3)[:, None]
    nodes = [range(3 * place, 3 * place + 3) for place in range(PLACES)]
    listed = [
        path
        for path in itertools.product(*nodes)
        if all(a in parents[b] for a, b in itertools.pairwise(path))
    ]
    leads_to = np.zeros((3 * PLACES, 3), bool)
    for path in listed:
        leads_to[path, path[-1] % 3] = True
    each, starts = np.arange(3 * PLACES), 3 * np.arange(PLACES + 1)
    return Paths(starts, parents, each[:, None], 1 + 0 * each, each[-3:], leads_to, each), listed


def random_zonotope(rng, count, blur):
    generators, slack = rng.normal(0, blur, (count, 2, WIDTH)), rng.uniform(0, blur, (count, WIDTH))
    return Zonotope.apart(rng.normal(0, 1, (count, WIDTH)), generators, slack)


def corners(rng, x):
    signs = (
        rng.choice([-1, 1], (400, *shape)) for shape in (x.generators.shape[:2], x.slack.shape)
    )
    return x.centre + (next(signs)[..., None] * x.generators).sum(-2) + next(signs) * x.slack


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("part", ["centre", "generators", "slack"])
def test_scores_hold_whichever_part_is_largest(seed, part):
    rng = np.random.default_rng(seed)
    query, keys = random_zonotope(rng, 3, 0.1), random_zonotope(rng, 5, 0.1)
    origin = rng.normal(0, 1, (3, WIDTH))
    for x in (query, keys) if seed % 2 else (query, keys)[seed // 2 % 2 :][:1]:
        getattr(x, part)[...] *= 100
    middle, radius = scores(query, keys, origin)
    true = ((corners(rng, keys)[:, :, None] - origin) * corners(rng, query)[:, None]).sum(-1)
    assert (abs(true - middle) <= radius).all()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("blur", [0, 0.3])
def test_means_hold_for_any_level_and_are_exact_at_the_right_one(seed, blur):
    rng = np.random.default_rng(seed)
    (paths, listed), values = random_paths(rng), random_zonotope(rng, 3 * PLACES, blur)
    middle, radius = rng.normal(0, 1, (3 * PLACES, 3)), rng.uniform(0, 5 * blur, (3 * PLACES, 3))
    means = Means(paths, middle, radius, values, np.tile(np.eye(WIDTH), (3, 1, 1)))
    true, drawn = np.full((3, 2 * WIDTH), -np.inf), corners(rng, values)
    weights = np.exp(middle + rng.choice([-1, 1], (400, *radius.shape)) * radius)
    for path in listed:
        own = weights[:, path, query := path[-1] % 3]
        output = (own[..., None] * drawn[:, path]).sum(1) / own.sum(1)[:, None]
        true[query] = np.maximum(true[query], np.append(output.max(0), -output.min(0)))
    true, columns = true.ravel(), np.arange(6 * WIDTH)
    for offset in (-3, 2, -0.5, -0.01, 1e-6):
        assert (means.bounds >= true).all()
        means.attempt(columns, true + offset)
    assert (means.bounds >= true).all()
    assert blur or (means.bounds < true + 2e-6).all()
    box = means.enclosure(means.directions)
    sides = np.concatenate([box.centre + box.radius, box.radius - box.centre], axis=1)
    assert (sides.ravel() >= true).all()
