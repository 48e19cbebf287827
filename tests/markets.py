"""Stores whose weekly prices may respond to shocks in demand that the data doesn't show."""

import numpy as np
import polars as pl

import brandchoice as bc

PRICE = -2.0
ROLES = {"household": "id", "time": "week", "alternative": "brand", "choice": "chosen"}


def market_frame(seed, response=0.5, shock=0.5, households=400, stores=10, weeks=20, noise=0.15):
    """Each household keeps to one store, and buys in half the weeks. Sellers raise the price by `response`
    times a `shock` that they see, and another, of size `noise`, is unrelated to anything."""
    random, shape = np.random.default_rng(seed), (stores, weeks, 3)
    cost, seen = random.normal(0, 0.25, shape), random.normal(0, shock, shape)
    feat, price = 1.0 * (random.random(shape) < 0.2), 2 + cost + response * seen + [0, 0.2, -0.2]
    utility = PRICE * price + 0.5 * feat + seen + random.normal(0, noise, shape) + [0, 0.4, -0.2]
    store, loyal, rows = np.arange(households) % stores, np.full((households, 3), 1 / 3), []
    for week in range(weeks):
        buying = np.flatnonzero(random.random(households) < 0.5)
        own = store[buying]
        chosen = np.eye(3)[
            (utility[own, week] + 2 * loyal[buying] + random.gumbel(size=(len(own), 3))).argmax(1)
        ]
        loyal[buying] += 0.3 * (chosen - loyal[buying])
        offers = {
            "chosen": chosen,
            "price": price[own, week],
            "cost": cost[own, week],
            "feat": feat[own, week],
        }
        keys = {"id": buying.repeat(3), "store": own.repeat(3), "brand": ["a", "b", "c"] * len(own)}
        rows.append(pl.DataFrame(keys | {name: x.ravel() for name, x in offers.items()} | {"week": week}))
    return pl.concat(rows).sort("id", "week", "brand")


def market_panel(seed, **options):
    return bc.read(market_frame(seed, **options), **ROLES)
