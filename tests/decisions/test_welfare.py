"""Marginal effects of household columns, consumer surplus, and the distribution of willingness to pay."""

import numpy as np
import plain
import polars as pl
import pytest
from scipy import stats

import brandchoice as bc

DATA = plain.toy(6, households=150, stocked=0.85, weighted=True, tastes=1.0)
FRAME = DATA.frame().with_columns(pl.col("income") + 2, pet=pl.col("hh") % 2)
PANEL = DATA.panel(FRAME)
OPTIONS = {
    "plain": {"formula": "I(price / income) + (region + pet):brand + loyalty()", "scale": "income"},
    "classes": {
        "formula": "price + loyalty()",
        "model": bc.LatentClass(2, membership="income + region + pet", starts=3),
    },
}


@pytest.mark.parametrize("name", OPTIONS)
def test_marginal_effects_are_what_editing_the_data_gives(name):
    fit = bc.fit(PANEL, **OPTIONS[name])

    def shares(**columns):
        edited = DATA.panel(FRAME.with_columns(**columns))
        return fit.shares(edited, history=False, given="population")["share"].to_numpy()

    now, income = shares(), pl.col("income")
    slope = (shares(income=income + 1e-6) - now) * 1e6
    np.testing.assert_allclose(fit.marginal_effects("income")["effect"], slope, atol=1e-6)
    elasticity = (shares(income=income * (1 + 1e-6)) / now - 1) * 1e6
    np.testing.assert_allclose(fit.elasticities("income")["elasticity"], elasticity, atol=1e-5)
    np.testing.assert_allclose(
        fit.marginal_effects("pet")["effect"], shares(pet=1) - shares(pet=0), atol=1e-12
    )
    table = fit.marginal_effects("region").filter(change="east to west")
    np.testing.assert_allclose(table["effect"], shares(region=pl.lit("west")) - shares(region=pl.lit("east")))
    assert (table["low"] < table["effect"]).all()


def test_a_threshold_has_no_slope_even_where_the_data_sits_on_it():
    panel = DATA.panel(FRAME.with_columns(pl.col("price").round(1), pl.col("income").round()))
    fit = bc.fit(panel, "price + price > 2 + (income > 2):feat")
    assert fit.marginal_effects("income")["effect"].abs().max() == 0
    assert fit.elasticities()["elasticity"].abs().max() < 3


def test_the_surplus_of_a_delisting_is_the_change_in_the_log_sum():
    fit = bc.fit(PANEL, "price + feat + loyalty()")
    p = np.zeros(DATA.offered.shape)
    p[DATA.offered] = fit.predict()["probability"]
    expected = np.average(np.log1p(-p[:, 2]), weights=DATA.weight) / -fit.coef["price"]
    [(value, low, high)] = fit.surplus(bc.Change("available", "b2", to=0)).rows()
    assert low < value == pytest.approx(expected) and value < high < 0


@pytest.mark.parametrize(
    "model", [bc.Mixed({"price": "normal", "const": "normal"}), bc.LatentClass(2, starts=3)]
)
def test_in_a_mixture_a_rise_in_all_prices_costs_just_that(model):
    fit = bc.fit(PANEL, "price + feat + loyalty()", model=model)
    assert fit.surplus(bc.Change("price", DATA.brands, add=0.25))["surplus"].item() == pytest.approx(-0.25)
    small = fit.surplus(bc.Change("price", "b1", add=-0.001))["surplus"].item()
    assert small == pytest.approx(0.001 * fit.shares()["share"][1], rel=0.03)


def test_the_distribution_of_willingness_to_pay():
    spreads = {"sd(price)": 0.5, "sd(feat)": 0.4}
    model = bc.Mixed({"price": "negative lognormal", "feat": "lognormal"})
    fit = bc.fit(PANEL, "price + feat", model=model, fixed=spreads)
    law = stats.lognorm(np.hypot(0.5, 0.4), scale=np.exp(fit.coef["feat"] - fit.coef["price"]))
    table = fit.wtp_distribution().filter(term="feat")
    np.testing.assert_allclose(
        table["value"], [law.mean(), *law.ppf([0.05, 0.25, 0.5, 0.75, 0.95]), 1], rtol=0.01
    )
    assert (table["low"] < table["value"])[:-1].all()
    normal = bc.fit(PANEL, "price + feat", model=bc.Mixed({"price": "normal"}), fixed={"sd(price)": 0.5})
    assert normal.wtp_distribution().filter(statistic="mean")["value"].is_null().all()
    with pytest.raises(bc.BrandChoiceError, match="can be 0 for some households"):
        normal.surplus(bc.Change("feat", "b1", to=1))


def test_classes_weight_their_willingness_to_pay_by_their_shares():
    fit = bc.fit(PANEL, "price + feat", model=bc.LatentClass(2, membership="income", starts=3))
    own = fit.wtp().filter(pl.col("term").str.ends_with("feat"))["wtp"].to_numpy()
    mean = fit.wtp_distribution().filter(term="feat", statistic="mean")["value"].item()
    assert mean == pytest.approx(own @ list(fit.details.values()))
