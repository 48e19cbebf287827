"""Scenarios and prices against exact answers."""

import itertools
import json

import numpy as np
import plain
import polars as pl
import pytest

import brandchoice as bc
from brandchoice.cli.main import run

BRANDS, PRICES = ["A", "B", "C"], np.array([2.0, 2.5, 3.0])
CONSTANTS = np.array([0.0, 0.4, 0.9])


def known(formula, purchases=("AB", "CC"), **fixed):
    """A model with every coefficient given, on households that always face the same prices."""
    rows = [(h, brand) for h, bought in enumerate(purchases) for brand in bought]
    frame = pl.DataFrame(rows, ["id", "choice"], orient="row").with_columns(
        **{f"price.{b}": p for b, p in zip(BRANDS, PRICES, strict=True)}
    )
    fixed = {"price": -1.5, "const[B]": 0.4, "const[C]": 0.9} | fixed
    return bc.fit(bc.read(frame, household="id", choice="choice"), formula, fixed=fixed)


def logit(utility):
    return np.exp(utility) / np.exp(utility).sum(axis=-1, keepdims=True)


def enumerated(prices, beta=4.0, gamma=0.6):
    """(periods, 3) exact expected shares, summed over every sequence of choices."""
    shares = np.zeros(prices.shape)
    for past, path in itertools.product([(0, 1), (2, 2)], itertools.product(range(3), repeat=len(prices))):
        loyal, chance = np.full(3, 1 / 3), 0.5
        for t, j in enumerate((*past, *path), -2):
            chance *= logit(CONSTANTS - 1.5 * prices[t] + beta * loyal)[j] if t >= 0 else 1
            loyal = gamma * loyal + (1 - gamma) * np.eye(3)[j]
        shares[np.arange(len(prices)), path] += chance
    return shares


def column(table, name):
    return table[name].to_numpy().reshape(-1, 3)


def test_a_scenario_matches_exact_enumeration():
    fit = known("price + loyalty(gamma=0.6)", loyalty=4.0)
    changes = [
        bc.Change("price", "A", scale=0.7, periods=(1, 2)),
        bc.Change("price", "C", to=100, periods=(4, 4)),
    ]
    result = fit.scenario(changes, periods=5, costs={"A": 1.0}, paths=400_000)
    changes[1] = bc.Change("available", "C", to=0, periods=(4, 4))
    delisted = fit.scenario(changes, periods=5, paths=400_000)
    np.testing.assert_allclose(delisted.periods["share"], result.periods["share"], atol=1e-9)
    prices = np.tile(PRICES, (5, 1))
    base = enumerated(prices)
    prices[:2, 0], prices[3, 2] = 1.4, 100
    new = enumerated(prices)
    np.testing.assert_allclose(column(result.periods, "share_base"), base, atol=0.002)
    np.testing.assert_allclose(column(result.periods, "share_change"), new - base, atol=0.0015)
    np.testing.assert_allclose(column(result.periods, "revenue"), 2 * new * prices, atol=0.01)
    assert result.totals["profit"].to_list() == [
        pytest.approx(2 * new[:, 0] @ (prices[:, 0] - 1), rel=0.005),
        None,
        None,
    ]


def test_at_gamma_zero_a_scenario_is_the_markov_chain():
    fit = known("price + loyalty(gamma=0)", loyalty=2.0)
    result, state = fit.scenario(bc.Change("price", "B", add=-0.5), periods=30), np.array([0, 0.5, 0.5])
    transition = logit(CONSTANTS - 1.5 * (PRICES - [0, 0.5, 0]) + 2 * np.eye(3))
    expected = [state @ np.linalg.matrix_power(transition, t) for t in range(1, 31)]
    np.testing.assert_allclose(column(result.periods, "share"), expected, atol=0.005)

    def steady(scale):
        return np.linalg.matrix_power(logit(CONSTANTS - 1.5 * PRICES * [1, scale, 1] + 2 * np.eye(3)), 200)[0]

    long_run = fit.elasticities(run="long").filter(changed="B")["elasticity"]
    np.testing.assert_allclose(long_run, np.log(steady(1.001) / steady(1)) / 0.001, rtol=0.03)


def test_a_price_cut_lowers_the_reference_price_later():
    fit = known("price + loss(price, gamma=0.5)", **{"loss(price)": -2.0})
    shares = column(fit.scenario(bc.Change("price", "A", to=1.0, periods=(1, 1)), periods=3).periods, "share")
    np.testing.assert_allclose(shares, logit(CONSTANTS - 1.5 * PRICES + np.outer([1.5, -1, -0.5], [1, 0, 0])))


