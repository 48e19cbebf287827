"""Prices and equilibria against a logit's algebra, and their rules against enumeration."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.optimize import fsolve

import brandchoice as bc

COSTS, REGULAR = {"A": 1.5, "B": 1.4, "C": 1.0}, np.array([3.0, 2.8, 2.0])
COST, SMALL = np.array(list(COSTS.values())), {"periods": 2, "paths": 2000}


@pytest.fixture(scope="module")
def logit(trips):
    """With these held, it is one logit over the brands and buying nothing."""
    fixed = {"incidence:value": 1.0, "incidence:sd(const)": 0.0, "quantity:sd(const)": 0.0}
    fixed |= {"quantity:price": 0.0, "quantity:const[B]": 0.0, "quantity:const[C]": 0.0}
    return bc.fit_demand(
        trips, "price", model=None, base="A", incidence="value()", quantity="price", fixed=fixed
    )


def shares(logit, prices):
    """Of trips, from the coefficients alone."""
    coef, frame = logit.choice.coef, logit.panel.to_frame()
    constants = np.array([0, coef["const[B]"], coef["const[C]"]])
    usual = frame.group_by("brand").agg(pl.mean("price")).sort("brand")["price"].to_numpy()
    odds = np.exp(logit.incidence.coef["const"] + constants + coef["price"] * prices)
    odds /= np.exp(constants + coef["price"] * usual).sum()
    return odds / (1 + odds.sum(axis=-1, keepdims=True))


def markups(logit, same):
    def residuals(prices):
        return (prices - COST) * -logit.choice.coef["price"] * (1 - same @ shares(logit, prices)) - 1

    return fsolve(residuals, REGULAR, xtol=1e-12)


@pytest.mark.parametrize(
    ("makers", "same"),
    [(None, np.eye(3)), ({"acme": ["A", "B"]}, np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]]))],
)
def test_the_equilibrium_solves_the_markup_equations(logit, makers, same):
    result = logit.equilibrium(COSTS, makers, **SMALL)
    assert result.settled
    np.testing.assert_allclose(result.prices["price"], markups(logit, same), rtol=1e-5)
    low, price, high = result.prices["low", "price", "high"].to_numpy().T
    margin = 1.96 * logit.choice.se["price"] / -logit.choice.coef["price"] * (price - COST)
    np.testing.assert_allclose((high - low) / 2, margin, rtol=0.3)


def test_one_owner_sets_the_monopolys_prices(logit):
    result = logit.best_prices(COSTS, largest_change=0.5, **SMALL)
    np.testing.assert_allclose(result.prices["price"], markups(logit, np.ones((3, 3))), rtol=1e-4)


def test_best_replies_follow_the_first_order_conditions(logit):
    result, slope = (
        logit.replies(bc.Change("price", "A", scale=0.7), reply="best", **SMALL),
        logit.choice.coef["price"],
    )
    implied = REGULAR + 1 / (slope * (1 - shares(logit, REGULAR)))
    np.testing.assert_allclose(result.prices["cost"], implied[1:], rtol=1e-4)
    prices = np.append(2.1, result.prices["price"])
    np.testing.assert_allclose(
        (prices + 1 / (slope * (1 - shares(logit, prices))))[1:], implied[1:], rtol=1e-4
    )
    assert (prices[1:] < REGULAR[1:]).all()


def test_a_matched_cut_is_a_cut_by_all(demand):
    cut = {"scale": 0.9, "periods": (1, 1)}
    result = demand.replies(bc.Change("price", "A", **cut), **SMALL)
    every = demand.scenario(bc.Change("price", list(COSTS), **cut), **SMALL)
    np.testing.assert_allclose(result.scenario.totals["units"], every.totals["units"])
    assert result.scenario.totals["units_change"][0] < result.alone.totals["units_change"][0]


def test_replies_that_do_not_settle_say_so(logit, monkeypatch):
    monkeypatch.setattr("brandchoice.planning.games.MOST_TURNS", 1)
    monkeypatch.setattr("brandchoice.planning.games.Game._reply", lambda self, response, u, k: 0.1 - u[::-1])
    result = logit.equilibrium(COSTS, **SMALL)
    assert not result.settled and "didn't settle" in str(result)


@pytest.mark.parametrize(
    ("rules", "allowed"),
    [
        ({}, lambda a, b, c: True),
        ({"order": ["A", "C"]}, lambda a, b, c: a <= c),
        ({"gaps": {("A", "B"): (0.5, 1.0)}}, lambda a, b, c: 0.49 < a - b < 1.01),
        ({"bounds": {"B": (2.9, 3.6)}}, lambda a, b, c: 2.9 <= b <= 3.6),
    ],
)
def test_prices_with_endings_are_the_best_of_all(logit, rules, allowed):
    ended = (np.arange(5)[:, None] + [0.29, 0.49, 0.99]).ravel()
    grid = product(*(ended[np.abs(ended / each - 1) <= 0.3] for each in REGULAR))
    points = np.array([each for each in grid if allowed(*each)])
    best = points[((points - COST) * shares(logit, points)).sum(axis=1).argmax()]
    result = logit.best_prices(COSTS, largest_change=0.3, endings=[0.29, 0.49, 0.99], **rules, **SMALL)
    np.testing.assert_allclose(result.prices["price"], best)


@pytest.mark.parametrize("shelves", ["regular", "sampled"])
def test_the_gain_compares_like_with_like(demand, shelves):
    options = {"periods": 6, "paths": 8000, "shelves": shelves}
    result = demand.best_prices({"A": 1.5}, **options)
    current, price = result.prices["current", "price"].row(0)
    total = demand.scenario(bc.Change("price", "A", scale=price / current), costs={"A": 1.5}, **options).total
    assert (result.current_profit, result.profit + result.optimism) == pytest.approx(
        total["profit_base", "profit"].row(0)
    )
    assert demand.best_prices({"A": 1.5}, largest_change=0, **options).gain == pytest.approx(0, abs=1e-9)


def test_by_default_prices_stay_among_those_seen(demand):
    dear = {"A": 2.7}
    usual, free = (demand.best_prices(dear, largest_change=each, **SMALL) for each in (None, 0.3))
    assert usual.prices["price", "binds"].row(0) == (pytest.approx(3.0), "upper")
    assert free.prices["price"][0] > 3.2 and "only guessing" in " ".join(free.notes)


def test_price_rules_in_conflict_are_named(demand):
    with pytest.raises(bc.BrandChoiceError, match="can't all hold") as caught:
        demand.best_prices(COSTS, largest_change=0.1, order=["A", "C"], gaps={("A", "B"): (0, None)}, **SMALL)
    message = str(caught.value)
    assert "`order` of A and C" in message and "`largest_change` of 0.1" in message and "gap" not in message


def test_delisting_accounts_for_every_unit(demand):
    result = demand.delistings(COSTS, periods=6, paths=4000)
    total = demand.scenario(bc.Change("available", "B", to=0), periods=6, costs=COSTS, paths=4000).total
    row = result.items.filter(alternative="B").row(0, named=True)
    assert (row["units_change"], row["profit_change"]) == pytest.approx(
        total["units_change", "profit_change"].row(0)
    )
    assert row["walk_away"] + result.destinations.filter(delisted="B")["share"].sum() == pytest.approx(1)
    assert 0 < row["walk_away_low"] < row["walk_away"] < 1
    assert result.items["profit_change"].is_sorted(descending=True)
    with pytest.raises(bc.BrandChoiceError, match=r"a `size` of 1.*`keep` A.*`keep` B"):
        demand.best_range(COSTS, 1, keep=["A", "B"], **SMALL)


def test_a_new_item_follows_the_logit(logit):
    result, before = logit.launch(bc.Item("D", like="A"), **SMALL), shares(logit, REGULAR)
    after = np.append(before, before[0]) / (1 + before[0])
    scale = result.totals["units_base"][0] / before[0]
    np.testing.assert_allclose(result.totals["units"], scale * after, rtol=1e-6)
    np.testing.assert_allclose(result.sources["share"], [*before, 1 - before.sum()], rtol=1e-6)
