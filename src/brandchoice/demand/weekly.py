"""What was on the shelves and what sold, week by week."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.data.calendar import week_names, weeks_of
from brandchoice.data.names import match
from brandchoice.data.panel import Panel
from brandchoice.demand.estimate import Stages
from brandchoice.demand.trips import STORE
from brandchoice.execution.households import Households
from brandchoice.terms.grid import Ahead, Grid, Sample

RECENT_WEEKS = 13  # that set regular prices
WEEKS_OF_TRIPS = 26  # that households repeat
WEEKS_ON_SALE = 2  # an item that has been on no shelf for so long has ended
FEWEST_WEEKS_IN_STORE = 4
NEAR_THE_TOP = 0.95  # of the 90th percentile; a lower price is a deal


@dataclass(frozen=True)
class Weekly:
    """Sums are by the trips' weights."""

    weeks: pl.DataFrame  # week, trips, and its first and last `time`
    sales: pl.DataFrame  # week, alternative, units, purchases, spend
    shelves: pl.DataFrame  # week, alternative, offered, and for the k-th column its sum, least and most
    prices: pl.DataFrame  # week, store, alternative, price, trips
    columns: tuple[str, ...]
    price: str | None

    @classmethod
    def of(cls, columns: tuple[str, ...], price: str | None, trips: Sample) -> Weekly:
        panel = trips.panel
        weight, units = (
            np.ones(panel.n_occasions) if panel.weight is None else panel.weight,
            np.asarray(panel.units),
        )
        time = panel.occasions[str(panel.roles.time)]
        table = pl.DataFrame(
            {"week": weeks_of(panel), "store": stores_of(panel), "shelf": panel.shelf, "trips": weight}
        )
        spend = np.full(len(units), np.nan) if panel.spend is None else panel.spend
        sales = table.select(
            "week", alternative=panel.choice, units=weight * units, purchases="trips", spend=weight * spend
        )
        places = (
            table.with_row_index()
            .group_by("week", "store", "shelf")
            .agg(pl.col("index").min(), pl.sum("trips"))
        )
        like = places["index"].to_numpy().astype(np.int64)
        grid = Ahead.of(Grid(trips, np.zeros(1, np.int64)), like, np.array([len(like)]))
        price = price and match(price, panel.variable_names)
        names = (*columns, *filter(None, [price]))
        slot, at = np.nonzero(grid.offered)
        offers = places[at].with_columns(
            alternative=slot, **{f"x{k}": grid.current(name)[slot, at] for k, name in enumerate(names)}
        )
        stats = {
            f"{how}{k}": (pl.col(f"x{k}") * (pl.col("trips") if how == "sum" else 1))
            for k in range(len(names))
            for how in ("sum", "least", "most")
        }
        seen = pl.col(f"x{len(columns)}").round_sig_figs(6) if price else pl.lit(0.0)
        return cls(
            table.select("week", "trips", first=time, last=time),
            sales.filter(pl.col("alternative") >= 0).cast({"alternative": pl.Int64}),
            offers.select("week", "alternative", offered="trips", **stats),
            offers.select("week", "store", "alternative", "trips", price=seen),
            names,
            price,
        )._summed()

    def _summed(self) -> Weekly:
        starts = pl.selectors.starts_with
        sums = [pl.col("offered").sum(), starts("sum").sum(), starts("least").min(), starts("most").max()]
        recent = self.prices.filter(pl.col("week") > pl.col("week").max() - RECENT_WEEKS)
        return replace(
            self,
            weeks=self.weeks.group_by("week")
            .agg(pl.sum("trips"), pl.min("first"), pl.max("last"))
            .sort("week"),
            sales=self.sales.group_by("week", "alternative").sum(),
            shelves=self.shelves.group_by("week", "alternative").agg(sums),
            prices=recent.group_by("week", "store", "alternative", "price").sum(),
        )

    def __add__(self, other: Weekly) -> Weekly:
        names = ("weeks", "sales", "shelves", "prices")
        joined: dict[str, Any] = {
            name: pl.concat([getattr(self, name), getattr(other, name)], how="vertical_relaxed")
            for name in names
        }
        return replace(self, **joined)._summed()

    @property
    def last_week(self) -> int:
        return self.weeks["week"][-1]

    def named(self, weeks: Ints) -> pl.Series:
        return week_names(weeks, pl.concat([self.weeks["first"], self.weeks["last"]]))

    def table(self, name: str, weeks: Ints, count: int) -> Floats:
        """(weeks, J) a column of `sales` or `shelves`, with 0 where it has no row."""
        frame = (self.sales if name in self.sales else self.shelves).filter(
            pl.col("week").is_in(weeks.tolist())
        )
        table = np.zeros((len(weeks), count))
        table[np.searchsorted(weeks, frame["week"].to_numpy()), frame["alternative"].to_numpy()] = frame[
            name
        ].to_numpy()
        return table

    def trips_in(self, weeks: Ints) -> Floats:
        return (
            pl.Series(weeks).replace_strict(self.weeks["week"], self.weeks["trips"], default=0.0).to_numpy()
        )

    @property
    def typical_weeks(self) -> Ints:
        """The recent ones, without any at either end that the data has only a part of."""
        weeks = np.arange(max(self.weeks["week"][0], self.last_week - WEEKS_OF_TRIPS), self.last_week + 1)
        trips = self.trips_in(weeks)
        whole = np.flatnonzero(trips >= 0.75 * np.median(trips[trips > 0]))
        return weeks[whole[0] : whole[-1] + 1][-WEEKS_OF_TRIPS:]

    def on_sale(self, count: int) -> Bools:
        weeks = np.arange(self.last_week - WEEKS_ON_SALE, self.last_week) + 1
        return self.table("offered", weeks, count).sum(axis=0) > 0

    @property
    def promotions(self) -> list[str]:
        """The columns that some alternative has at 0 on some shelves, and above that on others."""
        ends = self.shelves.group_by("alternative").agg(
            pl.selectors.starts_with("least").min(), pl.selectors.starts_with("most").max()
        )
        turned_on = (
            ((ends[f"least{k}"] == 0) & (ends[f"most{k}"] > 0)).any() for k in range(len(self.columns))
        )
        return [
            name for name, found in zip(self.columns, turned_on, strict=True) if found and name != self.price
        ]

    def regular_prices(self) -> pl.DataFrame:
        """store, alternative, price and trips. A store has its own only if stores' prices differ, and enough
        of its weeks were seen."""
        seen = self.prices.filter(pl.col("trips") > 0)
        chain = _regular(seen, "alternative").select("alternative", chain="price")
        differ = seen.select(pl.col("price").n_unique().over("week", "alternative").median()).item() > 1
        own = _regular(seen, "store", "alternative").join(chain, "alternative")
        price = pl.when(differ & (pl.col("weeks") >= FEWEST_WEEKS_IN_STORE)).then("price").otherwise("chain")
        return own.select("store", "alternative", "trips", price=price).sort("store", "alternative")

    def cuts(self) -> pl.DataFrame:
        """For each alternative, the `share` of recent shelves on which it was cut, and their mean `depth`."""
        regular = self.regular_prices().select("store", "alternative", regular="price")
        paid = pl.col("price") / pl.col("regular")
        cut = pl.col("trips") * (paid < NEAR_THE_TOP)
        return (
            self.prices.join(regular, ["store", "alternative"])
            .filter(pl.col("regular") > 0)
            .group_by("alternative")
            .agg(share=cut.sum() / pl.sum("trips"), depth=(cut * (1 - paid)).sum() / cut.sum())
            .fill_nan(None)
        )


