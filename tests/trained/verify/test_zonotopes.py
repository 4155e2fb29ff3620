"""Real values lie inside each enclosure, and with the same coefficients for the old generators."""

from dataclasses import replace
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

from tallyformer.trained.verify import zonotopes
from tallyformer.trained.verify.activations import activate
from tallyformer.trained.verify.arithmetic import OnZonotopes
from tallyformer.trained.verify.zonotopes import Zonotope
from tallyformer.transformer import dense
from tallyformer.transformer.weights import Attention, Linear, Norm, Threshold

KINDS = ["relu", "silu", "gelu", "gelu_tanh"]
COUNT, POINTS = 60, 200


def random_zonotopes(rng, width=4, generators=3):
    """From nearly points to sets that hold the origin, some with slack."""
    scale = 10.0 ** rng.uniform(-3, 1, (COUNT, 1))
    slack = scale * rng.random((COUNT, width)) * rng.choice([0, 0, 0.3], (COUNT, 1))
    centre = rng.normal(0, 1, (COUNT, width)) * rng.choice([0.3, 1, 5], (COUNT, 1))
    moves = scale[..., None] * rng.normal(0, 1, (COUNT, generators, width))
    return Zonotope.apart(centre, moves, slack)


def coefficients(rng, count):
    """Most are at the ends of their range, where a bound is nearest."""
    return np.clip(rng.normal(0, 2, (POINTS, COUNT, count)), -1, 1)


def points(rng, x, e):
    return (
        x.centre
        + (e[..., None] * x.generators).sum(-2)
        + coefficients(rng, x.slack.shape[1]) * x.slack
    )


def assert_inside(values, y, e):
    rng, shared, width = np.random.default_rng(0), e.shape[-1], values.shape[-1]
    left = values - y.centre - (e[..., None] * y.generators[:, :shared]).sum(-2)
    directions = np.concatenate([np.eye(width), rng.normal(0, 1, (40, width))]).T
    reach = abs(y.generators[:, shared:] @ directions).sum(1) + y.slack @ abs(directions)
    assert (abs(left @ directions) <= reach).all()


@pytest.fixture(params=range(4))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.mark.parametrize("kind", ["layer", "rms"])
@pytest.mark.parametrize("epsilon", [0, 1e-5, 0.5])
@pytest.mark.parametrize("generators", [1, 3])
def test_a_norm(rng, kind, epsilon, generators):
    x, e = random_zonotopes(rng, generators=generators), coefficients(rng, generators)
    norm = Norm(kind, rng.normal(0, 1, 4), rng.normal(0, 1, 4), epsilon)
    assert_inside(dense.normalise(norm, points(rng, x, e)), zonotopes.normalise(norm, x)[0], e)


@pytest.mark.parametrize("kind", KINDS)
def test_an_activation(rng, kind):
    x, e = random_zonotopes(rng, generators=1), rng.uniform(-1, 1, (POINTS, COUNT, 1))
    assert_inside(dense.activate(kind, points(rng, x, e)), activate(kind, x), e)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_the_two_derived_facts_hold_on_a_grid(kind):
    x = np.linspace(-40, 40, 80_001)
    f = dense.activate(kind, x)
    assert 0.49 < abs(np.diff(f, 2)).max() / 1e-6 <= 1
    dip = np.maximum(x, 0) - f
    assert dip.min() >= 0 and dip.max() <= 1 / np.e
    assert (np.diff(dip[x <= -2]) >= -1e-15).all()


def test_a_product(rng):
    x, y, e = random_zonotopes(rng), random_zonotopes(rng), coefficients(rng, 3)
    y = replace(y, lots=x.lots)
    assert_inside(points(rng, x, e) * points(rng, y, e), zonotopes.multiply(x, y), e)
    assert_inside(points(rng, x, e) * points(rng, x, e), zonotopes.multiply(x, x), e)


def test_a_linear_layer_and_a_residual_sum(rng):
    x, e = random_zonotopes(rng), coefficients(rng, 3)
    linear, values = Linear(rng.normal(0, 1, (4, 4)), rng.normal(0, 1, 4)), points(rng, x, e)
    y = zonotopes.apply(linear, x)
    assert_inside(dense.apply(linear, values), y, e)
    assert_inside(values + dense.apply(linear, values), zonotopes.add(x, y), e)


def test_a_rotation(rng):
    x, e, rotary = random_zonotopes(rng), coefficients(rng, 3), rng.uniform(0, 1, 2)
    layer = Attention(*[Linear(np.eye(4))] * 4, heads=1, rotary=rotary)
    turned = dense.rotate(layer, points(rng, x, e), np.full(COUNT, 37))
    assert_inside(turned, zonotopes.rotate(x, 37 * np.append(-rotary, rotary), [2, 3, 0, 1]), e)


@pytest.mark.parametrize("frame", ["orthogonal", "nonsense", "none"])
def test_fewer_generators_in_any_frame(rng, frame):
    x, e = random_zonotopes(rng, generators=6), coefficients(rng, 6)
    directions, axes = rng.normal(0, 0.3, (2, COUNT, 4 * (frame != "none"), 4))
    if frame == "orthogonal":
        directions = axes = np.linalg.qr(directions).Q
    y = zonotopes.reduced(x, np.tile([4, 1], (COUNT, 1)), directions, axes)
    assert_inside(points(rng, x, e), y, e[..., [4, 1]])


def test_two_halves_cover_the_whole(rng):
    x, e = random_zonotopes(rng), coefficients(rng, 3)
    values, both = points(rng, x, e), zonotopes.halves(x, np.full(COUNT, 1))
    for row in range(0, POINTS, 20):
        is_upper, own = e[row, :, 1] > 0, e[row].copy()
        own[:, 1] = 2 * own[:, 1] - np.where(is_upper, 1, -1)
        assert_inside(values[row], both[np.arange(COUNT) + COUNT * is_upper], own)


def test_a_probability_against_its_threshold(rng):
    x, e = random_zonotopes(rng), coefficients(rng, 3)
    weights = np.exp(points(rng, x, e))
    true = np.log(weights / weights.sum(-1, keepdims=True) / 0.2)[..., [2, 0]]
    network = SimpleNamespace(reading=SimpleNamespace(rule=Threshold(0, 0.2), columns=[2, 0]))
    low, high = OnZonotopes._leads(SimpleNamespace(network=network, in_float32=False), x)
    assert (low <= true).all() and (true <= high).all()


def test_what_two_layers_bring_in_stays_apart():
    """In a parallel block both read one stream, and their errors must not cancel."""
    x = Zonotope.point(np.zeros((1, 1))).widened(np.ones((1, 1)))
    first, second = (
        zonotopes.apply(Linear(np.array([[sign]])), zonotopes.promoted(x, 1))
        for sign in (1.0, -1.0)
    )
    assert zonotopes.add(first, second).radius >= 2


def test_rounding_is_allowed_for():
    """The exact sum is 1, and float64 gives 0."""
    x = Zonotope.point(np.array([[1e17, 1.0, -1e17]]))
    y = zonotopes.apply(Linear(np.ones((1, 3))), x)
    assert y.centre[0, 0] != 1
    assert abs(Fraction(y.centre[0, 0]) - 1) <= Fraction(y.radius[0, 0])
