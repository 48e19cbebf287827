"""An alternative's price: a fixed-weight index of its products' prices."""

import polars as pl

from brandchoice.errors import BrandChoiceError, listing
from brandchoice.reading.receipts.audit import Audit
from brandchoice.reading.receipts.recipe import Prices
from brandchoice.reading.receipts.shelves import ShelfTable


def with_weights(members: pl.DataFrame, sales: pl.DataFrame) -> pl.DataFrame:
    """A product's weight is the volume of it in `sales`."""
    sold = sales.group_by("product").agg(weight=pl.col("quantity").sum())
    volume = (pl.col("weight") * pl.col("volume")).fill_null(0)
    return members.join(sold, "product", "left").with_columns(weight=volume)


def pack_prices(lines: pl.DataFrame, table: ShelfTable | None, rest: pl.Series, audit: Audit) -> pl.DataFrame:
    """By product and week. Chosen and rival prices come from one source, or they would give the choice away.

    `rest` are the products of "other".
    """
    if unmeasured := lines["volume"].null_count():
        audit.note("Lines that give no price, as the product has no volume", unmeasured)
    paid = lines.select("product", "week", price=pl.col("paid") / pl.col("quantity"))
    if table is None:
        return paid
    assert isinstance(table.section, Prices)
    rows, keys = table.read(lines, table.section.price)
    unlisted = paid.filter(~pl.col("product").is_in(keys["product"].implode()))
    audit.note("Lines whose product isn't in the price table", len(unlisted))
    of_rest = unlisted.filter(
        pl.col("product").is_in(rest.implode()) & (not keys["product"].is_in(rest.implode()).any())
    )
    audit.note('Of those, used to price "other"', len(of_rest))
    return pl.concat([keys.with_columns(price=rows.amounts(table.section.price)), of_rest], how="diagonal")


def price_grid(
    seen: pl.DataFrame,
    members: pl.DataFrame,
    sales: pl.DataFrame,
    places: pl.DataFrame,
    names: list[str],
    audit: Audit,
) -> pl.DataFrame:
    """The index of the pack prices `seen`, for every alternative in each week (and store, if they have one).

    `places` are the weeks and stores that need a price. Over `sales`, the index gives the products' revenue.
    """
    seen = (
        seen.join(members, "product")
        .with_columns(pl.col("price") / pl.col("volume"))
        .filter(pl.col("price") > 0)
    )
    if missing := sorted(set(range(len(names))) - set(seen["alternative"])):
        raise BrandChoiceError(f"There is no positive price for {listing(names[j] for j in missing)}.")
    # Where none of an alternative's priced products has sold, they count alike.
    seen = seen.with_columns(pl.col("weight") + (pl.col("weight").max().over("alternative") == 0))
    seen = seen.filter(pl.col("weight") > 0)
    weights = seen.group_by("product", "alternative", "weight").agg(typical=pl.col("price").median())
    weights = weights.with_columns(level=_mean("typical").over("alternative"))
    weeks = pl.concat([seen["week"], places["week"]]).unique().to_frame()
    keys: list[str] = [name for name in ("week", "store") if name in seen.columns]
    products = _filled(seen, weeks, ["product"])
    grid = places.select(keys).unique().join(pl.DataFrame({"alternative": range(len(names))}), how="cross")
    chain = _index(products, weights, ["week"])
    if "store" in keys:
        products = _filled(seen, weeks, ["product", "store"])
        grid = grid.join(_index(products, weights, keys), ["alternative", *keys], "left")
        grid = grid.join(chain.select("alternative", "week", chain="price"), ["alternative", "week"])
    else:
        grid = grid.join(chain, ["alternative", "week"]).with_columns(chain="price")
    filled = ~grid["seen"].fill_null(False)
    audit.note("Empty price cells, filled and marked", filled.sum())
    audit.note("Of those, filled from a later week", (~grid["earlier"]).sum())
    if "store" in keys:
        audit.note("Of those, filled from other stores", grid["price"].null_count())
    grid = grid.select("alternative", *keys, price=pl.coalesce("price", "chain"), price_filled=filled)
    bought = sales.join(products.select("product", *keys, own="price"), ["product", *keys]).join(
        grid, ["alternative", *keys]
    )
    volume = pl.col("quantity") * pl.col("volume")
    scales = bought.group_by("alternative").agg(scale=volume.dot("own") / volume.dot("price"))
    price = (pl.col("price") * pl.col("scale").fill_null(1.0)).round_sig_figs(10)
    return grid.join(scales, "alternative", "left").with_columns(price=price).drop("scale")


def _mean(column: str) -> pl.Expr:
    return pl.col("weight").dot(column) / pl.col("weight").sum()


def _filled(seen: pl.DataFrame, weeks: pl.DataFrame, series: list[str]) -> pl.DataFrame:
    """Each series' median price by week. A gap takes the last earlier price, or else the next later one."""
    medians = seen.group_by(*series, "week").agg(seen=pl.col("price").median())
    cells = medians.select(series).unique().join(weeks, how="cross")
    grid = cells.join(medians, cells.columns, "left").sort("week")
    grid = grid.with_columns(earlier=pl.col("seen").forward_fill().over(series))
    return grid.with_columns(price=pl.col("earlier").backward_fill().over(series))


def _index(products: pl.DataFrame, weights: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Packs count against their typical prices, so a store with only small ones doesn't look cheap."""
    return (
        products.join(weights, "product")
        .group_by("alternative", *keys)
        .agg(
            pl.col("seen", "earlier").is_not_null().any(),
            price=pl.col("level").first() * _mean("price") / _mean("typical"),
        )
    )
