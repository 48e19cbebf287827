"""Calendars against scenarios and sums by hand, their rules, and their files."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest

import brandchoice as bc
from brandchoice.cli.main import run

COSTS, SMALL = {"A": 1.5, "B": 1.4, "C": 1.0}, {"periods": 4, "after": 2, "paths": 3000}
DEALS = [bc.Deal("A", 0.25, ["disp"], cost=3, funding=0.6), bc.Deal("B", 0.15, ["disp"], cost=2, funding=0.2)]


@pytest.fixture(scope="module")
def plan(demand):
    return demand.plan(COSTS, DEALS, gap=1, **SMALL)


def test_a_score_is_a_scenario_with_funding_and_costs(demand):
    week = {"periods": (2, 2)}
    changes = [bc.Change("price", "A", scale=0.75, **week), bc.Change("disp", "A", to=1, **week)]
    scenario, score = (
        demand.scenario(changes, periods=6, costs=COSTS, paths=3000),
        demand.score(COSTS, {2: DEALS[0]}, **SMALL),
    )
    sold = scenario.periods.filter(period=2, alternative="A")["units"].item()
    assert score.calendar["price", "units"].row(0) == pytest.approx((2.25, sold))
    assert score.current_profit == pytest.approx(scenario.total["profit_base"].item())
    assert score.profit == pytest.approx(scenario.total["profit"].item() + 0.6 * sold - 3)
    assert score.gain_interval[0] < score.gain < score.gain_interval[1]


def test_the_dip_after_the_last_week_counts(demand):
    short, long = (demand.score(COSTS, {4: DEALS[0]}, periods=4, after=each, paths=20_000) for each in (0, 6))
    assert long.gain < 0.95 * short.gain


def test_a_maker_counts_only_its_own_profit(demand):
    whole, own = (demand.score(COSTS, {1: DEALS[0]}, owner=each, **SMALL) for each in (None, "A"))
    assert own.gain == pytest.approx(whole.totals["profit_change"][0] - 3)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_saved_calendar_scores_the_same(demand, plan, suffix, tmp_path):
    bc.write_table(plan.calendar, tmp_path / f"calendar.{suffix}")
    again = demand.score(COSTS, tmp_path / f"calendar.{suffix}", **SMALL)
    assert again.gain == pytest.approx(plan.gain) and plan.gain > 0
    assert again.calendar["period", "alternative", "flags"].equals(
        plan.calendar["period", "alternative", "flags"]
    )


def test_a_calendar_as_people_write_it(demand, tmp_path):
    monday = demand.score(COSTS, {}, **SMALL).category["week"][1]
    wednesday = date.fromordinal(monday.toordinal() + 2)
    (tmp_path / "own.csv").write_text(
        f"Week;Brand;Discount;Flags;Cost;Funding\n{wednesday};a;25 %;DISP;3;0,6\n"
    )
    assert (
        demand.score(COSTS, tmp_path / "own.csv", **SMALL).gain
        == demand.score(COSTS, {2: DEALS[0]}, **SMALL).gain
    )


def test_deals_that_lose_money_are_left_out(demand):
    result = demand.plan(COSTS, bc.Deal("A", 0.4, cost=50), **SMALL)
    assert result.calendar.is_empty() and result.gain == 0
    assert "No deal" in str(result)


def test_it_says_when_it_leaves_the_data(demand):
    notes = " ".join(demand.score(COSTS, dict.fromkeys(range(1, 5), bc.Deal("A", 0.6)), **SMALL).notes)
    assert "A to 1.20 (its lowest was" in notes and "A is cut in 4 of 4 weeks" in notes
    assert not any(
        "seen" in note or "is cut" in note for note in demand.score(COSTS, {1: DEALS[0]}, **SMALL).notes
    )


@pytest.mark.parametrize(
    ("rules", "blamed", "spared"),
    [
        ({"fixed": {1: DEALS}, "per_week": 1, "budget": 99}, ["per_week", "A: 25%", "B: 15%"], "budget"),
        (
            {"fixed": {1: DEALS[0], 2: DEALS[0]}, "gap": 1, "per_week": 1},
            ["gap", "period 1", "period 2"],
            "per_week",
        ),
        ({"fixed": {1: DEALS[0], 3: DEALS[1]}, "budget": 2.5}, ["budget", "period 1"], "period 3"),
        ({"fixed": {2: DEALS[0]}, "barred": [2, 3]}, ["period 2 being `barred`", "fixed"], "period 3"),
    ],
)
def test_rules_in_conflict_are_named(demand, rules, blamed, spared):
    with pytest.raises(bc.BrandChoiceError, match="can't all hold") as caught:
        demand.plan(COSTS, DEALS, **rules, **SMALL)
    assert all(each in str(caught.value) for each in blamed) and spared not in str(caught.value)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"period": [9], "brand": ["A"], "discount": [0.2]}, "isn't a period from 1 to 4"),
        ({"period": [1], "brand": ["A"], "discount": [20]}, "Write 25% off as 0.25"),
        ({"period": [1, 1], "brand": ["A", "A"], "discount": [0.2, 0.1]}, "2 deals in period 1"),
        ({"period": [1], "brand": ["A"], "discont": [0.2]}, "Name it `discount`"),
        ({"period": [1], "brand": ["Z"], "discount": [0.2]}, "Z"),
        ({"period": [1], "brand": ["A"], "flags": ["feat"]}, "feat"),
        ({"brand": ["A"], "discount": [0.2]}, "needs a column `period`"),
        ({"week": [date(2020, 1, 6)], "brand": ["A"], "discount": [0.2]}, "isn't one of the weeks planned"),
    ],
)
def test_a_bad_calendar_is_refused(demand, table, message):
    with pytest.raises(bc.BrandChoiceError, match=message):
        demand.score(COSTS, pl.DataFrame(table), **SMALL)


def test_plans_are_the_same_from_disk_and_on_dask(demand, trips, plan, client, tmp_path):
    trips.to_frame().write_parquet(tmp_path / "trips.parquet")
    offer = bc.Deal("A", 0.15, cost=0.01)
    coupons = demand.coupons(COSTS, offer, **SMALL).households
    for where in (
        {"panel": bc.scan(tmp_path / "trips.parquet", like=demand), "threads": 1},
        {"client": client},
    ):
        assert demand.plan(COSTS, DEALS, gap=1, **SMALL, **where).gain == pytest.approx(plan.gain, rel=1e-9)
        other = demand.coupons(COSTS, offer, **SMALL, **where).households
        assert other["household"].to_list() == coupons["household"].to_list()
        np.testing.assert_allclose(other["extra_profit"], coupons["extra_profit"], rtol=1e-7)


def test_coupons_add_up_to_a_scenario_and_keep_to_the_budget(demand):
    result = demand.coupons(COSTS, bc.Deal("A", 0.15, cost=0.01), owner="A", budget=0.3, periods=2, after=4)
    cut = bc.Change("price", "A", scale=0.85, periods=(1, 2))
    scenario, table = demand.scenario(cut, periods=6, costs={"A": 1.5}), result.households
    assert table["extra_profit"].sum() == pytest.approx(scenario.total["profit_change"].item(), rel=0.15)
    during = (
        scenario.periods.filter(pl.col("period") <= 2, alternative="A")["units", "units_base"].sum().row(0)
    )
    assert table["units", "anyway"].sum().row(0) == pytest.approx(during, rel=0.05)
    assert table["send"].to_list() == [True] * 30 + [False] * 120
    assert result.gain == pytest.approx(table["extra_profit"][:30].sum() - 0.3)


def test_the_commands(demand, trips, plan, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    demand.save("demand.json"), demand.choice.save("fit.json"), trips.save("trips.parquet")
    deals = "brand,discount,flags,cost,funding\nA,0.25,disp,3,0.6\nB,0.15,disp,2,0.2\n"
    (tmp_path / "deals.csv").write_text(deals)
    shared = "--cost A=1.5 --cost B=1.4 --cost C=1 --periods 4 --paths 3000"

    def result(command, rest):
        assert run(f"{command} demand.json trips.parquet {rest} {shared} --json --plot p.svg".split()) == 0
        return json.loads(capsys.readouterr().out)

    small = {"periods": 4, "paths": 3000}
    assert result("plan", "deals.csv --gap 1 --after 2 --out c.xlsx")["gain"] == pytest.approx(plan.gain)
    assert result("score", "c.xlsx --after 2")["gain"] == pytest.approx(plan.gain)
    weeks = result("plan", "deals.csv --barred 1,2 --barred A=3 --after 2")["calendar"]
    assert weeks and all(row["period"] > (3 if row["alternative"] == "A" else 2) for row in weeks)
    prices = result("price", "--largest-change 0.3 --ending 0.49 --ending 0.99 --gap A,B=0.5: --order C,B")[
        "prices"
    ]
    assert prices[0]["price"] - prices[1]["price"] >= 0.5 - 1e-9
    assert result("best-range", "--size 2 --drop B")["kept"] == ["A", "C"]
    expected = {
        ("delistings", ""): demand.delistings(COSTS, **small),
        ("equilibrium", "--maker x=A,B"): demand.equilibrium(COSTS, {"x": ["A", "B"]}, **small),
        ("launch", "--name D --like A --value price*=0.9"): demand.launch(
            bc.Item("D", "A", scale={"price": 0.9}), costs=COSTS, **small
        ),
        ("replies", "--change price[A]*=0.9"): demand.replies(
            bc.Change("price", "A", scale=0.9), costs=COSTS, **small
        ),
        ("coupons", "--brand A --discount 0.1 --most 9"): demand.coupons(
            COSTS, bc.Deal("A", 0.1), most=9, **small
        ),
    }
    for arguments, each in expected.items():
        assert (
            run(f"{arguments[0]} demand.json trips.parquet {arguments[1]} {shared} --plot p.svg".split()) == 0
        )
        assert capsys.readouterr().out.strip() == str(each)
        assert json.dumps(each.to_dict(), allow_nan=False)
    assert run(f"plan demand.json trips.parquet deals.csv {shared} --out deals.csv".split()) == 2
    assert (tmp_path / "deals.csv").read_text() == deals
    assert run(f"delistings fit.json trips.parquet {shared}".split()) == 2
    assert "fit-demand" in capsys.readouterr().err
