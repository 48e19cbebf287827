"""What a new item would sell, and whom it would take that from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from brandchoice.applying.lookup import data_of
from brandchoice.arrays import Floats
from brandchoice.decisions.items import Entry, Item, check_item
from brandchoice.decisions.scenarios import measure_blocks, measures_table, share_measures
from brandchoice.decisions.tastes import BESIDE, basis_of
from brandchoice.display.result import Block, Result
from brandchoice.display.tables import amount, span
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.uncertainty import with_interval
from brandchoice.execution.households import Workers
from brandchoice.reading.groups import Data
from brandchoice.simulation.market import Outlook, horizon_of

NEW_DEMAND = "New to the category"


@dataclass(frozen=True, repr=False)
class Launch(Result):
    """What `launch` found. A `Fit` measures shares of purchases, and a `Demand` units and money.

    Attributes:
        item: Its name.
        horizon: What the figures cover, in words.
        periods, totals: As in a scenario, with the item as the last alternative.
        sources: The `share` of the item's sales that comes from each other alternative, with 95% intervals.
            A `Demand` also has those that are new to the category.
        notes: What the figures rest on.
    """

    item: str
    horizon: str
    periods: pl.DataFrame
    totals: pl.DataFrame
    sources: pl.DataFrame
    notes: tuple[str, ...]

    def headline(self) -> str:
        """What it would sell, in words."""
        row, (source, share) = self.totals.row(-1, named=True), self.sources.sort("share").row(-1)[:2]
        sold = (
            f"sell {amount(row['units'])} units ({span(row['units_low'], row['units_high'])})"
            if "units" in row
            else f"have {row['share']:.1%} of purchases ({row['share_low']:.1%} to {row['share_high']:.1%})"
        )
        whence = "new to the category" if source == NEW_DEMAND else f"taken from {source}"
        return f"Over {self.horizon}, {self.item} would {sold}. The largest part, {share:.0%}, is {whence}."

    def blocks(self) -> list[Block]:
        rows = [
            [name, f"{share:.1%}", f"{low:.1%} to {high:.1%}"]
            for name, share, low, high in self.sources.rows()
        ]
        return [
            f"With and without {self.item}, over {self.horizon}, with 95% intervals for the change:",
            *measure_blocks(self.totals, ("share", "units", "revenue", "profit")),
            (["Taken from", "Share", "95% interval"], rows),
            *self.notes,
        ]


def launch(
    fit: Estimate,
    item: Item,
    panel: Data | None = None,
    *,
    periods: int = 26,
    shelves: Outlook = "sampled",
    paths: int | None = None,
    seed: int = 0,
    tastes: bool = True,
    threads: int | None = None,
    client: Any = None,
) -> Launch:
    """Forecasts a new alternative's share of purchases. It starts with no loyalty of its own, but shares in
    any loyalty to its attributes.

    Args:
        fit: The fitted model.
        item: The new `Item`.
        panel: Data from `read` or `scan`. By default, that which was fitted.
        periods: How many purchases each household makes.
        shelves, paths, seed, tastes, threads, client: As for `scenario`.

    Example:
        >>> fit.launch(bc.Item("lite", like="nabisco", scale={"price": 1.1}), periods=8, tastes=False)
    """
    data_of(fit, panel)
    workers, entry = Workers(threads, client), Entry.of(check_item(item), [fit.likelihood.design], None)
    with horizon_of(fit, panel, workers, periods, shelves, paths, seed) as horizon:
        basis, runs = basis_of(fit, panel, tastes, workers), []
        for for_errors in (False, True):
            with basis.market(horizon, for_errors) as market:
                runs.append(market.run(*entry.edits())[:, 0])
    names = pl.DataFrame({"alternative": [*fit.alternatives, item.name]})
    steps = pl.DataFrame({"period": range(1, horizon.periods + 1)})
    sums = [each.sum(axis=1) for each in runs]
    return Launch(
        item.name,
        f"each household's next {horizon.periods} purchases",
        measures_table(
            steps.join(names, how="cross", maintain_order="left_right"), *map(share_measures, runs)
        ),
        measures_table(names, *map(share_measures, sums)),
        sources_of(item, fit.alternatives, *sums)[:-1],
        tuple(note for note in basis.notes if note != BESIDE),
    )


def sources_of(item: Item, names: Sequence[str], sold: Floats, draws: Floats) -> pl.DataFrame:
    """From sales (without or with, J + 1, R). The last row is what is new to the category."""
    if not sold[1, -1].all():
        raise BrandChoiceError(
            f"`{item.name}` would be stocked where `{item.like}` is, and that is on none of these shelves."
        )

    def parts(runs: Floats) -> Floats:
        taken = (runs[0] - runs[1])[:-1] / np.maximum(runs[1, -1], 1e-300)
        return np.vstack([taken, 1 - taken.sum(axis=0)])

    return with_interval({"source": [*names, NEW_DEMAND]}, "share", parts(sold), parts(draws).std(axis=1))
