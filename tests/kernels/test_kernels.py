import numpy as np
import plain
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit
from scipy.optimize import lsq_linear

from brandchoice.estimation.opening import open_problem
from brandchoice.estimation.optimiser import evaluate
from brandchoice.estimation.specification import Specification
from brandchoice.kernels import vectors
from brandchoice.kernels.elementary import exp, log
from brandchoice.kernels.newton import bounded_newton
from brandchoice.terms.grid import Sample
from brandchoice.terms.history.filter import Filter


def test_exp_and_log_match_numpy():
    x = np.random.default_rng(0).uniform(-300, 700, 20_000) * np.repeat([1, 1e-3], 10_000)
    both = njit(lambda x: [(exp(each), log(abs(each))) for each in x])(x)
    both = np.array(both)
    np.testing.assert_allclose(both[:, 0], np.exp(x), rtol=7e-16)
    np.testing.assert_allclose(both[:, 1], np.log(np.abs(x)), rtol=7e-16)


def test_vectors_match_numpy():
    @njit
    def work(x, out):
        a, b, results = vectors.rows(x)[0], vectors.from_row(vectors.rows(x), 1)[0], vectors.rows(out)
        results[0] = 2 - a * b / (3.0 + b * b)
        results[1] = exp(a) + log(b * b) + vectors.sqrt(a * a)
        results[2] = vectors.larger(a, b) - vectors.smaller(a, 0.5)
        results[3] = vectors.where_below(a, 0.0, b, vectors.lane_max(a))
        results[4] = vectors.lane_sum(b)

    (a, b), out = (x := np.random.default_rng(0).normal(0, 3, (2, vectors.LANES))), vectors.new_rows(5)
    work(x, out)
    expected = [2 - a * b / (3 + b * b), np.exp(a) + np.log(b * b) + np.abs(a)]
    expected += [np.maximum(a, b) - np.minimum(a, 0.5), np.where(a < 0, b, a.max()), 0 * a + b.sum()]
    np.testing.assert_allclose(out, expected, rtol=1e-12)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 8))
def test_the_bounded_step_solves_its_quadratic_program(seed, n):
    rng = np.random.default_rng(seed)
    root, target = rng.normal(size=(n + 2, n)) * 10.0 ** rng.integers(-3, 4, n), rng.normal(size=n + 2)
    low, high, step = -rng.choice([0, 0.1, np.inf], n), rng.choice([0.1, np.inf], n), np.empty(n)
    assert bounded_newton(root.T @ target, -root.T @ root, np.zeros(n), low, high, step) < 1e-10
    expected = lsq_linear(root, target, (low, high), method="bvls", tol=1e-14)
    assert ((step >= low) & (step <= high)).all()
    assert np.sum((root @ step - target) ** 2) / 2 <= expected.cost + 1e-9


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.floats(0, 1), st.floats(0, 1), st.floats(0, 1))
def test_the_band_encloses_loyalty(seed, a, width, place):
    data, b = plain.toy(seed, households=3, length=60), a + (1 - a) * width
    gamma, start = a + place * (b - a), np.random.default_rng(seed).dirichlet(np.ones(4))
    [grid] = Sample.of(data.panel(alternatives=data.brands)).grids(10**6)
    smoother = Filter.of(grid).after_warmup(start)
    truth = plain.loyalty(data, gamma, np.tile(start, (len(data.choice), 1))).T
    is_chosen = np.where(np.arange(4)[:, None] == data.choice, 1, -1)
    for favoured, sign in ((False, 1), (True, -1)):
        out = np.empty((3, *truth.shape))
        smoother.run(a, b, out, favoured)
        edge = out[0] + (gamma - a) * out[1] + (gamma - a) * (gamma - b) * out[2]
        assert (sign * is_chosen * (edge - truth) >= -1e-10).all()


@pytest.mark.parametrize(("brands", "stocked"), [(4, 1.0), (5, 0.7), (12, 0.2)])
@pytest.mark.parametrize(
    "history",
    [
        "loyalty()",
        "loyalty(start='market') + loyalty(size, start='first')",
        "loyalty(start='first', gamma_pre='free') + last(feat)",
        "loyalty(start='share') * income",
        "gain(price) + loss(price) + loyalty()",
    ],
)
def test_derivatives_match_finite_differences(history, brands, stocked):
    data = plain.toy(1, households=30, brands=brands, stocked=stocked, weighted=True)
    with open_problem(data.panel(), Specification(f"price + feat + {history}", warmup=2)) as problem:
        likelihood = problem.likelihood
        theta = np.random.default_rng(0).uniform(0.2, 0.8, len(likelihood.parameters))

        def at(theta):
            return problem.solve(evaluate(likelihood, theta))

        found = at(theta)
        np.testing.assert_allclose(
            found.gradient, plain.derivative(lambda t: at(t).value, theta, 1e-6), atol=1e-5
        )
        np.testing.assert_allclose(
            found.hessian, plain.derivative(lambda t: at(t).gradient, theta, 1e-7), atol=1e-4
        )
        for by_household in (True, False):
            scores = problem.total(
                lambda chunk, by=by_household: likelihood.with_scores(theta, chunk, by)[1].sum(axis=0)
            )
            np.testing.assert_allclose(scores, found.gradient, atol=1e-9)
