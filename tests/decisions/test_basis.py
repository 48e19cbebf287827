"""What decisions rest on, and which they refuse."""

import json

import numpy as np
import plain
import polars as pl
import pytest

import brandchoice as bc
from brandchoice.cli.main import run
from brandchoice.decisions import tastes

DATA = plain.toy(1, households=150, length=10, tastes=1.0, ragged=False)
FORMULA = "price + feat + loyalty()"
CUT = bc.Change("price", "b1", scale=0.7, periods=(1, 1))
SMALL = {"periods": 5, "paths": 6000}


@pytest.fixture(scope="module")
def fit():
    return bc.fit(DATA.panel(), FORMULA)


@pytest.fixture(scope="module")
def mixed():
    return bc.fit(DATA.panel(), FORMULA, model=bc.Mixed({"const": "normal"}))


def test_a_scenario_rests_on_the_refit_with_the_fitted_figure_beside_it(fit, mixed):
    result, alone = (fit.scenario(CUT, costs=0.5, tastes=each, **SMALL) for each in (True, False))
    expected = mixed.scenario(CUT, costs=0.5, **SMALL)
    for name in ("periods", "totals"):
        table = getattr(result, name)
        assert table.drop(pl.selectors.ends_with("_as_fitted")).equals(getattr(expected, name))
        for measure in ("share", "revenue", "profit"):
            assert table[f"{measure}_as_fitted"].equals(getattr(alone, name)[f"{measure}_change"])
    assert "rest on a refit with random brand constants" in str(result) and "as fitted" in str(result)
    assert "treats loyalty as causal" in str(alone)
    assert expected.notes == ()


def test_so_do_prices_and_the_long_run(fit, mixed):
    result, alone, expected = (
        model.best_prices({"b1": 1.0}, tastes=each, **SMALL)
        for model, each in ((fit, True), (fit, False), (mixed, True))
    )
    assert (result.profit, result.gain_interval) == (expected.profit, expected.gain_interval)
    assert result.prices["as_fitted"][0] == pytest.approx(alone.prices["price"][0], abs=0.03)
    assert result.gain_as_fitted == pytest.approx(alone.gain, rel=0.05)
    options = {"run": "long", "periods": 6, "cross": False}
    table = fit.elasticities(**options)
    assert table.drop("as_fitted", "basis").equals(mixed.elasticities(**options))
    assert table["as_fitted"].equals(fit.elasticities(tastes=False, **options)["elasticity"])


def test_the_refit_is_made_once_and_saved(fit, tmp_path, monkeypatch, capsys):
    refit = fit.with_tastes()
    fit.save(tmp_path / "fit.json")
    fit.panel.save(tmp_path / "panel.parquet")
    monkeypatch.setattr(tastes, "fit_specification", None)
    assert fit.with_tastes() is refit is refit.with_tastes()
    assert bc.load(tmp_path / "fit.json").with_tastes().to_dict() == refit.to_dict()
    command = [
        "scenario",
        *(str(tmp_path / n) for n in ("fit.json", "panel.parquet")),
        "--json",
        "--paths",
        "6000",
    ]
    for option, each in (("--tastes", True), ("--no-tastes", False)):
        assert run([*command, "--change", "price[b1]*=0.7@1", "--periods", "5", option]) == 0
        assert (
            json.loads(capsys.readouterr().out)["totals"]
            == fit.scenario(CUT, tastes=each, **SMALL).totals.to_dicts()
        )


@pytest.mark.parametrize(
    ("model", "added"),
    [
        (bc.Mixed({"price": "normal"}), "sd(const[b0])"),
        (bc.LatentClass(2, common="const", starts=4), "class2:const[b1]"),
    ],
)
def test_a_mixture_without_brand_tastes_gains_them(model, added):
    fit = bc.fit(DATA.panel(), FORMULA, model=model)
    assert added not in fit.coef and added in fit.with_tastes().coef


def test_a_large_panel_is_refitted_on_a_sample_and_applied_to_all(monkeypatch, mixed):
    monkeypatch.setattr(tastes, "MOST_WORK", 0)
    monkeypatch.setattr(tastes, "FEWEST_PURCHASES", 1095)
    result = bc.fit(DATA.panel(), FORMULA).scenario(CUT, **SMALL)
    assert "refit on 110 households" in result.notes[0]
    expected = mixed.scenario(CUT, **SMALL).totals["revenue_base"].sum()
    assert result.totals["revenue_base"].sum() == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    "change",
    [CUT, bc.Change("available", "b1", to=0, periods=(1, 1)), bc.Change("feat", "b1", to=1, periods=(1, 1))],
)
def test_out_of_reach_no_carry_over_is_counted(change):
    fit = bc.fit(
        DATA.panel(), FORMULA + " + last(feat)", model=bc.Nested({"x": ["b0", "b2"]}), fixed={"nest[x]": 0.8}
    )
    result = fit.scenario(change, **SMALL)
    own = result.periods.filter(alternative="b1")
    assert own["share_change"][0] == own["share_as_fitted"][0] != 0
    assert (own["share_change"][1:] == 0).all() and (own["share_as_fitted"][1:] != 0).all()
    assert "No carry-over" in str(result) and "nested logit" in str(result)


def test_a_loaded_fit_is_not_refitted_on_a_few_households(tmp_path):
    bc.fit(DATA.panel(), FORMULA).save(tmp_path / "fit.json")
    loaded = bc.load(tmp_path / "fit.json")
    assert (
        "No carry-over"
        in loaded.scenario(CUT, panel=DATA.panel().select_households(slice(9)), **SMALL).notes[0]
    )
    assert "rest on a refit" in loaded.scenario(CUT, panel=DATA.panel(), **SMALL).notes[0]


def test_no_price_is_set_from_a_doubtful_coefficient():
    noise = np.random.default_rng(0).uniform(1, 3, DATA.offered.sum())
    for price, message in ((noise, "can't be told from zero"), (4 - pl.col("price"), "is positive")):
        with pytest.raises(bc.BrandChoiceError, match=f"`price` on `b1` {message}"):
            bc.fit(DATA.panel(DATA.frame().with_columns(price=price)), "price").best_prices({"b1": 1.0})


def test_no_negative_price_is_simulated(fit):
    with pytest.raises(bc.BrandChoiceError, match="`price` of `b1` negative"):
        fit.scenario(bc.Change("price", "b1", add=-2), tastes=False)


def test_no_decision_rests_on_a_nest_above_one():
    fit = bc.fit(DATA.panel(), "price", model=bc.Nested({"x": ["b0", "b2"]}), fixed={"nest[x]": 1.4})
    for decide in (
        lambda: fit.scenario(CUT),
        lambda: fit.best_prices({"b1": 1}),
        lambda: fit.elasticities(run="long"),
    ):
        with pytest.raises(bc.BrandChoiceError, match=r"`nest\[x\]` is above 1"):
            decide()
