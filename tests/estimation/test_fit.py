"""What `fit` promises, against the plain NumPy model."""

import dataclasses
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import plain
import polars as pl
import pytest

import brandchoice as bc

FORMULA = "price + feat + loyalty()"


def same(fit, other, rel=1e-7):
    assert fit.log_likelihood == pytest.approx(other.log_likelihood, rel=1e-10)
    assert fit.coef == pytest.approx(other.coef, rel=rel, abs=1e-9)


@pytest.mark.parametrize(("brands", "stocked"), [(4, 1.0), (5, 0.7), (14, 0.2)])
def test_estimates_and_errors_match_plain_numpy(brands, stocked):
    data = plain.toy(0, households=80, brands=brands, stocked=stocked, weighted=True)
    names = [f"const[{brand}]" for brand in data.brands[1:]] + ["price", "feat", "loyalty", "loyalty.gamma"]

    def each_occasion(theta):
        utility = plain.static_columns(data) @ theta[:-2] + theta[-2] * plain.loyalty(data, theta[-1])
        return data.weight * plain.log_chosen(data, utility)

    fits = {
        errors: bc.fit(data.panel(), FORMULA, errors=errors) for errors in ("classical", "robust", "cluster")
    }
    theta = np.array([fits["cluster"].coef[name] for name in names])
    scores = plain.derivative(each_occasion, theta)
    assert fits["cluster"].log_likelihood == pytest.approx(each_occasion(theta).sum(), abs=1e-9)
    np.testing.assert_allclose(scores.sum(axis=0), 0, atol=1e-5)
    bread = np.linalg.inv(
        -plain.derivative(lambda t: plain.derivative(each_occasion, t).sum(axis=0), theta, 1e-4)
    )
    by_household = np.add.reduceat(scores, np.flatnonzero(data.position == 0))
    expected = {
        "classical": bread,
        "robust": bread @ scores.T @ scores @ bread,
        "cluster": bread @ by_household.T @ by_household @ bread * 80 / 79,
    }
    for errors, fit in fits.items():
        order = [list(fit.coef).index(name) for name in names]
        np.testing.assert_allclose(fit.vcov[np.ix_(order, order)], expected[errors], rtol=1e-3, atol=1e-6)
    null = plain.fit_logit(data, plain.static_columns(data)[..., :-2])[0]
    assert fits["cluster"].u_squared == pytest.approx(1 - fits["cluster"].log_likelihood / null)


def test_recovers_the_simulated_truth():
    fit = bc.fit(plain.toy(5, households=2000, tastes=0).panel(), FORMULA)
    for name, truth in {"price": -1, "feat": 0.5, "loyalty": 2.5, "loyalty.gamma": 0.7}.items():
        assert abs(fit.coef[name] - truth) < 3 * fit.se[name] < 0.3


def test_identical_at_any_thread_count_and_under_callers_threads():
    panel = plain.toy(2, households=3000, brands=8, stocked=0.9).panel()
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(lambda threads: bc.fit(panel, FORMULA, threads=threads), (1, 2, 5)))
    assert fits[0].to_dict() == fits[1].to_dict() == fits[2].to_dict()


def test_a_weight_of_two_is_a_household_twice():
    frame = plain.toy(4).frame()
    heavy = pl.col("hh") % 3 == 0
    doubled = pl.concat([frame, frame.filter(heavy).with_columns(pl.col("hh") + 1000)])
    formula, data = "price + loyalty(start='market')", plain.toy(4)
    weighted = bc.fit(data.panel(frame.with_columns(w=1.0 + heavy)), formula, warmup=1, errors="classical")
    repeated = bc.fit(data.panel(doubled), formula, warmup=1, errors="classical")
    same(weighted, repeated)
    assert weighted.se == pytest.approx(repeated.se)


@pytest.mark.parametrize("scale", [1e-6, 1e5])
def test_the_scale_of_weights_changes_no_inference(scale):
    data = plain.toy(4, weighted=True)
    fit, scaled = (
        bc.fit(data.panel(data.frame().with_columns(pl.col("w") * s)), FORMULA) for s in (1, scale)
    )
    assert scaled.coef == pytest.approx(fit.coef, rel=1e-6)
    assert scaled.se == pytest.approx(fit.se, rel=1e-6)
    np.testing.assert_allclose(*(each.gamma_intervals["loyalty.gamma"] for each in (fit, scaled)), atol=1e-4)
    assert scaled.upper_bound - scaled.log_likelihood <= 0.01


