"""Weeks in which an alternative can't have been on sale anywhere in the chain."""

from itertools import groupby

import numpy as np
import polars as pl

from brandchoice.reading.receipts.audit import Audit

EXPECTED_SALES = 12  # at its usual share; chance misses so many six times in a million
RARE = 1e-3


def closed_weeks(lines: pl.DataFrame, names: list[str], audit: Audit) -> pl.DataFrame:
    """The `alternative` and `week` of each absence that its sales at other times make implausible."""
    weeks = lines["week"].unique().sort()
    sales = np.zeros((len(names), len(weeks)))
    np.add.at(sales, (lines["alternative"].to_numpy(), weeks.search_sorted(lines["week"]).to_numpy()), 1)
    closed, totals = np.zeros(sales.shape, dtype=bool), sales.sum(axis=0)
    for j in np.flatnonzero(sales.any(axis=1)):
        sold = np.flatnonzero(sales[j])
        for absent, members in groupby(range(len(weeks)), (sales[j] == 0).__getitem__):
            run = list(members)
            others = np.setdiff1d(np.arange(sold[0], sold[-1] + 1), run)
            if absent and _is_implausible(sales[j, others], totals[others], totals[run]):
                closed[j, run] = True
                audit.note(
                    f"Weeks closed: {names[j]} sells nothing from {weeks[run[0]]} to {weeks[run[-1]]}",
                    len(run),
                )
    alternatives, at = np.nonzero(closed)
    return pl.DataFrame({"alternative": alternatives, "week": weeks.gather(at)})


def _is_implausible(sales: np.ndarray, totals: np.ndarray, totals_in_run: np.ndarray) -> bool:
    """Both by its share, and by how often it has an empty week, as an item that sells only on deals does."""
    empty = (np.count_nonzero(sales == 0) + 0.5) / (len(sales) + 1)
    expected = sales.sum() / totals.sum() * totals_in_run.sum()
    return bool(expected >= EXPECTED_SALES and empty ** len(totals_in_run) < RARE)
