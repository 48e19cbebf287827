"""The worked examples of Helveston's slides on maximum likelihood, with log densities in the sums."""

import numpy as np
import pytest

import brandchoice as bc
from brandchoice import mle

TEN = [0.2, -0.5, -1, 0.2, 0.1, 1.6, 0.6, 0.5, -1.9, -0.4]
HEIGHTS = [65, 69, 66, 67, 68, 72, 68, 69, 63, 70]


def normal(x, mu, sigma):
    return -(((x - mu) / sigma) ** 2) / 2 - np.log(sigma * np.sqrt(2 * np.pi))


def test_log_likelihoods():
    found = [mle.log_likelihood(normal, TEN, mu=mu, sigma=sigma) for mu, sigma in ((0, 1), (-1, 1), (1, 2))]
    assert found == pytest.approx([-13.329385, -17.729385, -18.555857], abs=1e-6)
    assert np.exp(found[0]) == pytest.approx(1.63e-6, abs=5e-9)
    found = [mle.log_likelihood(normal, HEIGHTS, mu=mu, sigma=4) for mu in range(66, 71)]
    assert found == pytest.approx([-25.83358, -25.08358, -24.95858, -25.45858, -26.58358], abs=1e-5)


@pytest.mark.parametrize("scale", [1, 1e-5, 1e5])
@pytest.mark.parametrize("bounds", [None, {"sigma": (0, None)}])
def test_the_normal_estimate_and_its_errors(scale, bounds):
    found = mle.maximum_likelihood(
        normal, np.array(HEIGHTS) * scale, {"mu": 60 * scale, "sigma": 9 * scale}, bounds
    )
    assert found.coef == pytest.approx({"mu": 67.7 * scale, "sigma": 2.451530 * scale}, rel=1e-6)
    assert found.se == pytest.approx(
        {"mu": 2.45153 * scale / 10**0.5, "sigma": 2.45153 * scale / 20**0.5}, rel=1e-5
    )


def test_an_estimate_on_a_bound_has_no_error():
    found = mle.maximum_likelihood(normal, HEIGHTS, {"mu": 60, "sigma": 3}, {"mu": (None, 66)})
    assert found.coef == pytest.approx({"mu": 66, "sigma": np.hypot(2.45153, 1.7)})
    assert np.isnan(found.se["mu"])


def test_an_unidentified_parameter_is_refused():
    with pytest.raises(bc.BrandChoiceError, match="undecided"):
        mle.maximum_likelihood(lambda x, a, b: normal(x, a + b, 4), HEIGHTS, {"a": 30, "b": 30})


def test_maximise_and_minimise():
    best = mle.maximise(lambda p: (10 - p) * (p - 1), 1, (0, None))
    assert (best.x, best.value, best.kind) == (pytest.approx(5.5), pytest.approx(20.25), "maximum")
    assert mle.maximise(lambda p: (10 - p) * (p - 1), 1, (0, 4)) == mle.Optimum(4, 18, "maximum")
    assert mle.minimise(lambda x: x**2 - 6 * x, 1).x == pytest.approx(3)
    valley = mle.minimise(lambda x: 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2, [-1.2, 1])
    assert (valley.x, valley.kind) == (pytest.approx([1, 1]), "minimum")
    assert mle.maximise(lambda x: 2 * x, 0).kind == "not stationary"


def test_gradient_descent():
    descent = mle.gradient_descent(lambda x: 2 * x - 6, 1, 0.3)
    assert descent.path[:4] == pytest.approx([1, 2.2, 2.68, 2.872])
    assert (descent.x, descent.stopped_by) == (pytest.approx(3), "gradient")
    descent = mle.gradient_descent(lambda x: [2 * x[0], 8 * x[1]], [1, 1], 0.15, step_tolerance=1e-3)
    np.testing.assert_allclose(descent.path[1:4], [[0.7, -0.2], [0.49, 0.04], [0.343, -0.008]])
    assert descent.stopped_by == "step"
    assert mle.gradient_descent(lambda x: 2 * x, 1, 0.1, max_steps=2).path == pytest.approx([1, 0.8, 0.64])
    assert mle.gradient_descent(lambda x: 2 * x, 1, 2.0).stopped_by == "divergence"


@pytest.mark.parametrize(
    ("function", "point", "kind"),
    [
        (lambda x: -(x**2) + 6 * x, 3, "maximum"),
        (lambda x: x[0] ** 2 + 4 * x[1] ** 2, [0, 0], "minimum"),
        (lambda x: x[0] * x[1], [0, 0], "saddle"),
        (lambda x: x[0] ** 2 - 1e-8 * x[1] ** 2, [0, 0], "saddle"),
        (lambda x: x**3, 0, "undecided"),
        (lambda x: 5 + (x - 2) ** 4, 2, "undecided"),
        (lambda x: (x[0] + x[1]) ** 2, [0, 0], "undecided"),
        (lambda x: x**2, 1, "not stationary"),
        (lambda x: 1e-9 * x**2, 1, "not stationary"),
    ],
)
def test_classify(function, point, kind):
    assert mle.classify(function, point) == kind
