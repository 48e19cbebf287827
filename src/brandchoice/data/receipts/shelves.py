"""The prices and promotions that each alternative had in a store and week."""

import polars as pl

from brandchoice.data.receipts.lines import Audit, is_among
from brandchoice.data.receipts.recipe import Prices, Promotions, Receipts, StoreWeeks
from brandchoice.data.receipts.tables import Rows, Source, week_of
from brandchoice.errors import BrandChoiceError, listing


def _weeks(rows: Rows, section: StoreWeeks, receipts: Receipts, like: pl.Series) -> pl.Series:
    weeks = rows.weeks(section.week, receipts) if len(rows) else like.clear()
    if weeks.dtype != like.dtype:
        raise BrandChoiceError(
            f"{section.file} and {receipts.file} must both give weeks as numbers, or both as dates."
        )
    if not receipts.week:
        rows.column(section.week).refuse(
            (week_of(weeks, receipts.week_starts) != weeks).to_numpy(),
            f"isn't a {receipts.week_starts.title()}. Set `week_starts` under [receipts].",
        )
    return weeks


def _keyed(rows: Rows, section: StoreWeeks, receipts: Receipts, lines: pl.DataFrame) -> pl.DataFrame:
    keys = {"product": rows.ids(section.product), "week": _weeks(rows, section, receipts, lines["week"])}
    return pl.DataFrame(keys | ({"store": rows.ids(section.store)} if section.store else {}))


def covered(
    lines: pl.DataFrame, source: Source, section: Promotions, receipts: Receipts, audit: Audit
) -> pl.DataFrame:
    """Drops the stores and weeks that the table lacks: there, no record doesn't mean no promotion."""
    if section.store:
        stores = source.distinct(section.store).ids(section.store)
        lines = audit.keep(lines, pl.col("store").is_in(stores.implode()), "store not in the promotion table")
    weeks = _weeks(source.distinct(section.week), section, receipts, lines["week"])
    span = pl.col("week").is_between(pl.lit(weeks.min()), pl.lit(weeks.max()))
    return audit.keep(lines, span, "week before or after the promotion table")


def promotion_flags(
    source: Source, section: Promotions, receipts: Receipts, lines: pl.DataFrame, members: pl.DataFrame
) -> pl.DataFrame:
    """By alternative, week and perhaps store: whether any of its products had each promotion."""
    rows = source.rows(
        [section.week, section.store, *section.flags.values()], section.product, members["product"]
    )
    keyed = _keyed(rows, section, receipts, lines)
    flags = [
        (~is_among(rows, column, section.off)).alias(f"flag{k}")
        for k, column in enumerate(section.flags.values())
    ]
    joined = keyed.with_columns(flags).join(members, "product").drop("product")
    return joined.group_by(pl.exclude("^flag.*$")).agg(pl.all().any())


def table_prices(
    source: Source, section: Prices, receipts: Receipts, lines: pl.DataFrame, members: pl.DataFrame
) -> pl.DataFrame:
    rows = source.rows([section.week, section.store, section.price], section.product, members["product"])
    keyed = _keyed(rows, section, receipts, lines).with_columns(price=rows.amounts(section.price))
    return keyed.join(members, "product").drop("product")


def price_grid(seen: pl.DataFrame, baskets: pl.DataFrame, names: list[str], audit: Audit) -> pl.DataFrame:
    """The median of the prices `seen`, for every week (and store, if they have one) and alternative.

    A gap takes the last earlier price, or else the next later one, or else the chain's.
    """
    seen = seen.filter(pl.col("price") > 0)
    if missing := sorted(set(range(len(names))) - set(seen["alternative"])):
        raise BrandChoiceError(f"There is no positive price for {listing(names[j] for j in missing)}.")
    weeks = pl.concat([seen["week"], baskets["week"]]).unique().to_frame()
    cells = weeks.join(pl.DataFrame({"alternative": range(len(names))}), how="cross")
    grid = _filled(cells, seen)
    if "store" in seen.columns:
        by_store = _filled(cells.join(baskets.select("store").unique(), how="cross"), seen)
        grid = by_store.join(grid.select("week", "alternative", chain="price"), ["week", "alternative"])
    grid = grid.join(baskets, [name for name in ("week", "store") if name in grid.columns], "semi")
    audit.note("Empty price cells, filled and marked", grid["seen"].null_count())
    audit.note(
        "Of those, filled from a later week", grid["earlier"].null_count() - grid["price"].null_count()
    )
    if "store" in seen.columns:
        audit.note("Of those, filled from other stores", grid["price"].null_count())
    price = pl.coalesce(grid.select("price", "^chain$").columns)
    return grid.with_columns(price=price, price_filled=pl.col("seen").is_null()).drop(
        "seen", "earlier", "^chain$"
    )


def _filled(cells: pl.DataFrame, seen: pl.DataFrame) -> pl.DataFrame:
    series = [name for name in cells.columns if name != "week"]
    medians = seen.group_by(cells.columns).agg(seen=pl.col("price").median())
    grid = cells.join(medians, cells.columns, "left").sort("week")
    grid = grid.with_columns(earlier=pl.col("seen").forward_fill().over(series))
    return grid.with_columns(price=pl.col("earlier").backward_fill().over(series))
