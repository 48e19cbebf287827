"""Households with a real pantry, which they eat from daily. It isn't of the form that `fit_demand` fits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from brandchoice.arrays import Floats, Ints, normalised
from brandchoice.data.arrays import bounds, changes
from brandchoice.data.panel import Origin, Panel, Roles
from brandchoice.reading.read import read

FIRST_MONDAY = np.datetime64("2026-01-05")
SETTLING_WEEKS = 26  # before the data begin, so that pantries and habits are under way
STORES = 8
DEAL_RATE = 0.2  # of a brand's weeks in a store
SHELF_EFFECT = 0.7  # of a better shelf on the log odds of buying
SUPPLY_EFFECT = 0.9  # of each week's supply at home, against them
DEAL_UNITS = 2.5  # extra units that a stockpiler takes, per unit of the share off
NEEDS_MEMORY = 0.92  # from one week to the next, where needs drift


@dataclass(frozen=True)
class Home:
    """Each household's state (H, ...)."""

    stock: Floats
    loyalty: Floats
    need: Floats  # the log of what it uses now, over what it usually does


@dataclass(frozen=True)
class Pantries:
    """Their luck depends only on the seed and the day, so two futures differ only by their shelves."""

    households: int
    constants: Floats  # (J)
    marketing: Mapping[str, float]
    loyalty: float
    gamma: float
    tastes: float
    stockpiling: bool
    drift: float
    seed: int

    @cached_property
    def regular(self) -> Floats:
        return np.resize([3.0, 2.8, 2.0, 2.6, 2.4, 3.2], len(self.constants))

    @cached_property
    def traits(self) -> tuple[Floats, Floats, Floats, Ints]:
        """Each household's liking (H, J), daily use, daily chance of a trip, and store."""
        random, count = np.random.default_rng([self.seed, 0]), self.households
        # A dearer brand is a better one, so that shares are even but for the constants.
        liking = self.constants - 0.8 * self.marketing.get("price", 0.0) * self.regular
        liking = liking + self.tastes * random.normal(size=(count, len(self.regular)))
        return (
            liking,
            random.lognormal(-2.5, 0.6, count),
            random.beta(5, 18, count),
            random.integers(STORES, size=count),
        )

    def deals(self, weeks: int) -> dict[str, Any]:
        """Each column (weeks, stores, J). Flags mostly go with cuts."""
        random, shape = np.random.default_rng([self.seed, 1]), (weeks, STORES, len(self.regular))
        cut = random.random(shape) < DEAL_RATE
        price = (self.regular * (1 - cut * random.uniform(0.1, 0.35, shape))).round(2)
        flags = (name for name in self.marketing if name != "price")
        return {"price": price} | {
            name: 1.0 * (random.random(shape) < np.where(cut, 0.5, 0.06)) for name in flags
        }

    def plain_shelves(self, weeks: int) -> dict[str, Floats]:
        shape = (weeks, STORES, len(self.regular))
        return {name: np.zeros(shape) for name in self.marketing} | {"price": np.zeros(shape) + self.regular}

    def live(
        self, home: Home, shelves: Mapping[str, Floats], first_week: int
    ) -> tuple[Home, dict[str, np.ndarray]]:
        """Through the weeks of `shelves`. Returns each trip's household, day, choice and units."""
        (liking, use, shopping, store), count = self.traits, len(self.regular)
        stock, loyalty, need, trips = home.stock.copy(), home.loyalty.copy(), home.need, []
        appeal = sum((slope * shelves[name] for name, slope in self.marketing.items()), 0 * shelves["price"])
        plain = self.marketing.get("price", 0.0) * self.regular
        for day in range(7 * len(shelves["price"])):
            week, random = day // 7, np.random.default_rng([self.seed, 2, 7 * first_week + day])
            if day % 7 == 0:
                need = NEEDS_MEMORY * need + self.drift * math.sqrt(1 - NEEDS_MEMORY**2) * random.normal(
                    size=len(need)
                )
            out = np.flatnonzero(random.random(len(use)) < shopping)
            fondness, rate = liking[out] + self.loyalty * loyalty[out], use[out] * np.exp(need[out])
            utility = fondness + appeal[week, store[out]]
            urge = np.log(rate / shopping[out]) + SHELF_EFFECT * (
                normalised(utility, 1)[1] - normalised(fondness + plain, 1)[1]
            )
            urge += 0.5 - SUPPLY_EFFECT * stock[out] / (7 * rate) if self.stockpiling else -0.7
            buys = random.logistic(size=len(out)) < urge
            choice = (utility + random.gumbel(size=utility.shape)).argmax(axis=1)
            share_off = 1 - shelves["price"][week, store[out], choice] / self.regular[choice]
            extra = np.maximum(
                0.45 * (rate / 0.08) ** 0.5 + DEAL_UNITS * share_off * (1 if self.stockpiling else 0.4), 1e-9
            )
            units = buys * (
                1 + np.floor(np.log(random.random(len(out))) / -np.log1p(1 / extra)).astype(np.int32)
            )
            stock[out] += units
            loyalty[out[buys]] = (
                self.gamma * loyalty[out[buys]] + (1 - self.gamma) * np.eye(count)[choice[buys]]
            )
            stock = np.maximum(stock - use * np.exp(need), 0.0)
            trips.append((out, np.full(len(out), day), np.where(buys, choice, -1), units))
        columns = map(np.concatenate, zip(*trips, strict=True))
        return Home(stock, loyalty, need), dict(
            zip(("household", "day", "choice", "units"), columns, strict=True)
        )

    def history(self, weeks: int) -> tuple[Home, dict[str, np.ndarray], dict[str, Floats]]:
        """The state at the end of so many weeks of data, with their trips and shelves."""
        count, shelves = len(self.regular), self.deals(SETTLING_WEEKS + weeks)
        home = Home(
            np.zeros(self.households), np.full((self.households, count), 1 / count), np.zeros(self.households)
        )
        home = self.live(home, {name: each[:SETTLING_WEEKS] for name, each in shelves.items()}, 0)[0]
        shelves = {name: each[SETTLING_WEEKS:] for name, each in shelves.items()}
        return *self.live(home, shelves, SETTLING_WEEKS), shelves

    def panel(self, weeks: int, names: Sequence[str]) -> Panel:
        _, trips, shelves = self.history(weeks)
        order = np.argsort(trips["household"], kind="stable")
        household, day, choice, units = (each[order] for each in trips.values())
        store, cells = self.traits[3][household], weeks * STORES
        offers = {"shelf": np.repeat(np.arange(cells), len(names)), "brand": np.tile(names, cells)}
        offers |= {name: each.ravel() for name, each in shelves.items()}
        listed = read(offers, household="shelf", alternative="brand", alternatives=names)
        start, shelf = bounds(changes(household)), day // 7 * STORES + store
        return replace(
            listed,
            households=pl.Series("household", household[start[:-1]] + 1),
            household_start=start,
            shelf=shelf,
            choice=choice.astype(np.int32),
            units=units.astype(np.int32),
            spend=units * shelves["price"].reshape(cells, -1)[shelf, choice],
            occasions=pl.DataFrame({"date": FIRST_MONDAY + day, "store": store + 1}),
            roles=Roles(
                "household", "chosen", alternative="brand", time="date", units="units", spend="spend"
            ),
            origin=Origin(),
        )
