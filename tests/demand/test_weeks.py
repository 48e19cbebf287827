"""Scenarios, elasticities and forecasts, against their own sums and against the receipts."""

import json

import numpy as np
import polars as pl
import pytest
from pantries import FORMULA, deal_on
from polars.testing import assert_frame_equal

import brandchoice as bc
from brandchoice.cli.main import run

ROLES = {
    "household": "household",
    "alternative": "brand",
    "choice": "chosen",
    "time": "date",
    "units": "units",
}
SMALL = {"periods": 6, "paths": 8000}


def test_units_and_money_are_those_of_real_weeks(demand, trips):
    total = demand.scenario([], shelves="sampled", costs=1.0, **SMALL).total.row(0, named=True)
    assert total["units"] / 6 == pytest.approx(trips.units.sum() / 30, rel=0.1)
    assert total["revenue"] / total["units"] == pytest.approx(trips.spend.sum() / trips.units.sum(), rel=0.02)
    assert total["profit"] == pytest.approx(total["revenue"] - total["units"]) and total["units_change"] == 0


def test_a_deals_sources_add_up(demand):
    result = demand.scenario(deal_on("A"), **SMALL)
    change = result.periods["units_change"].to_numpy().reshape(6, 3)
    expected = [change[0, 0], -change[0, 1:].sum(), -change[1:].sum(), change.sum()]
    np.testing.assert_allclose(result.sources["units"][:4], expected)
    assert min(expected) > 0
    assert result.prices["price"].to_list() == pytest.approx([3.0, 2.8, 2.0])
    first = result.periods.row(0, named=True)
    assert first["revenue"] == pytest.approx(0.75 * 3.0 * first["units"])


def test_buyers_can_walk_away(demand):
    for change in (bc.Change("available", "A", to=0), bc.Change("price", ["A", "B", "C"], scale=1.2)):
        assert demand.scenario(change, **SMALL).total["units_change_high"][0] < 0
    assert demand.scenario(bc.Change("available", ["A", "B", "C"], to=0), **SMALL).total["units"][0] == 0


def test_a_change_can_be_for_some_stores_or_households(demand, trips):
    def effect(where):
        return demand.scenario(bc.Change("price", "A", scale=0.8, where=where), **SMALL).totals[
            "units_change"
        ][0]

    ids = trips.households.to_list()
    for one, other in (
        ({"store": [1, 2, 3]}, {"store": [4, 5, 6, 7, 8]}),
        ({"household": ids[:40]}, {"household": ids[40:]}),
    ):
        assert 0 < effect(one) < effect(other) and effect(one) + effect(other) == pytest.approx(effect(None))
    with pytest.raises(bc.BrandChoiceError, match="`store` `99`"):
        effect({"store": 99})


def test_stated_regular_prices_are_a_lasting_change(demand):
    stated = demand.scenario([], prices={"A": 3.3}, periods=1).totals["units"]
    changed = demand.scenario(bc.Change("price", "A", to=3.3), periods=1).totals["units"]
    np.testing.assert_allclose(stated, changed, rtol=0.01)


def test_elasticities_are_those_of_a_small_change(demand):
    table = demand.elasticities().filter(changed="A")
    np.testing.assert_allclose(table["choice"] + table["incidence"] + table["quantity"], table["elasticity"])
    moved = demand.scenario(bc.Change("price", "A", scale=1.02), periods=1, shelves="sampled").totals
    slopes = np.log(moved["units"] / moved["units_base"]) / np.log(1.02)
    np.testing.assert_allclose(table["elasticity"], slopes, rtol=0.2, atol=0.2)


def test_validation_sees_no_held_out_purchase(trips):
    frame = trips.to_frame()
    late = pl.col("date") > pl.date(2026, 6, 21)
    results = [
        bc.fit_demand(bc.read(each, **ROLES), FORMULA, model=None, period=(None, "2026-06-21")).validate()
        for each in (frame, frame.with_columns(units=pl.col("units") * (1 + late)))
    ]
    assert_frame_equal(*(each.units.drop("actual") for each in results))
    assert results[0].units["actual"].sum() == frame.filter(late & (pl.col("chosen") == 1))["units"].sum()
    units, errors = results[0].units, dict(results[0].errors["method", "brand"].rows())
    assert errors["forecast"] == pytest.approx(
        (units["forecast"] - units["actual"]).abs().sum() / units["actual"].sum()
    )
    beaten = min(errors.values()) < errors["forecast"]
    assert ("is beaten by" if beaten else "beats both") in str(results[0])


def test_disk_and_dask_agree_with_memory(trips, tmp_path, client):
    trips.to_frame().sample(fraction=1, shuffle=True, seed=0).write_parquet(tmp_path / "trips.parquet")
    roles = ROLES | {"occasion": "occasion"} if "occasion" in trips.to_frame() else ROLES

    def answers(data, **where):
        demand = bc.fit_demand(data, FORMULA, model=None, prove=False, **where)
        found = demand.scenario(deal_on("A"), **SMALL, **where).periods, demand.elasticities(**where)
        return [demand.incidence.tidy(), demand.quantity.tidy(), *found]

    expected = answers(bc.read(tmp_path / "trips.parquet", **roles), threads=1)
    dataset = bc.scan(tmp_path / "trips.parquet", memory="8MB", **roles)
    for found in (answers(dataset, threads=3), answers(dataset, client=client)):
        for one, other in zip(found, expected, strict=True):
            assert_frame_equal(one, other, rel_tol=1e-5, abs_tol=1e-5)


def test_a_saved_model_gives_the_same_answers(demand, trips, tmp_path):
    demand.save(tmp_path / "demand.json")
    loaded = bc.load(tmp_path / "demand.json")
    assert str(loaded) == str(demand) and loaded.to_dict() == demand.to_dict()
    assert_frame_equal(*(each.scenario(deal_on("A"), trips, **SMALL).periods for each in (loaded, demand)))
    with pytest.raises(bc.BrandChoiceError, match="a loaded model holds none"):
        loaded.validate()
    content = json.loads((tmp_path / "demand.json").read_text(encoding="utf-8"))
    (tmp_path / "cut.json").write_text(json.dumps(content | {"theta_vcov": [[1.0]]}), encoding="utf-8")
    with pytest.raises(bc.BrandChoiceError, match="don't belong"):
        bc.load(tmp_path / "cut.json")


def test_the_commands(trips, demand, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    trips.save("trips.parquet")
    demand.save("demand.json")
    files = ["demand.json", "trips.parquet"]
    assert (
        run(
            [
                "scenario",
                *files,
                "--change",
                "price[A]*=0.75@1",
                "--where",
                "store=1,2",
                "--plot",
                "deal.png",
                "--json",
            ]
        )
        == 0
    )
    expected = demand.scenario(bc.Change("price", "A", scale=0.75, periods=(1, 1), where={"store": [1, 2]}))
    assert json.loads(capsys.readouterr().out)["total"][0]["units_change"] == pytest.approx(
        expected.total["units_change"][0]
    )
    assert (
        run(["validate", *files, "--weeks", "4", "--plot", "weeks.svg"]) == run(["elasticities", *files]) == 0
    )
    assert "Held out: the 4 weeks" in capsys.readouterr().out
    assert run(["fit-demand", "trips.parquet", "price", "--incidence", "value()", "--quantity", "price"]) == 0
    assert f"{trips.n_occasions:,} trips by 150 households in 30 weeks" in capsys.readouterr().out
