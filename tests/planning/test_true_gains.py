"""Plans made from a panel's trips, and then run on households whose real behaviour is known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from pantries import FORMULA, WEEKS, Future, world

import brandchoice as bc
from brandchoice.planning.deals import move_of
from brandchoice.planning.moves import Move
from brandchoice.planning.price_rules import PriceRules
from brandchoice.planning.prices import best_under
from brandchoice.planning.response import ROUGH_STEP, Prices
from brandchoice.planning.scheduling import Schedule
from brandchoice.simulation.pantry import STORES, Pantries

NAMES, HOUSEHOLDS = list("ABCD"), 1200
COST = np.array([1.5, 1.5, 1.0, 1.4])
REGULAR = world(0).regular


class Repriced(Pantries):
    """List prices have moved by up to 20% either way each quarter, until the last."""

    def deals(self, weeks):
        shelves, quarter = super().deals(weeks), np.arange(weeks)[::-1] // 13
        moves = np.random.default_rng(self.seed).uniform(0.8, 1.2, (quarter[0] + 1, STORES, 4))
        moves[0] = 1
        return shelves | {"price": (shelves["price"] * moves[quarter]).round(2)}


@cache
def fitted(seed, thorough, kind):
    options = {} if thorough else {"model": None, "prove": False}
    return bc.fit_demand(kind(**vars(world(seed, HOUSEHOLDS))).panel(WEEKS, NAMES), FORMULA, **options)


def futures(weeks, thorough):
    """One to search on, and one with other households to score on."""
    sizes = (40_000, 150_000) if thorough else (2_000, 12_000)
    return [Future(world(100 + k, size), weeks, HOUSEHOLDS) for k, size in enumerate(sizes)]


def costs_of(owned):
    cost = np.where(np.isin(NAMES, list(owned)), COST, np.nan)
    return cost, {name: cost[NAMES.index(name)] for name in owned}


def check(what, claimed, true, best, thorough):
    earned, claim = np.mean(true) / best, np.mean(claimed) / np.mean(true)
    print(f"{what}: earns {earned:.3f} of {best:.0f} (worst {min(true) / best:.3f}), claims {claim:.3f}")
    assert earned >= (0.9 if thorough else 0.75)
    assert claim == pytest.approx(1, abs=0.2 if thorough else 0.45)


@pytest.mark.parametrize(
    ("owned", "funding"), [pytest.param("ABCD", 0.5, marks=pytest.mark.thorough), ("A", 0.0)]
)
def test_a_calendar_earns_what_the_truth_would_allow(owned, funding, thorough):
    (cost, costs), periods = costs_of(owned), 13 if thorough else 4
    deals = [
        bc.Deal(brand, discount, flags, cost=5 + 15 * len(flags), funding=funding * discount / 0.2)
        for brand in owned
        for discount, flags in ((0.1, ["disp"]), (0.2, []), (0.25, ["disp"]))
    ]
    rules = {"budget": 15 * periods, "per_week": 2, "gap": 1}
    schedule, (search, future) = Schedule(NAMES, deals, periods, 8, **rules), futures(periods + 8, thorough)

    def true_gain(entries):
        return future.gain(schedule.move(entries), cost) - sum(deal.cost for _, deal in entries)

    plans = [
        fitted(seed, thorough, Pantries).plan(
            costs, deals, periods=periods, paths=None if thorough else 20_000, **rules
        )
        for seed in range(20 if thorough else 1)
    ]
    columns = ("period", "alternative", "discount", "flags", "cost", "funding")
    true = [
        true_gain([(t, bc.Deal(b, off, flags.split(), *money)) for t, b, off, flags, *money in rows])
        for rows in (each.calendar[columns].rows() for each in plans)
    ]
    best = true_gain(schedule.best(search, cost))
    check(f"calendar for {owned}", [each.gain for each in plans], true, best, thorough)


STEEP = pytest.mark.xfail(
    reason="above list price, these households' extra units fall to none, and exp can't"
)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("costs", "kind"),
    [
        ({"A": 1.5}, Pantries),
        ({"A": 1.5, "B": 1.5}, Pantries),
        ({"A": 0.8, "B": 1.8, "C": 1.2, "D": 1.6}, Pantries),
        ({"A": 0.8, "B": 1.8, "C": 1.2, "D": 1.6}, Repriced),
        pytest.param({"A": 2.0, "B": 2.0, "C": 1.5, "D": 2.0}, Repriced, marks=STEEP),
    ],
)
def test_prices_earn_what_the_truth_would_allow(costs, kind):
    owned, periods, at = "".join(costs), 26, list(range(len(costs)))
    cost = np.array([costs.get(name, np.nan) for name in NAMES])
    moving = Prices(at, 4, np.ones(periods, bool), np.ones(periods), ROUGH_STEP)
    highest = 1.2 if kind is Repriced else 1.0  # of the prices seen, over the regular ones
    rules = PriceRules(list(owned), REGULAR[at], 0.8 * REGULAR[at], highest * REGULAR[at], [])
    search, future = futures(periods, thorough=True)

    def true_gain(prices):
        return future.gain(moving.move(np.log(prices / REGULAR[at])), cost)

    found = [fitted(seed, True, kind).best_prices(costs, periods=periods) for seed in range(20)]
    true = [true_gain(each.prices["price"].to_numpy()) for each in found]
    best = true_gain(best_under(rules, moving, search, cost)[0])
    check(f"prices at {costs} for {kind.__name__}", [each.gain for each in found], true, best, thorough=True)


def test_targeted_coupons_beat_everyone_and_a_random_list(thorough):
    offer, (cost, costs) = bc.Deal("A", 0.2, cost=0.05), costs_of("A")
    move, gains = move_of([(t, offer) for t in range(1, 5)], NAMES, 12), []
    for seed in range(20 if thorough else 1):
        future, extra, repeats = Future(world(seed, HOUSEHOLDS), 12), np.zeros(HOUSEHOLDS), 30
        traits = future.homes.traits
        for luck in range(repeats):  # the same households, from the same pantries, with other luck
            future.homes = replace(future.homes, seed=1000 * (seed + 1) + luck)
            vars(future.homes)["traits"] = traits
            for sign, each in ((-1, Move()), (1, move)):
                household, _, brand, units, takings = future.purchases(each)
                np.add.at(extra, household, sign * np.nan_to_num(takings - cost[brand] * units) / repeats)
        found = fitted(seed, thorough, Pantries).coupons(costs, offer)
        chosen, net = found.households.filter("send")["household"].to_numpy() - 1, extra - offer.cost
        gains.append([net[chosen].sum(), net.mean() * len(chosen), net.sum(), found.gain])
    print("chosen, random, everyone, claimed:", np.mean(gains, axis=0).round(1))
    chosen, random, everyone, _ = np.array(gains).T
    assert (chosen > random).all() and chosen.mean() > everyone.mean()
