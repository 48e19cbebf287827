"""A deal's true effect on households with a real pantry, beside what a model of their trips claims."""

from dataclasses import replace

import numpy as np

import brandchoice as bc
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
