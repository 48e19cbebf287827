"""The simulation studies of Anderson (2002), §4.2, and one that it lacks."""

import math
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from brandchoice.data.panel import Panel
from brandchoice.estimation.opening import open_problem
from brandchoice.estimation.search.peaks import search
from brandchoice.estimation.specification import Specification
from brandchoice.execution.households import Workers
from brandchoice.execution.progress import Progress
from brandchoice.execution.threads import Threads
from brandchoice.simulation.synthetic import simulate

HOUSEHOLDS = 200
PURCHASES, BRANDS, WARMUPS = (8, 15), (6, 15), (3, 6)
MARKOV_WARMUP = 6  # the longest pre-period
# The paper leaves its pre-period unsaid: its length, whether it counts among the purchases, and its start.
READINGS = {
    "3 before, from the true state": (3, False, "state"),
    "6 before, from the true state": (6, False, "state"),
    "6 inside, from the true state": (6, True, "state"),
    "6 inside, from 1/J": (6, True, "uniform"),
}
BOUNDARY_CUTOFF = 2.705543454095404  # the 95% point of an even mix of χ²(0) and χ²(1)
SMOOTHED = {"one γ": "loyalty()", "free γ_pre": "loyalty(gamma_pre='free')"}


@dataclass(frozen=True)
class Cell:
    study: str
    purchases: int
    brands: int
    warmup: int
    true_gamma: float
    true_beta: float | None = None
    repeat: float | None = None

    def panel(self, seed: int) -> Panel:
        size: dict[str, Any] = {
            "households": HOUSEHOLDS,
            "brands": self.brands,
            "marketing": {},
            "seed": seed,
        }
        length = self.warmup + self.purchases
        if self.study == "markov":
            return simulate("markov", purchases=1 + length, repeat=self.repeat, **size)
        if self.study == "tastes":
            return simulate("tastes", purchases=length, **size)
        return simulate(purchases=length, loyalty=self.true_beta, gamma=self.true_gamma, **size)

    def methods(self, panel: Panel) -> Iterator[tuple[str, Panel, Specification]]:
        if self.study != "markov":
            extra = {"share start": "loyalty(start='share')"} if self.study == "tastes" else {}
            for name, formula in (SMOOTHED | extra).items():
                yield name, panel, Specification(formula, warmup=self.warmup)
            return
        yield "last brand", panel, Specification("loyalty(start='last')", warmup=self.warmup + 1)
        marked = _from_true_state(panel)
        position = np.arange(marked.n_occasions) % (self.warmup + self.purchases)
        for name, (warmup, inside, start) in READINGS.items():
            kept = np.flatnonzero(position < self.purchases + (0 if inside else warmup))
            formula = f"loyalty(start={start}, gamma_pre=0.7)"
            yield name, marked.select_occasions(kept), Specification(formula, warmup=warmup)


def _from_true_state(panel: Panel) -> Panel:
    """Turns each household's first purchase into a column `state` that marks that brand."""
    assert panel.choice is not None
    first = panel.household_start[:-1]
    bought = np.repeat(panel.choice[first], np.diff(panel.offer_start[panel.household_start]))
    marked = replace(panel, offers=pl.DataFrame({"state": panel.offer_alternative == bought}))
    return marked.select_occasions(np.delete(np.arange(panel.n_occasions), first))


def cells() -> list[Cell]:
    sizes = list(product(PURCHASES, BRANDS, WARMUPS))
    return [
        *(
            Cell("markov", *size, MARKOV_WARMUP, 0.0, math.log((size[1] - 1) * q / (1 - q)), q)
            for size in product(PURCHASES, BRANDS)
            for q in (0.6, 0.7, 0.8)
        ),
        *(
            Cell("smoothing", *size, *truth)
            for size in sizes
            for truth in product((0.5, 0.7, 0.9, 1.0), (1.0, 3.0, 4.0))
        ),
        *(Cell("tastes", *size, 1.0) for size in sizes),
    ]


def _run_cell(cell: Cell, seeds: range) -> list[dict[str, Any]]:
    rows = []
    for seed in seeds:
        for method, panel, specification in cell.methods(cell.panel(seed)):
            with open_problem(panel, specification, Workers(threads=1)) as problem:
                parameters = problem.likelihood.parameters
                best = search(problem, parameters.start, profiles=False).best
                at = parameters.position["loyalty.gamma"]
                found = {"method": method, "gamma": best.theta[at], "beta": None, "rejects_zero": None}
                if cell.study == "markov":
                    found["beta"] = float(problem.likelihood.report(best.theta)["loyalty"])
                    zero = np.where(np.arange(len(parameters)) == at, 0.0, best.theta)
                    lost = best.value - problem.solve(problem.climb(zero, [at])).value
                    found["rejects_zero"] = 2 * lost > BOUNDARY_CUTOFF
            rows.append(asdict(cell) | found)
    return rows


def run_studies(panels: int, seed: int = 0, processes: int | None = None) -> pl.DataFrame:
    """One row per simulated panel and method, with the γ of the best fit."""
    design = cells()
    seeds = [range(first, first + panels) for first in (seed * len(design) + np.arange(len(design))) * panels]
    rows: list[dict[str, Any]] = []
    # Fits this small spend much of their time in Python, so threads wouldn't help.
    pool = ProcessPoolExecutor(Threads(processes).count, multiprocessing.get_context("spawn"))
    try:
        with Progress() as progress:
            for done, part in enumerate(pool.map(_run_cell, design, seeds), 1):
                progress.show("Simulating", done / len(design))
                rows += part
    finally:
        pool.shutdown(cancel_futures=True)
    return pl.DataFrame(rows, infer_schema_length=None)


def summarise(results: pl.DataFrame, *by: str) -> pl.DataFrame:
    """Means with their Monte Carlo errors."""
    rate = pl.col("rejects_zero").mean()
    return results.group_by(*by, maintain_order=True).agg(
        panels=pl.len(),
        mean_gamma=pl.col("gamma").mean(),
        gamma_error=pl.col("gamma").std() / pl.len().sqrt(),
        beta_ratio=(pl.col("beta") / pl.col("true_beta")).median(),
        rejects_zero=rate,
        rejects_error=(rate * (1 - rate) / pl.len()).sqrt(),
    )
