"""The speed of plans, and the equilibrium beside pyblp's: `python benchmarks/plans.py [speed] [pyblp]`."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from demand import SODA, command
from forecasts import FORMULA, trips_of
from harness import header, row, seconds, timed

import brandchoice as bc

BY_ITEM = ("Prices for all items", "Delistings", "The best range")  # their work grows with the range


def deals_for(brands):
    kinds = [(0.1, "disp"), (0.2, "feat"), (0.3, "feat, disp")]
    rows = [(brand, off, flags, 20.0, 2 * off) for brand in brands for off, flags in kinds]
    return pl.DataFrame(rows, ["brand", "discount", "flags", "cost", "funding"], orient="row")


def tasks(demand, cost, folder):
    names, costs = demand.alternatives, ["--cost", cost]
    deals, size, cut = deals_for(names[:5]), len(names) * 3 // 5, bc.Change("price", names[0], scale=0.9)
    deals.write_csv(folder / "deals.csv")
    rules = ["--budget", 400, "--per-week", 2, "--gap", 1]
    return {
        "A 13-week calendar from 15 deals": (
            lambda: demand.plan(cost, deals, budget=400, per_week=2, gap=1),
            ["plan", folder / "deals.csv", *costs, *rules],
        ),
        "Prices for all items": (
            lambda: demand.best_prices(cost, largest_change=0.2),
            ["price", *costs, "--largest-change", 0.2],
        ),
        "Delistings": (lambda: demand.delistings(cost), ["delistings", *costs]),
        "The best range": (lambda: demand.best_range(cost, size), ["best-range", *costs, "--size", size]),
        "A new item": (
            lambda: demand.launch(bc.Item("new", names[0])),
            ["launch", "--name", "new", "--like", names[0]],
        ),
        "Coupons": (
            lambda: demand.coupons(cost, bc.Deal(names[0], 0.2)),
            ["coupons", *costs, "--brand", names[0], "--discount", 0.2],
        ),
        "Best replies": (
            lambda: demand.replies(cut, reply="best"),
            ["replies", "--change", f"price[{names[0]}]*=0.9", "--reply", "best"],
        ),
        "The equilibrium": (lambda: demand.equilibrium(cost), ["equilibrium", *costs]),
        "The report": (
            lambda: demand.report(folder / "page.html"),
            ["report", "--out", folder / "page.html"],
        ),
    }


def speed(folder):
    panels = {
        "Soda": trips_of(SODA),
        "5 items": bc.simulate("pantry", households=2500, brands=5),
        "20 items": bc.simulate("pantry", households=2500, brands=20),
    }
    files = folder / "demand.json", folder / "trips.parquet"
    header("Trips", "Task", "Python", "Command")
    for title, trips in panels.items():
        demand = bc.fit_demand(trips, FORMULA)
        demand.save(files[0]), trips.save(files[1])
        for name, (work, (verb, *arguments)) in tasks(demand, 1.3, folder).items():
            if title != "20 items" or name in BY_ITEM:
                ready = partial(demand.scenario, [], periods=1)
                times = timed(work, ready, 1e-9), command(verb, *files, *arguments, warm=False)
                row(title, name, *(seconds(each.seconds) for each in times))


def pyblp(_):
    """With these terms held, the model is one logit over the brands and buying nothing."""
    import pyblp

    pyblp.options.verbose = False
    trips = bc.simulate("pantry", households=500, brands=8)
    names, makers = trips.alternatives, np.arange(8) // 3
    fixed = {
        "incidence:value": 1.0,
        "incidence:sd(const)": 0.0,
        "quantity:sd(const)": 0.0,
        "quantity:price": 0.0,
    }
    fixed |= {f"quantity:const[{name}]": 0.0 for name in names[1:]}
    options = {"model": None, "base": names[0], "incidence": "value()", "quantity": "price", "fixed": fixed}
    demand = bc.fit_demand(trips, "price", **options)
    owned = {str(k): np.array(names)[makers == k].tolist() for k in set(makers)}
    ours = timed(lambda: demand.equilibrium(1.3, owned, largest_change=0.9, periods=1, paths=800))

    coef, today = demand.choice.coef, ours.result.prices["current"].to_numpy()
    constants = np.array([coef.get(f"const[{name}]", 0.0) for name in names])
    usual = trips.to_frame().group_by("brand").agg(pl.mean("price")).sort("brand")["price"].to_numpy()
    odds = np.exp(demand.incidence.coef["const"] + constants + coef["price"] * today)
    odds /= np.exp(constants + coef["price"] * usual).sum()
    products = {
        "market_ids": np.zeros(8),
        "firm_ids": makers,
        "prices": today,
        "shares": odds / (1 + odds.sum()),
    }
    problem = pyblp.Problem(pyblp.Formulation("0 + prices"), products | {"demand_instruments0": today})
    solved = problem.solve(beta=coef["price"], optimization=pyblp.Optimization("return"), method="1s")
    theirs = timed(lambda: solved.compute_prices(costs=np.full(8, 1.3)))
    gap = np.abs(ours.result.prices["price"].to_numpy() / theirs.result.ravel() - 1).max()
    header("Eight brands of three makers", "brandchoice", "pyblp", "Largest relative difference")
    row("Equilibrium prices", seconds(ours.seconds), seconds(theirs.seconds), f"{gap:.0e}")


if __name__ == "__main__":
    for task in sys.argv[1:] or ("speed", "pyblp"):
        with tempfile.TemporaryDirectory() as scratch:
            globals()[task](Path(scratch))
