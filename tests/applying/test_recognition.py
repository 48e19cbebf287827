"""Which purchases were fitted, and which may serve as history."""

import functools
import logging

import numpy as np
import plain
import polars as pl
import pytest

import brandchoice as bc

DATA = plain.toy(4, households=40, length=12, tastes=1.0, ragged=False)
FRAME = DATA.frame().with_columns(pl.format("home{}", "hh").alias("hh"), day=pl.date(2024, 1, pl.col("trip")))
FORMULA, TRIP, FEW = "price + loyalty()", pl.col("trip"), pl.col("hh") < "home3"
ORDERS = {
    "weeks": {"time": "trip"},
    "dates": {"time": "day"},
    "numbers": {"occasion": "trip"},
    "restarted": {"occasion": "count"},
}


def panel_of(rows, order, choice="chosen"):
    frame = FRAME.filter(rows).with_columns(count=TRIP.rank("dense").over("hh"))
    frame = frame if choice else frame.drop("chosen")
    return bc.read(frame, household="hh", alternative="brand", choice=choice, **ORDERS[order])


@functools.cache
def fitted(order, formula=FORMULA):
    return bc.fit(panel_of(FEW & (TRIP <= 8), order), formula)


def probabilities(fit, rows):
    """From the whole of every history."""
    whole = panel_of(TRIP > 0, "weeks")
    return fit.predict(whole, history=False)["probability"].filter(whole.to_frame().select(rows).to_series())


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    "rows",
    [TRIP > 0, ~FEW, FEW & (TRIP > 8), FEW & (TRIP > 3)],
    ids=["all", "others", "later", "overlapping"],
)
def test_validation_scores_just_the_new_purchases_with_their_history(order, saved, rows, tmp_path):
    fit, history = fitted(order), {}
    if saved:
        fit.save(tmp_path / "fit.json")
        assert "home" not in (tmp_path / "fit.json").read_text(encoding="utf-8")
        fit, history = (
            bc.load(tmp_path / "fit.json"),
            {"history": fit.panel} if FRAME.filter(rows & FEW).height else {},
        )
    result = fit.validate(panel_of(rows, order), **history)
    expected = probabilities(fitted(order), rows & ~(FEW & (TRIP <= 8)) & (pl.col("chosen") == 1))
    assert "wasn't fitted on" in result.held_out
    assert result.scores.row(0)[1:3] == (len(expected), pytest.approx(expected.log().sum()))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    "rows", [FEW & (TRIP <= 6), FEW & TRIP.is_between(2, 7), (pl.col("hh") < "home2") & (TRIP <= 8)]
)
def test_part_of_the_fitted_data_is_never_called_held_out(order, rows, tmp_path):
    fitted(order).save(tmp_path / "fit.json")
    for fit in (fitted(order), bc.load(tmp_path / "fit.json")):
        assert "after refitting" in fit.validate(panel_of(rows, order)).held_out


def test_other_data_of_the_same_size_is_new():
    fit = bc.fit(panel_of(TRIP <= 6, "weeks"), FORMULA)
    assert fit.validate(panel_of(TRIP > 6, "weeks")).scores["occasions"][0] == fit.n_occasions


def test_a_fit_from_disk_knows_its_purchases(tmp_path):
    panel_of(TRIP <= 8, "weeks").save(tmp_path / "panel.parquet")
    fit = bc.fit(bc.scan(tmp_path / "panel.parquet", memory="1MB"), FORMULA)
    assert fit.validate(panel_of(TRIP > 0, "weeks")).scores["occasions"][0] == 40 * 4


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("rows", [TRIP == 9, TRIP > 8, TRIP > 3, TRIP.is_between(3, 7), TRIP <= 4])
def test_the_fitted_purchases_are_the_history_up_to_the_first_predicted(order, rows):
    fit, panel = fitted(order), panel_of(FEW & rows, order)
    for history in (None, fit.panel):
        np.testing.assert_allclose(
            fit.predict(panel, history=history)["probability"], probabilities(fit, FEW & rows)
        )


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("formula", [FORMULA, "loyalty()"])
def test_next_week_is_forecast_from_the_fitted_purchases(order, formula):
    fit = fitted(order, formula)
    found = fit.predict(panel_of(FEW & (TRIP == 9), order, choice=None))
    np.testing.assert_allclose(found["probability"], probabilities(fit, FEW & (TRIP == 9)))
    assert found["history"].unique().to_list() == [8]


@pytest.mark.parametrize("order", ORDERS)
def test_the_fitted_shelves_without_their_choices_get_no_history(order):
    fit, blind = fitted(order), panel_of(FEW & (TRIP <= 8), order, choice=None)
    assert fit.predict(blind).equals(fit.predict(blind, history=False))


def test_the_match_is_reported(caplog, tmp_path):
    fit, later = fitted("weeks"), panel_of(TRIP == 9, "weeks")
    with caplog.at_level(logging.INFO, "brandchoice"):
        assert fit.shares(later)["households_with_history"][0] == 23
        assert "23 of 40 households have earlier purchases in the fitted data" in caplog.text
        fit.save(tmp_path / "fit.json")
        bc.load(tmp_path / "fit.json").predict(later)
        assert "23 of these 40 households made earlier purchases" in caplog.text


def test_times_of_two_kinds_are_refused():
    with pytest.raises(bc.BrandChoiceError, match="holds numbers, but `day` here holds dates"):
        fitted("weeks").predict(panel_of(TRIP == 9, "dates"))


def test_a_scenario_on_later_data_carries_on_from_the_whole_history():
    fit, change = fitted("weeks"), bc.Change("price", "b1", scale=0.8)
    options = {"periods": 1, "shelves": "last", "tastes": False}
    tables = [
        fit.scenario(change, panel=panel_of(FEW & rows, "weeks"), **options).totals
        for rows in (TRIP == 9, TRIP <= 9)
    ]
    np.testing.assert_allclose(*(table["share_base", "share"] for table in tables))


@pytest.mark.parametrize(("role", "column"), [("time", "trip"), ("weight", "w"), ("alternative", "brand")])
def test_like_keeps_every_role_or_says_so(role, column):
    fit, frame = bc.fit(DATA.panel(), "price"), DATA.frame().filter(trip=1)
    with pytest.raises(bc.BrandChoiceError, match=f"had `{column}` as its `{role}`"):
        bc.read(frame.drop(column), like=fit)
    if role != "alternative":
        assert getattr(bc.read(frame.drop(column), like=fit, **{role: ""}).roles, role) is None
