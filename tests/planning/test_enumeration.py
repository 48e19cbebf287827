"""The searches against every calendar and every range, where there are few enough to try."""

from itertools import combinations, pairwise, product

import numpy as np
import polars as pl
import pytest

import brandchoice as bc
from brandchoice.demand.market import WeeklyMarket
from brandchoice.demand.prospect import prospect_of
from brandchoice.execution.households import Workers
from brandchoice.planning.deals import move_of
from brandchoice.planning.moves import Move, sales_in

WEEKS, AFTER, COSTS = 6, 3, {"A": 1.5, "B": 1.4, "C": 1.0}
DEALS = [bc.Deal("A", 0.25, ["disp"], cost=3, funding=0.6), bc.Deal("B", 0.15, ["disp"], cost=2, funding=0.2)]
ITEMS = list("ABCDEFGH")


def profits(demand, moves, costs, weeks, paths):
    """(moves, brands)."""
    with prospect_of(demand, None, Workers(), weeks, paths=paths) as prospect:
        units, takings = sales_in(WeeklyMarket(prospect))(moves).sum(axis=(2, 4)).swapaxes(0, 1)
    return takings - units * list(costs.values())


@pytest.fixture(scope="module")
def every_calendar(demand, thorough):
    """Without --thorough, only those with a clear week between a brand's deals."""
    weeks = [each for count in range(WEEKS + 1) for each in combinations(range(1, WEEKS + 1), count)]
    pairs = list(product([each for each in weeks if thorough or apart(each, 1)], repeat=2))
    entries = ([(t, deal) for deal, own in zip(DEALS, pair, strict=True) for t in own] for pair in pairs)
    moves, paths = (
        [move_of(each, list(COSTS), WEEKS + AFTER) for each in entries],
        None if thorough else 4_000,
    )
    found = profits(demand, moves, COSTS, WEEKS + AFTER, paths)
    return dict(zip(pairs, found - found[0], strict=True)), paths


def apart(weeks, gap):
    return all(later - first > gap for first, later in pairwise(weeks))


@pytest.mark.parametrize(
    ("rules", "allowed"),
    [
        ({}, lambda a, b: True),
        ({"budget": 11}, lambda a, b: 3 * len(a) + 2 * len(b) <= 11),
        ({"per_week": 1}, lambda a, b: not set(a) & set(b)),
        ({"gap": 2}, lambda a, b: apart(a, 2) and apart(b, 2)),
        (
            {"fixed": {3: DEALS}, "budget": 12},
            lambda a, b: 3 in a and 3 in b and 3 * len(a) + 2 * len(b) <= 12,
        ),
        ({"barred": {"A": [1, 6], "B": [2]}}, lambda a, b: not {1, 6} & set(a) and 2 not in b),
        ({"owner": ["A", "B"], "per_week": 1}, lambda a, b: not set(a) & set(b)),
    ],
)
def test_the_calendar_is_the_best_of_all(demand, every_calendar, rules, allowed, thorough):
    found, paths = every_calendar
    owned = np.isin(list(COSTS), rules.get("owner", list(COSTS)))
    gains = {
        (a, b): each @ owned - 3 * len(a) - 2 * len(b) for (a, b), each in found.items() if allowed(a, b)
    }
    rules = ({} if thorough else {"gap": 1}) | rules
    plan = demand.plan(COSTS, DEALS, periods=WEEKS, after=AFTER, paths=paths, **rules)
    chosen = tuple(tuple(plan.calendar.filter(alternative=name)["period"]) for name in "AB")
    print(list(rules), chosen, f"{plan.gain / max(gains.values()):.4f}")
    assert plan.gain == pytest.approx(gains[chosen])
    assert plan.gain >= 0.995 * max(gains.values()) > 0


@pytest.fixture(scope="module")
def every_range(thorough):
    trips = bc.simulate("pantry", households=200, weeks=30, brands=8, seed=3)
    makers = pl.DataFrame({"brand": ITEMS, "maker": list("xxxyyyzz")})
    trips = bc.read(trips.to_frame(), like=trips, attributes=makers)
    demand, paths = bc.fit_demand(trips, "price + loyalty()", model=None), None if thorough else 8_000
    costs = dict(zip(ITEMS, [1.5, 2.2, 1.6, 1.2, 1.9, 1.5, 2.0, 1.8], strict=True))
    ranges = [each for size in (8, 5, 4) for each in combinations(ITEMS, size)]
    found = profits(demand, [Move(listed=np.isin(ITEMS, each)) for each in ranges], costs, 8, paths).sum(
        axis=1
    )
    return demand, costs, dict(zip(ranges, found - found[0], strict=True)), paths


@pytest.mark.parametrize(
    ("size", "rules", "allowed"),
    [
        (4, {}, lambda kept: True),
        (5, {}, lambda kept: True),
        (4, {"keep": ["B", "C"]}, lambda kept: {"B", "C"} <= kept),
        (5, {"drop": "F"}, lambda kept: "F" not in kept),
        (4, {"at_least": {"maker": 1}}, lambda kept: all(kept & set(own) for own in ("ABC", "DEF", "GH"))),
    ],
)
def test_the_range_is_the_best_of_all(every_range, size, rules, allowed):
    demand, costs, found, paths = every_range
    gains = {kept: gain for kept, gain in found.items() if len(kept) == size and allowed(set(kept))}
    result, best = demand.best_range(costs, size, periods=8, paths=paths, **rules), max(gains.values())
    print(list(rules), result.kept, f"{result.gain / best:.4f}")
    assert result.gain == pytest.approx(gains[result.kept])
    assert result.gain >= best - 0.005 * abs(best)
