"""Each quicker way to a maximum, against the full one that it stands in for."""

from functools import partial

import numpy as np
import plain
import pytest

import brandchoice as bc
from brandchoice.estimation.opening import open_problem
from brandchoice.estimation.optimiser import evaluate, newton_step
from brandchoice.estimation.search import mixed, multistart, rough
from brandchoice.estimation.specification import Specification
from brandchoice.kernels.newton import bounded_newton
from brandchoice.models.class_lanes import scored_together

FORMULA = "price + feat + loyalty()"


@pytest.mark.parametrize("warmup", [0, 2])
@pytest.mark.parametrize("options", [{}, {"common": ["price"], "membership": "first()"}])
def test_classes_in_lanes_have_the_exact_scores(warmup, options):
    panel = plain.toy(1, households=30, brands=5, stocked=0.7, weighted=True).panel()
    specification = Specification(FORMULA, bc.LatentClass(3, **options), warmup)
    with open_problem(panel, specification) as problem:
        likelihood = problem.likelihood
        thetas = np.random.default_rng(0).uniform(0.2, 0.7, (13, len(likelihood.parameters)))
        thetas[:, likelihood.parameters.smoothing] = 0.6
        together = problem.total(partial(scored_together, likelihood, thetas)).each
        exact = problem.run(evaluate(likelihood, theta) for theta in thetas)
    np.testing.assert_allclose([each.value for each in together], [each.value for each in exact])
    np.testing.assert_allclose([e.gradient for e in together], [e.gradient for e in exact], atol=1e-9)


def test_a_race_finds_what_full_climbs_do(monkeypatch, thorough):
    for seed in range(10 if thorough else 1):
        panel = plain.toy(seed, households=500, length=10, tastes=1.0, ragged=False).panel()
        fit = partial(bc.fit, panel, FORMULA, model=bc.LatentClass(2, starts=12))
        raced = fit()
        with monkeypatch.context() as patch:
            patch.setattr(multistart, "RACED_OCCASIONS", np.inf)
            assert raced.log_likelihood >= fit().log_likelihood - 1e-5


@pytest.mark.parametrize("model", [bc.LatentClass(2, common="const"), bc.Mixed({"price": "normal"})])
def test_a_probe_finds_the_better_maximum_along_gamma(model):
    """Lasting tastes that the model lacks put a maximum near γ = 1, far from the first start."""
    panel = bc.simulate(households=300, purchases=40, brands=5, tastes=1.2, loyalty=2.0, gamma=0.1, seed=2)
    found = bc.fit(panel, FORMULA, model=model)
    held = [bc.fit(panel, f"price + feat + loyalty(gamma={g})", model=model) for g in (0.3, 0.7, 0.93, 0.98)]
    assert found.log_likelihood > max(each.log_likelihood for each in held) - 0.5


@pytest.mark.parametrize("brands", [4, 10])
def test_scores_alone_lead_where_hessians_do(brands, monkeypatch):
    panel = plain.toy(3, households=400, length=8, brands=brands, tastes=1.0, ragged=False).panel()
    fit = partial(bc.fit, panel, FORMULA, model=bc.Mixed({"const": "normal", "price": "normal"}, draws=256))
    quick = fit()
    for module in (mixed, rough):
        monkeypatch.setattr(module, "enough_households", lambda *_: False)
    full = fit()
    assert quick.log_likelihood == pytest.approx(
        full.log_likelihood, abs=3 * full.details["simulation_error"]
    )
    for name in ("price", "feat", "loyalty", "loyalty.gamma"):
        assert quick.coef[name] == pytest.approx(full.coef[name], abs=0.25 * full.se[name])


def test_a_large_step_is_that_of_the_active_set():
    rng = np.random.default_rng(0)
    root, gradient = rng.normal(size=(400, 330)) * rng.lognormal(0, 2, 330), rng.normal(size=330)
    low, high = np.full(330, -np.inf), np.full(330, np.inf)
    low[::40], high[::80] = 0.0, 0.0
    found, expected = np.empty(330), np.empty(330)
    assert newton_step(gradient, -root.T @ root, low, high, found) < 1e-10
    bounded_newton(gradient, -root.T @ root, np.zeros(330), low, high, expected)
    np.testing.assert_allclose(found, expected, rtol=1e-7)
