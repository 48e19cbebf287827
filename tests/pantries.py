"""A deal's true effect on households with a real pantry, beside what a model of their trips claims."""

from dataclasses import replace

import numpy as np

import brandchoice as bc
from brandchoice.planning.moves import Move, profit_of
from brandchoice.simulation.pantry import SETTLING_WEEKS, Pantries

FORMULA = "price + disp + loyalty()"
MARKETING = {"price": -1.4, "disp": 0.4}
WEEKS, AHEAD = 52, 10


def deal_on(brand):
    return [
        bc.Change("price", brand, scale=0.75, periods=(1, 1)),
        bc.Change("disp", brand, to=1, periods=(1, 1)),
    ]


def world(seed, households=1200, stockpiling=True, drift=0.0):
    return Pantries(households, np.zeros(4), MARKETING, 2.0, 0.7, 0.6, stockpiling, drift, seed)


def true_change(homes, households=40_000):
    """(weeks, brands) units per household, among many more like these."""
    homes = replace(homes, households=households)
    home, plain, deal = homes.history(WEEKS)[0], homes.plain_shelves(AHEAD), homes.plain_shelves(AHEAD)
    deal["price"][0, :, 0] *= 0.75
    deal["disp"][0, :, 0] = 1
    units = np.zeros((AHEAD, 4))
    for sign, shelves in ((-1, plain), (1, deal)):
        trips = homes.live(home, shelves, SETTLING_WEEKS + WEEKS)[1]
        np.add.at(units, (trips["day"] // 7, trips["choice"]), sign * trips["units"])
    return units / households


def claimed_change(homes, **options):
    trips = homes.panel(WEEKS, list("ABCD"))
    result = bc.fit_demand(trips, FORMULA, **options).scenario(deal_on("A"), periods=AHEAD)
    return result.periods["units_change"].to_numpy().reshape(AHEAD, 4) / homes.households


def headlines(change):
    """The lift in the deal's week, the brand's total gain, and the category's net gain."""
    return np.array([change[0, 0], change[:, 0].sum(), change.sum()])


class Future:
    """The weeks after the data, as they would really go. Called with moves, it gives their sales in the form
    that the searches take, scaled to so many households."""

    def __init__(self, homes, weeks, scaled_to=None):
        self.homes, self.weeks, self.home = homes, weeks, homes.history(WEEKS)[0]
        self.scale = (scaled_to or homes.households) / homes.households

    def purchases(self, move):
        """Each one's household, week, brand, units and takings."""
        shelves = self.homes.plain_shelves(self.weeks)
        if move.scale is not None:
            shelves["price"] *= move.scale[:, None]
        for name, on in move.flags.items():
            shelves[name] += on[:, None]
        trips = self.homes.live(self.home, shelves, SETTLING_WEEKS + WEEKS)[1]
        household, day, brand, units = (each[trips["units"] > 0] for each in trips.values())
        takings = shelves["price"][:, 0] + (0 if move.funding is None else move.funding)
        return household, day // 7, brand, units, units * takings[day // 7, brand]

    def __call__(self, moves):
        sales = np.zeros((len(moves), 2, self.weeks, 4, 1))
        for own, (_, week, brand, *measures) in zip(sales, map(self.purchases, moves), strict=True):
            for table, measure in zip(own, measures, strict=True):
                np.add.at(table[..., 0], (week, brand), measure)
        return sales * self.scale

    def gain(self, move, cost):
        before, after = profit_of(self([Move(), move]), cost)[:, 0]
        return after - before
