"""A thousand products, from receipts to a delisting ranking: `python benchmarks/large_category.py [STOCKED]`.

Each of 20 stores carries STOCKED of the products, 100 by default. Times run from the tables on disk.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from harness import alone, header, peak_megabytes, row, seconds

PRODUCTS, STORES, HOUSEHOLDS, WEEKS, PURCHASES = 1000, 20, 10_000, 52, 200_000
FORMULA = "price + feat + loyalty() + shrunk(maker, size)"
KEYS = {"product": "product", "store": "store"}
RECIPE = {
    "receipts": {"file": "lines.parquet", "household": "household", "week": "week", "basket": "basket"}
    | {"quantity": "quantity", "spend": "spend", **KEYS},
    "products": {"file": "products.parquet", "product": "product", "keep": {"category": "ours"}},
    "alternatives": {"by": ["product", "maker", "size"]},
    "prices": {"file": "shelves.parquet", "week": "week", "price": "price", **KEYS},
    "promotions": {"file": "shelves.parquet", "week": "week", "flags": {"feat": "feat"}, **KEYS},
    "stock": {"file": "stock.parquet", **KEYS},
}


def write_tables(folder, stocked):
    """Each household shops once a week in its own store. Price is -1.5, and loyalty 4 with γ = 0.75."""
    rng = np.random.default_rng(0)
    maker, size = rng.integers(40, size=PRODUCTS), rng.integers(5, size=PRODUCTS)
    usual = 2 + 0.4 * size + rng.uniform(0, 0.5, PRODUCTS)
    appeal = rng.normal(0, 0.8, 40)[maker] + 0.6 * size + rng.normal(0, 0.5, PRODUCTS)
    order = np.argsort(rng.random((STORES, PRODUCTS)) - (np.arange(PRODUCTS) % STORES == np.c_[:STORES]))
    stock, store = order[:, :stocked], np.arange(HOUSEHOLDS) % STORES
    loyal, lines, shelves = np.zeros((HOUSEHOLDS, stocked)), [], []
    for week in range(1, WEEKS + 1):
        feat = rng.random(stock.shape) < 0.08
        price = np.round(usual[stock] * (1 - feat * 0.1 - 0.2 * (rng.random(stock.shape) < 0.1)), 2)
        cells = {"store": np.repeat(range(STORES), stocked), "product": stock.ravel(), "week": week}
        shelves.append(pl.DataFrame(cells | {"price": price.ravel(), "feat": feat.ravel().astype(int)}))
        utility = (appeal[stock] - 1.5 * price + 0.5 * feat)[store] + 4 * loyal
        pick = (utility + rng.gumbel(size=loyal.shape)).argmax(axis=1)
        buys, units = (
            rng.random(HOUSEHOLDS) < PURCHASES / HOUSEHOLDS / WEEKS,
            1 + rng.poisson(0.3, HOUSEHOLDS),
        )
        loyal[buys] *= 0.75
        loyal[buys, pick[buys]] += 0.25
        trip = {
            "household": np.arange(HOUSEHOLDS),
            "basket": np.arange(HOUSEHOLDS) * 100 + week,
            "week": week,
        }
        bought = {
            "product": np.where(buys, stock[store, pick], PRODUCTS),
            "spend": price[store, pick] * units,
        }
        lines.append(pl.DataFrame(trip | bought | {"store": store, "quantity": units}))
    products = {"product": range(PRODUCTS + 1), "category": ["ours"] * PRODUCTS + ["rest"]}
    products |= {"maker": [f"m{k}" for k in [*maker, 0]], "size": [f"s{k}" for k in [*size, 0]]}
    tables = {"lines": pl.concat(lines), "shelves": pl.concat(shelves), "products": pl.DataFrame(products)}
    for name, table in (tables | {"stock": shelves[0].select("store", "product")}).items():
        table.write_parquet(folder / f"{name}.parquet")


def stages(folder):
    import brandchoice as bc

    def stage(name, work, finding):
        start = time.perf_counter()
        found = work()
        row(name, seconds(time.perf_counter() - start), f"{peak_megabytes():,.0f}", finding(found))
        return found

    def estimates(fit):
        shown = (f"{name} {fit.coef[name]:.3f}" for name in ("price", "loyalty", "loyalty.gamma"))
        shown = [*shown, f"sd {fit.specification.terms.shrinkage.sd}"]
        return f"{', '.join(shown)}; within {fit.upper_bound - fit.log_likelihood:.3f} of the bound"

    panel = stage("`prepare`", lambda: bc.prepare(RECIPE, folder), lambda p: f"{p.n_occasions:,} purchases")
    fit = stage("The fit, proved", lambda: bc.fit(panel, FORMULA), estimates)
    stage("Elasticities", fit.elasticities, lambda table: f"{len(table):,} pairs")
    stage("Delistings", lambda: fit.delistings(0.2, 1.5), lambda table: f"{len(table):,} items")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_tables(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 100)
        header("Stage", "Time", "Peak MB so far", "Result")
        alone(stages, Path(scratch))
