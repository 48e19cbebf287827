"""Trips drawn from the demand model's own equations, step by step, and apart from the kernels that fit it."""

from dataclasses import replace

import numpy as np

from brandchoice.arrays import normalised
from brandchoice.data.panel import Panel
from brandchoice.simulation.pantry import Pantries
from brandchoice.terms.grid import Sample

INCIDENCE = {"const": -0.5, "value": 0.7, "stock": -1.0, "stock.half_life": 10.0, "sd(const)": 1.0}
QUANTITY = {
    "const": 1.7,
    "price": -0.8,
    "stock": -0.3,
    "stock.half_life": 10.0,
    "sd(const)": 0.4,
    "dispersion": 1.5,
}


def from_the_model(world: Pantries, trips: Panel) -> Panel:
    """The same trips and shelves, with other purchases. Loyalty and stock start with the data."""
    count, start, random = (
        len(trips.alternatives),
        trips.household_start,
        np.random.default_rng([world.seed, 3]),
    )
    shelf, elapsed = np.asarray(trips.shelf), Sample.of(trips).elapsed
    columns = {name: trips.offers[name].to_numpy().reshape(-1, count) for name in world.marketing}
    appeal = np.sum([slope * columns[name] for name, slope in world.marketing.items()], axis=0)
    usual = np.bincount(shelf, minlength=len(appeal)) @ appeal / len(shelf)
    liking = world.traits[0][trips.households.to_numpy() - 1]
    whether, amount = (
        stage["const"] + stage["sd(const)"] * random.normal(size=len(liking))
        for stage in (INCIDENCE, QUANTITY)
    )
    loyalty, stock = np.full(liking.shape, 1 / count), np.zeros(len(liking))
    choice, units = np.full(len(shelf), -1, np.int32), np.zeros(len(shelf), np.int32)
    for k in range(np.diff(start).max()):
        out = np.flatnonzero(np.diff(start) > k)
        at, fondness = start[out] + k, liking[out] + world.loyalty * loyalty[out]
        stock[out] *= 0.5 ** (elapsed[at] / INCIDENCE["stock.half_life"])
        value = normalised(fondness + appeal[shelf[at]], 1)[1] - normalised(fondness + usual, 1)[1]
        buys = random.logistic(size=len(out)) < whether[out] + INCIDENCE["value"] * value + INCIDENCE[
            "stock"
        ] * np.log1p(stock[out])
        out, at = out[buys], at[buys]
        choice[at] = (fondness[buys] + appeal[shelf[at]] + random.gumbel(size=(len(out), count))).argmax(
            axis=1
        )
        mean = np.exp(
            amount[out]
            + QUANTITY["price"] * columns["price"][shelf[at], choice[at]]
            + QUANTITY["stock"] * np.log1p(stock[out])
        )
        units[at] = 1 + random.negative_binomial(
            QUANTITY["dispersion"], 1 / (1 + mean / QUANTITY["dispersion"])
        )
        stock[out] += units[at]
        loyalty[out] = world.gamma * loyalty[out] + (1 - world.gamma) * np.eye(count)[choice[at]]
    return replace(trips, choice=choice, units=units, spend=units * columns["price"][shelf, choice])
