"""The stages' likelihoods, their search, and what they refuse."""

from dataclasses import replace

import numpy as np
import plain_demand
import polars as pl
import pytest
from pantries import FORMULA

import brandchoice as bc
from brandchoice.terms.grid import Sample

PLAIN = {"model": None, "prove": False}


def test_the_likelihoods_are_those_of_plain_numpy(trips):
    few = trips.select_households(slice(60))
    terms = {
        "incidence": "value() + stock() + supply() + pace() + opening()",
        "quantity": "price + disp + stock()",
    }
    demand = bc.fit_demand(
        few, FORMULA, **terms, **PLAIN, fixed={"incidence:supply": -0.5, "incidence:pace": 1.0}
    )
    found = demand.incidence.log_likelihood, demand.quantity.log_likelihood
    np.testing.assert_allclose(found, plain_demand.log_likelihoods(few, demand), atol=2e-3)


@pytest.mark.parametrize("name", ["incidence", "quantity"])
def test_derivatives_match_finite_differences(demand, trips, name):
    stage = getattr(demand, name)
    valued = demand.stages.valuer(replace(Sample.of(trips, 0, ("2026-02-01", None)), slots="all"))
    likelihood, grid = stage.likelihood, next(stage.specification.sample(valued).grids(1 << 30))
    chunk, theta = likelihood.pack(likelihood.with_past(grid)), stage.theta + 0.01
    theta[likelihood.parameters.smoothing], theta[likelihood.spread_at] = 0.9, 0.7
    here = likelihood.contribution(theta, chunk)
    for k, step in enumerate(1e-5 * np.eye(len(theta))):
        up, down = (likelihood.contribution(theta + sign * step, chunk) for sign in (1, -1))
        assert (up.value - down.value) / 2e-5 == pytest.approx(here.gradient[k], rel=1e-3, abs=0.02)
        np.testing.assert_allclose((up.gradient - down.gradient) / 2e-5, here.hessian[k], rtol=5e-3, atol=0.1)


def test_no_fixed_half_life_beats_the_estimate(trips):
    def fitted(stock):
        return bc.fit_demand(
            trips, "price", incidence=f"value() + {stock}", quantity="price", **PLAIN
        ).incidence

    best = fitted("stock()")
    assert all(
        fitted(f"stock(half_life={days})").log_likelihood <= best.log_likelihood + 1e-6 for days in (1, 7, 20)
    )
    same = fitted(f"stock(half_life={best.coef['stock.half_life']})")
    assert same.log_likelihood == pytest.approx(best.log_likelihood, abs=1e-5)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (FORMULA, {}),
        ("price + last()", {"model": bc.LatentClass(2, starts=2)}),
        (FORMULA, {"model": bc.Nested({"x": ["A", "B"]}), "fixed": {"nest[x]": 0.7}}),
        ("log(price) + loss(price) + lags(2) + initial_share()", {"model": None, "warmup": 2}),
    ],
    ids=["tastes", "classes", "nests", "terms"],
)
def test_any_choice_model_is_a_first_stage(trips, demand, formula, options):
    other = bc.fit_demand(trips, formula, prove=False, **options)
    assert other.incidence.coef["value"] > 2 * other.incidence.se["value"]
    cut = bc.Change("price", "A", scale=0.75, periods=(1, 1))
    found, expected = (
        each.scenario(cut, periods=2, paths=8000).periods.row(0, named=True) for each in (other, demand)
    )
    assert found["units_change"] == pytest.approx(expected["units_change"], rel=0.4)


def test_a_season_and_a_column_of_the_trip_are_recovered():
    trips = bc.simulate("trips", households=300, brands=2)
    day = trips.occasions["date"].cast(pl.Int32).to_numpy()
    random, wave = np.random.default_rng(0), np.sin(2 * np.pi * day / 365.25)
    weekend = (day + 3) % 7 >= 5
    buys = random.logistic(size=len(day)) < -1 + 0.6 * wave + 0.5 * weekend
    trips = replace(
        trips, units=buys.astype(np.int32), spend=None,
        choice=np.where(buys, random.integers(2, size=len(day)), -1).astype(np.int32),
        occasions=trips.occasions.with_columns(weekend=weekend * 1.0),
    )  # fmt: skip
    demand = bc.fit_demand(trips, "price", incidence="season() + weekend", **PLAIN)
    coef = demand.incidence.coef
    assert np.hypot(coef["season[sin 1]"], coef["season[cos 1]"]) == pytest.approx(0.6, abs=0.06)
    assert coef["weekend"] == pytest.approx(0.5, abs=0.1)
    # Nobody buys more than one, and the weeks ahead follow the wave.
    weeks = demand.scenario([], periods=26, paths=8000).category
    ahead = np.sin(2 * np.pi * (weeks["week"].cast(pl.Int32).to_numpy() + 3) / 365.25)
    chance = sum(share / (1 + np.exp(1 - 0.6 * ahead - extra)) for share, extra in ((5 / 7, 0), (2 / 7, 0.5)))
    np.testing.assert_allclose(weeks["units"], chance * len(day) / 52, rtol=0.08)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"incidence": "price"}, "reaches the decision to buy through `value"),
        ({"quantity": "price + pace()"}, "Put it in `incidence`"),
        ({"quantity": "supply()"}, "Put it in `incidence`"),
        ({"incidence": "season()"}, "needs about a year"),
        ({"incidence": "stock(half_life=0)"}, "must be a number from 0.5"),
        ({"fixed": {"incidence:stock.half_life": 3}}, "in the formula"),
        ({"fixed": {"quantity:prize": 3}}, "price"),
    ],
)
def test_bad_formulas_are_refused(trips, options, message):
    with pytest.raises(bc.BrandChoiceError, match=message):
        bc.fit_demand(trips, "price", **PLAIN | options)


def test_demand_needs_trips_without_a_purchase(trips, cracker):
    with pytest.raises(bc.BrandChoiceError, match="`units`"):
        bc.fit_demand(cracker, "price")
    with pytest.raises(bc.BrandChoiceError, match="Add the trips on which they bought none"):
        bc.fit_demand(trips.select_occasions(np.flatnonzero(trips.units)), "price")


def test_a_fit_of_trips_uses_their_purchases(trips, demand, tmp_path):
    fit = bc.fit(trips, FORMULA)
    assert fit.n_occasions == np.count_nonzero(trips.units)
    assert fit.log_likelihood == pytest.approx(demand.choice.log_likelihood)
    assert len(fit.predict()) == 3 * fit.n_occasions
    fit.report(tmp_path / "page.html", tastes=False)
    assert "Lift in own share from disp" in (tmp_path / "page.html").read_text(encoding="utf-8")