@pytest.mark.parametrize(
    "model",
    [
        None,
        bc.Nested({"x": ["b0", "b2"]}),
        bc.LatentClass(2, starts=4),
        bc.Mixed({"const": "normal", "price": "normal"}),
    ],
)
def test_the_first_period_is_the_one_step_prediction_with_its_interval(model):
    data = plain.toy(1, households=150, length=10, tastes=1.0, ragged=False)
    fit = bc.fit(data.panel(), "price + feat + loyalty()", model=model)
    later = data.frame().filter(trip=10).with_columns(trip=11)
    shelves, cheaper = (
        data.panel(f.with_columns(chosen=pl.col("brand") == "b0"))
        for f in (later, later.with_columns(price=pl.col("price") - (pl.col("brand") == "b1") * 0.5))
    )
    result = fit.scenario(bc.Change("price", "b1", add=-0.5), shelves=shelves, tastes=False)
    before, after = (fit.shares(each, history=data.panel())["share"] for each in (shelves, cheaper))
    np.testing.assert_allclose(result.totals["share_base"], before, atol=0.003)
    np.testing.assert_allclose(result.totals["share_change"], after - before, atol=0.001)
    own, lift = result.totals.row(1, named=True), fit.elasticities().row(5, named=True)
    relative = (own["share_change_high"] - own["share_change_low"]) / own["share_change"]
    assert relative == pytest.approx((lift["low"] - lift["high"]) / lift["elasticity"], rel=0.3)
    assert ("treats loyalty as causal" in str(result)) == (not fit.likelihood.by_household)


def test_static_prices_obey_the_markup_rule():
    result = known("price").best_prices({"A": 1.0, "B": 1.6}, bounds=(0.5, np.inf), periods=3, discount=0.1)
    prices = np.append(result.prices["price"], 3.0)
    shares = logit(CONSTANTS - 1.5 * prices)
    np.testing.assert_allclose(prices[:2] - [1.0, 1.6], 1 / (1.5 * shares[2]), rtol=1e-5)
    assert result.profit == pytest.approx(
        2 * shares[:2] @ (prices[:2] - [1.0, 1.6]) * (1 + 1 / 1.1 + 1 / 1.21)
    )
    assert result.optimality == "maximum"
    assert [note[:43] for note in result.notes] == ["This takes A to 2.54 (its highest was 2.00)"]


def test_dynamic_prices_match_a_dense_grid():
    result = known("price + loyalty(gamma=0.6)", loyalty=4.0).best_prices(
        {"B": 1.2}, bounds=(1, 4), periods=4, discount=0.05
    )
    grid = np.linspace(1.6, 2.8, 61)
    profits = [
        2 * (p - 1.2) * enumerated(np.tile([2.0, p, 3.0], (4, 1)))[:, 1] @ 1.05 ** -np.arange(4.0)
        for p in grid
    ]
    assert result.prices["price"][0] == pytest.approx(grid[np.argmax(profits)], abs=0.02)
    assert result.profit == pytest.approx(max(profits), rel=0.005)
    assert result.optimality == "maximum"
    assert "habit" not in " ".join(result.notes)  # it was stated, and not read from the data


def test_a_price_interval_matches_the_delta_method():
    fit = bc.fit(bc.simulate(loyalty=0, brands=3, marketing={"price": -2}), "price")
    row = fit.best_prices({"A": 1.8}, periods=8).prices.row(0, named=True)

    def best(coef):
        held = bc.fit(fit.panel, "price", fixed=dict(zip(fit.coef, coef, strict=True)))
        return held.best_prices({"A": 1.8}, periods=8).prices["price"].to_numpy()

    [slopes] = plain.derivative(best, np.array(list(fit.coef.values())), 0.02)
    assert row["high"] - row["low"] == pytest.approx(2 * 1.96 * np.sqrt(slopes @ fit.vcov @ slopes), rel=0.05)


def test_default_bounds_are_the_prices_seen_and_say_when_they_bind(catsup):
    result = bc.fit(catsup, "price + feat").best_prices(1.0, {"maker": "heinz"}, periods=2)
    assert result.prices["alternative"].to_list() == ["heinz41", "heinz32", "heinz28"]
    result = bc.fit(catsup, "price + feat").best_prices({"heinz32": 9.0}, periods=2)
    highest = catsup.to_frame().filter(alternative="heinz32")["price"].max()
    assert result.prices["price", "upper", "binds"].row(0) == (highest, highest, "upper")
    assert "upper bound binds for heinz32" in str(result)


@pytest.mark.parametrize(
    "change",
    [bc.Change("available", "A", to=0), bc.Change("price", ["A", "B", "C"], scale=1.2, periods=(2, 2))],
)
def test_a_fit_gives_no_money_where_buyers_would_walk_away(change):
    result = known("price").scenario(change, periods=3, costs=1.0)
    assert (
        result.totals["revenue", "profit", "profit_change", "revenue_change_low"].null_count().row(0)
        == (3,) * 4
    )
    assert result.totals["share_change", "revenue_base"].null_count().row(0) == (0, 0)
    assert "fit_demand" in str(result) and "profit without" not in str(result)


