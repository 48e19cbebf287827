"""Tables by product, store and week, and the receipt lines that they cover."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from brandchoice.reading.receipts.audit import Audit
from brandchoice.reading.receipts.products import Category
from brandchoice.reading.receipts.recipe import Prices, Promotions, Receipts, Stock
from brandchoice.reading.receipts.tables import COUNT, Rows, Source
from brandchoice.reading.receipts.weeks import is_daily, table_weeks, weeks_in

BUSY = 12  # rows a week, from which a week with none is no accident
STEADY = 2 / 3  # of weeks with rows; a table with fewer lists its deals in bursts


@dataclass(frozen=True)
class ShelfTable:
    source: Source
    section: Prices | Promotions | Stock
    receipts: Receipts
    category: Category

    def is_weekly(self) -> bool:
        week = self.section.week
        return week is not None and not is_daily(weeks_in(self.source.tally(week), week, self.receipts))

    @cached_property
    def _tally(self) -> Rows:
        return self.source.tally(self.section.week, self.section.store)

    def _places(self, rows: Rows, lines: pl.DataFrame) -> dict[str, pl.Series]:
        week, store, places = self.section.week, self.section.store, {}
        if week:
            places["week"] = table_weeks(rows, week, self.receipts, lines["week"])
        if store:
            places["store"] = rows.keys(store, lines["store"])
        return places

    def read(self, lines: pl.DataFrame, *columns: str) -> tuple[Rows, pl.DataFrame]:
        """The category's rows, and the `product`, `week` and `store` of each as the receipts give them."""
        section = self.section
        rows, products = self.category.rows_in(
            self.source, section.product, [section.week, section.store, *columns]
        )
        if section.store:
            rows.column(section.store).require_values()
        return rows, pl.DataFrame({"product": products} | self._places(rows, lines))

    def alternatives(self, lines: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
        """Those with a product in the table, by week and store if it has them."""
        listed = self.read(lines)[1].join(members.select("product", "alternative"), "product")
        return listed.drop("product").unique()

    def covered(self, lines: pl.DataFrame, title: str, audit: Audit, unit: str = "line") -> pl.DataFrame:
        """Drops the stores and weeks that the table lacks: there, silence says nothing."""
        if not (self.section.week or self.section.store):
            return lines
        tally = self._tally
        cells = pl.DataFrame(self._places(tally, lines) | {"rows": tally.frame[COUNT]})
        if self.section.store:
            lines = audit.keep(
                lines, pl.col("store").is_in(cells["store"].implode()), f"store not in the {title}", unit
            )
        if not self.section.week:
            return lines
        span = pl.col("week").is_between(pl.lit(cells["week"].min()), pl.lit(cells["week"].max()))
        lines = audit.keep(lines, span, f"week before or after the {title}", unit)
        weeks = pl.concat([cells["week"], lines["week"]]).n_unique()
        gap = _in_gap(lines, cells.with_columns(store=pl.lit("")), weeks, by_store=False)
        if self.section.store:
            gap |= _in_gap(lines, cells, weeks, by_store=True)
        lines = audit.keep(lines, ~gap, f"a gap in the {title}", unit)
        quiet = ~lines["week"].is_in(cells["week"].implode())
        if isinstance(self.section, Stock):
            return audit.keep(lines, ~quiet, f"week not in the {title}", unit)
        audit.note(f"{unit.title()}s in weeks for which the {title} lists nothing", quiet.sum())
        return lines


def _in_gap(lines: pl.DataFrame, cells: pl.DataFrame, weeks: int, by_store: bool) -> pl.Series:
    """Which lines are in a week with no row, where the table has many in most others."""
    cells = cells.group_by("store", "week").agg(pl.col("rows").sum())
    usual = cells.group_by("store").agg(full=(pl.col("rows").median() >= BUSY) & (pl.len() >= STEADY * weeks))
    places = lines.select("week", store=pl.col("store") if by_store else pl.lit(""))
    found = places.join(cells, ["store", "week"], "left", maintain_order="left").join(
        usual, "store", "left", maintain_order="left"
    )
    return found["rows"].is_null() & found["full"]


def promotion_flags(shelf: ShelfTable, lines: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
    """By alternative, week and perhaps store: whether any of its products had each promotion."""
    section = shelf.section
    assert isinstance(section, Promotions)
    rows, keys = shelf.read(lines, *section.flags.values())
    flags = {
        f"flag{k}": ~rows.among(column, section.off).fill_null(True)
        for k, column in enumerate(section.flags.values())
    }
    products = keys.with_columns(**flags).join(members, "product")
    return products.group_by("alternative", *keys.columns[1:]).agg(pl.col(*flags).any().cast(pl.Int8))