@pytest.mark.parametrize(("scale", "offset"), [(100, 0), (1e8, 0), (1e-8, 0), (1, 1e6)])
def test_units_never_matter(scale, offset):
    data = plain.toy(6)
    fit = bc.fit(data.panel(), FORMULA)
    other = bc.fit(data.panel(data.frame().with_columns(pl.col("price") * scale + offset)), FORMULA)
    assert other.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-6)
    assert other.coef | {"price": other.coef["price"] * scale} == pytest.approx(fit.coef, rel=1e-6)
    assert other.se["price"] * scale == pytest.approx(fit.se["price"], rel=1e-6)


def test_one_household_of_5000_purchases():
    data = plain.toy(7, households=1, length=5000, ragged=False)
    fit = bc.fit(data.panel(), FORMULA)
    expected = plain.profile(data, [plain.loyalty(data, [fit.coef["loyalty.gamma"]])])[0]
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-7)
    assert fit.upper_bound - fit.log_likelihood <= 0.01


def test_fixing_a_coefficient_at_its_estimate_changes_nothing(cracker, cracker_fit):
    for name in ("price", "loyalty", "loyalty.gamma", "const[nabisco]"):
        fit = bc.fit(cracker, cracker_fit.specification.formula, fixed={name: cracker_fit.coef[name]})
        same(fit, cracker_fit)
        assert math.isnan(fit.se[name])
        assert fit.aic == pytest.approx(cracker_fit.aic - 2)


def test_fixed_gamma_matches_xlogit(cracker):
    fit = bc.fit(cracker, "price + feat + disp + loyalty(gamma=0.79)", errors="classical")
    assert (fit.log_likelihood, fit.coef["loyalty"], fit.se["loyalty"]) == pytest.approx(
        (-1803.183114, 4.105039, 0.103121), abs=2e-5
    )


def test_information_criteria(cracker_fit):
    assert cracker_fit.aic == pytest.approx(2 * 1803.048287 + 16)
    assert cracker_fit.bic == pytest.approx(2 * 1803.048287 + 8 * math.log(3292))


@pytest.mark.parametrize("seed", range(6))
def test_the_interval_is_where_the_profile_is_within_the_cutoff(seed):
    data = plain.toy(seed, households=25, length=25, beta=0, tastes=0.8, habit=0.6)
    fit, grid = bc.fit(data.panel(), FORMULA, errors="classical"), np.linspace(0, 0.9999, 150)
    drop = fit.log_likelihood - plain.profile(data, [plain.loyalty(data, grid)])
    inside = np.any(
        [(low <= grid) & (grid <= high) for low, high in fit.gamma_intervals["loyalty.gamma"]], axis=0
    )
    assert (inside == (drop < 1.920729))[np.abs(drop - 1.920729) > 1e-3].all()
    curve = fit.profile()
    np.testing.assert_allclose(np.interp(grid, *curve.to_numpy().T), fit.log_likelihood - drop, atol=0.03)


def test_an_interval_can_be_a_union():
    panel = bc.read("example:two-maxima")
    fit = bc.fit(panel, FORMULA)
    lighter = 1.5 / (fit.maxima[0].log_likelihood - fit.maxima[1].log_likelihood)
    light = dataclasses.replace(panel, weight=np.full(panel.n_occasions, lighter))
    pieces = bc.fit(light, FORMULA, errors="classical").gamma_intervals["loyalty.gamma"]
    gammas = sorted(maximum.coef["loyalty.gamma"] for maximum in fit.maxima)
    assert [low < gamma < high for (low, high), gamma in zip(pieces, gammas, strict=True)] == [True, True]


def test_a_fit_cannot_be_changed(cracker_fit):
    cracker_fit.coef["price"] = 0.0
    assert cracker_fit.coef["price"] < 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        cracker_fit.upper_bound = 0.0
    with pytest.raises(ValueError, match="read-only"):
        cracker_fit.vcov[0, 0] = 0.0