def test_deals_that_take_turns_keep_their_money():
    turns = [bc.Change("price", name, scale=0.8, periods=(k, k)) for k, name in enumerate("ABC", 1)]
    assert known("price").scenario(turns, periods=3).totals["revenue"].null_count() == 0


def test_an_outside_option_lets_every_brand_be_priced():
    frame = bc.simulate(brands=["A", "B", "none"], constants=[2, 2, 0], marketing={"price": -2.0}).to_frame()
    frame = frame.with_columns(price=pl.col("price") * (pl.col("brand") != "none"))
    fit = bc.fit(
        bc.read(frame, household="household", time="week", alternative="brand", choice="chosen"), "price"
    )
    assert fit.scenario(bc.Change("available", "A", to=0), periods=1).totals["revenue"].null_count() == 0
    assert len(fit.best_prices({"A": 0.5, "B": 0.5}, periods=1).prices) == 2


def test_pricing_all_but_a_sliver_is_refused():
    sliver = bc.fit(bc.simulate(brands=3, constants=[0, 0, -3.5], loyalty=0.0), "price")
    for fit, costs in ((known("price"), 1.0), (sliver, {"A": 0.5, "B": 0.5})):
        with pytest.raises(bc.BrandChoiceError, match=r"nobody can walk away.*fit_demand"):
            fit.best_prices(costs, bounds=(1, 5), periods=1)
    with pytest.raises(bc.BrandChoiceError, match="rises without end in the price of `A`"):
        known("price", price=-0.01).best_prices({"A": 1.0}, bounds=(1, np.inf), periods=1)


def test_decisions_are_shown_under_each_maximum():
    fit = bc.fit(bc.read("example:two-maxima"), "price + feat + loyalty()")
    change = bc.Change("feat", "A", to=1, periods=(1, 2))
    table = fit.scenario(change, paths=5000).by_maximum
    np.testing.assert_allclose(
        table.filter(maximum=1)["share_change"],
        fit.at(1).scenario(change, paths=5000, tastes=False).totals["share_change"],
    )
    assert fit.best_prices({"A": 1.5}, paths=5000, periods=6).by_maximum["maximum"].to_list() == [0, 1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bc.Change("price", "A"), "exactly one"),
        (lambda: bc.Change("prise", "A", to=1), "Did you mean `price`"),
        (lambda: bc.Change("price", "Z", to=1), "no alternative `Z`"),
        (lambda: bc.Change("price", "A", to=1, periods=(30, 31)), "only 26"),
        (lambda: bc.Change("available", BRANDS, to=0), "nothing to buy"),
    ],
)
def test_a_bad_change_is_explained(make, message):
    with pytest.raises(bc.BrandChoiceError, match=message):
        known("price").scenario(make())


def test_the_commands_from_a_saved_fit(tmp_path, capsys, cracker_fit):
    def printed(command, *arguments):
        assert (
            run([command, str(tmp_path / "fit.json"), "example:cracker", *map(str, arguments), "--json"]) == 0
        )
        return json.loads(capsys.readouterr().out)

    cracker_fit.save(tmp_path / "fit.json")
    assert printed("predict")["rows"] == cracker_fit.shares().to_dicts()
    assert printed("predict", "--out", tmp_path / "p.parquet")["rows"] == cracker_fit.predict().to_dicts()
    assert printed("elasticities")["rows"] == cracker_fit.elasticities().to_dicts()
    assert (
        printed("elasticities", "--lift", "--column", "feat")["rows"] == cracker_fit.lifts("feat").to_dicts()
    )
    assert printed("switching")["rows"] == cracker_fit.switching().to_dicts()
    assert (
        printed("validate", "--plot", tmp_path / "v.png")["scores"]
        == cracker_fit.validate().scores.to_dicts()
    )
    expected = cracker_fit.scenario(bc.Change("price", "nabisco", scale=0.9, periods=(1, 4)), paths=2000)
    assert (
        printed(
            "scenario", "--change", "price[nabisco]*=0.9@1-4", "--paths", 2000, "--plot", tmp_path / "s.png"
        )["totals"]
        == expected.totals.to_dicts()
    )
    expected = cracker_fit.best_prices({"private": 30}, bounds=(None, 90), paths=2000)
    assert (
        printed(
            "price",
            "--cost",
            "private=30",
            "--bounds",
            "private=:90",
            "--paths",
            2000,
            "--plot",
            tmp_path / "b.png",
        )["prices"]
        == expected.prices.to_dicts()
    )
    assert len(list(tmp_path.glob("*.png"))) == 3
