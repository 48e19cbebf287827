"""Models with tastes on real categories, and a wide range: `python benchmarks/tastes.py [WORD ...]`."""

import sys
import tomllib
from pathlib import Path

import numpy as np
import panels
import polars as pl
from forecasts import FORMULA, TABLES
from harness import alone, header, row, seconds, timed

import brandchoice as bc

TASTES = bc.Mixed({"const": "normal"})


def category(product_type, by, top):
    recipe = tomllib.loads((Path(__file__).parents[1] / "examples/ketchup.toml").read_text())
    recipe["products"]["keep"] = {"product_type": product_type}
    recipe["alternatives"] |= {"by": by, "top": top}
    return bc.prepare(recipe, TABLES)


def drinks():
    return category("SOFT DRINKS 12/18&15PK CAN CAR", ["manufacturer_id"], 4)


def yogurt():
    return category("YOGURT NOT MULTI-PACKS", ["manufacturer_id", "package_size"], 12)


def cereal():
    return category("KIDS CEREAL", ["product_id"], 40)


def wide_range(households=1000, purchases=15, offers=5, items=5000):
    """Half the shelves hold what the household bought last."""
    rng = np.random.default_rng(0)
    shape, rows = (households, purchases, offers), np.arange(households)
    item = (rng.integers(items, size=(*shape[:2], 1)) + np.arange(offers) * 37) % items
    price, chosen, loyal = rng.normal(2, 0.3, shape), np.zeros(shape, bool), np.zeros((households, items))
    for t in range(purchases):
        if t % 2:
            item[:, t] = (item[:, t - 1][chosen[:, t - 1]][:, None] + np.arange(offers) * (t + 37)) % items
        utility = 3 * loyal[rows[:, None], item[:, t]] - 1.5 * price[:, t] + rng.gumbel(size=shape[::2])
        chosen[rows, t, utility.argmax(axis=1)] = True
        loyal *= 0.75
        loyal[rows, item[:, t][chosen[:, t]]] += 0.25
    frame = panels.long(np.repeat(rows, purchases), chosen, price=price)
    return bc.read(frame.with_columns(brand=pl.Series(item.ravel())), **panels.ROLES)


def fitting(make, formula=FORMULA, **options):
    panel = make()
    timing = timed(lambda: bc.fit(panel, formula, **options).log_likelihood)
    return panel.n_occasions, len(panel.alternatives), timing


def elasticities(make):
    fit = bc.fit(make(), FORMULA, model=TASTES)
    return fit.n_occasions, len(fit.alternatives), timed(lambda: fit.elasticities()["elasticity"][0])


TASKS = {
    "Canned drinks, random constants": lambda: fitting(drinks, model=TASTES),
    "Canned drinks, its elasticities": lambda: elasticities(drinks),
    "Canned drinks, three classes": lambda: fitting(drinks, model=bc.LatentClass(3)),
    "Yogurt, random constants": lambda: fitting(yogurt, model=TASTES),
    "Yogurt, its elasticities": lambda: elasticities(yogurt),
    "Kids' cereal, random constants": lambda: fitting(cereal, model=TASTES),
    "Five offers among 5,000 items, proved": lambda: fitting(
        wide_range, "price + loyalty()", constants=False
    ),
}


def run(name):
    return TASKS[name]()


if __name__ == "__main__":
    header("Task", "Purchases", "Alternatives", "Time", "Peak MB", "Log-likelihood, or first elasticity")
    for name in TASKS:
        if any(word in name for word in sys.argv[1:] or [""]):
            purchases, count, timing = alone(run, name)
            took = seconds(timing.seconds)
            row(
                name, f"{purchases:,}", f"{count:,}", took, f"{timing.megabytes:,.0f}", f"{timing.result:.3f}"
            )