def _regular(seen: pl.DataFrame, *keys: str) -> pl.DataFrame:
    def quantile(share: float, among: pl.Expr) -> pl.Expr:
        weight = pl.col("trips") * among
        return pl.col("price").filter(weight.cum_sum() >= (share - 1e-9) * weight.sum()).first()

    undiscounted = pl.col("price") >= NEAR_THE_TOP * quantile(0.9, pl.lit(1))
    return (
        seen.sort("price")
        .group_by(keys)
        .agg(pl.sum("trips"), weeks=pl.n_unique("week"), price=quantile(0.5, undiscounted))
    )


def stores_of(panel: Panel) -> pl.Series:
    name = match(STORE, panel.occasions.columns)
    return (
        panel.occasions[name].cast(pl.String).fill_null("")
        if name
        else pl.repeat("", panel.n_occasions, eager=True)
    )


def marketing_columns(stages: Stages, price: str | None) -> tuple[str, ...]:
    """The numbers in the model that differ from shelf to shelf, apart from the price."""
    designs = stages.choice.design, stages.later[1].likelihood.design
    survey, levels = designs[0].survey, {label for each in designs for label in each.survey.levels}
    steady = {*survey.by_occasion, *survey.by_alternative, *survey.brand_columns}
    names = {
        name
        for each in designs
        for name in each.columns
        if name not in steady and not {name, f"C({name})"} & levels
    }
    return tuple(sorted(name for name in names if not (price and match(price, [name]))))


def weekly_of(stages: Stages, trips: Households, price: str) -> Weekly:
    return trips.sum(partial(Weekly.of, marketing_columns(stages, price), price))
