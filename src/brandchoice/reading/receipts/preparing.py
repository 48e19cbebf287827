"""`prepare`: receipt lines to a panel."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from brandchoice.data.arrays import ranges
from brandchoice.data.names import find, fold, label
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError
from brandchoice.files import PathLike
from brandchoice.machine import refuse_forked, within_memory
from brandchoice.reading.read import read
from brandchoice.reading.receipts.absences import closed_weeks
from brandchoice.reading.receipts.audit import Audit
from brandchoice.reading.receipts.households import with_households
from brandchoice.reading.receipts.lines import (
    OTHER,
    category_lines,
    in_sequence,
    occasions,
    ranked_names,
    ranking_lines,
)
from brandchoice.reading.receipts.prices import pack_prices, price_grid, with_weights
from brandchoice.reading.receipts.products import category
from brandchoice.reading.receipts.recipe import Recipe, read_recipe
from brandchoice.reading.receipts.shelves import ShelfTable, promotion_flags
from brandchoice.reading.receipts.tables import Source, explained
from brandchoice.reading.receipts.trips import all_trips, standard_pack, trips_panel, with_purchases
from brandchoice.reading.receipts.weeks import is_daily, week_of

_OWN_COLUMNS = ("household", "occasion", "week", "store", "alternative", "chosen", "price", "price_filled")
_OF_TRIPS = ("units", "spend", "timestamp", "shelf", "bought")
MOST_OFFERS = 500_000_000


@within_memory
def prepare(recipe: PathLike | Mapping[str, Any], data: PathLike | None = None) -> Panel:
    """Builds a panel from receipts. `panel.audit` lists what each step dropped or filled.

    Args:
        recipe: A TOML file, or the same as a dict.
        data: The folder that its file names are relative to. By default, the recipe's own.

    Example:
        >>> bc.prepare("examples/ketchup.toml", "tables").audit  # doctest: +SKIP
    """
    refuse_forked()
    files = [Path(recipe).expanduser()] if isinstance(recipe, str | os.PathLike) else []
    folder = Path(data).expanduser() if data is not None else files[0].parent if files else Path()
    checked = read_recipe(files[0] if files else recipe)
    with explained():
        panel = _prepare(checked, folder)
    sections = (checked.receipts, checked.products, checked.households, *checked.shelves)
    files += [folder / section.file for section in sections if section]
    return replace(panel, inputs=tuple(path.resolve() for path in files))


def _prepare(recipe: Recipe, folder: Path) -> Panel:
    def source(section: Any, *ids: str | None) -> Source:
        return Source.open(folder / section.file, ids, recipe.decimal)

    audit, receipts, grouping, items = Audit(), recipe.receipts, recipe.alternatives, recipe.products
    flags, traits = _added_columns(recipe)
    goods = category(source(items, items.product, *grouping.by, *items.keep), recipe)
    till = source(receipts, receipts.product, receipts.household, receipts.store, receipts.basket)
    prices, promotions, stock = (
        ShelfTable(source(each, each.product, each.store), each, receipts, goods) if each else None
        for each in (recipe.prices, recipe.promotions, recipe.stock)
    )
    lines = category_lines(till, receipts, goods, audit)
    trips = all_trips(till, receipts, audit) if receipts.trips else None
    by_week = is_daily(lines["week"]) and any(
        each and each.is_weekly() for each in (prices, promotions, stock)
    )

    def on_record(rows: pl.DataFrame, unit: str) -> pl.DataFrame:
        """Those in the stores and weeks that the tables cover."""
        rows = rows.with_columns(week=week_of(rows["week"], receipts.week_starts)) if by_week else rows
        if promotions and recipe.promotions and not recipe.promotions.complete:
            rows = promotions.covered(rows, "promotion table", audit, unit)
        return stock.covered(rows, "stock table", audit, unit) if stock else rows

    lines, trips = on_record(lines, "line"), None if trips is None else on_record(trips, "trip")
    names = ranked_names(lines, grouping)
    rank = pl.col("name").replace_strict(names, range(len(names)), default=len(names), return_dtype=pl.Int64)
    lines = lines.with_columns(alternative=rank)
    audit.note(f"Lines whose product has no {' or no '.join(grouping.by)}", lines["name"].null_count())
    if grouping.rest == "drop":
        lines = audit.keep(lines, pl.col("alternative") < len(names), "not among the top alternatives")
    listed = _readable(names + [OTHER] * (lines["alternative"].max() == len(names)), grouping.names)
    products = goods.products.with_columns(alternative=rank).filter(pl.col("alternative") < len(listed))
    sales = ranking_lines(lines, grouping)
    members = with_weights(products.select("product", "alternative", "volume"), sales)

    baskets = occasions(lines, receipts.mixed_baskets, audit)
    stocked = stock.alternatives(lines if trips is None else trips, members) if stock else None
    if stocked is not None:
        on_shelf = baskets.select(stocked.columns).to_struct().is_in(stocked.to_struct().implode())
        baskets = audit.keep(baskets, on_shelf, "the stock table lacks what was bought", "basket")
    pack = 1.0
    if trips is not None:
        pack = standard_pack(lines, audit)
        baskets = with_purchases(trips, lines, baskets, pack, audit)
    if homes := recipe.households:
        baskets = with_households(baskets, source(homes, homes.household), homes, audit)
    if baskets["alternative"].drop_nulls().n_unique() < 2:
        raise BrandChoiceError("Fewer than two alternatives are ever bought. Widen `keep`, or change `by`.")

    seen = pack_prices(lines, prices, members.filter(alternative=len(names))["product"], audit)
    tables = [price_grid(seen, members, sales, baskets, listed, audit)]
    tables += [promotion_flags(promotions, baskets, members)] if promotions else []
    baskets = in_sequence(baskets)
    places = baskets.select("week", "store").unique().sort("week", "store").with_row_index("shelf")
    offers = _offers(places, len(listed), stocked, tables)
    if stocked is None or "week" not in stocked.columns:
        closed = closed_weeks(lines, listed, audit)
        offers = offers.join(closed, closed.columns, "anti", maintain_order="left")
    named = products.filter(pl.col("alternative") < len(names))
    if trips is None:
        offers = _on_each(baskets, offers)
        keys = ["household", "occasion", "week", *["store"] * bool(receipts.store)]
        chosen = (pl.col("alternative") == pl.col("bought")).alias("chosen")
        roles = {"household": "household", "occasion": "occasion", "time": "week", "choice": "chosen"}
        panel = _as_panel(offers, keys, [chosen], [*flags, *traits], listed, named, recipe, roles)
        audit.note("Occasions", panel.n_occasions)
    else:
        offers = offers.with_columns(pl.col("price") * pack)
        shelves = _as_panel(offers, ["shelf"], [], flags, listed, named, recipe, {"household": "shelf"})
        baskets = baskets.join(places, ["week", "store"], maintain_order="left")
        baskets = audit.keep(
            baskets, pl.col("shelf").is_in(offers["shelf"].implode()), "nothing on offer", "trip"
        )
        panel = trips_panel(baskets, shelves, traits, bool(receipts.store))
        audit.note("Trips", panel.n_occasions)
        audit.note("Of those, with a purchase", np.count_nonzero(np.asarray(panel.units)))
        audit.note("Units", np.asarray(panel.units).sum())
    audit.note("Households", panel.n_households)
    return replace(panel, base=listed[-1 if len(listed) > len(names) else 0], steps=tuple(audit.entries))


def _added_columns(recipe: Recipe) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """The promotion flags and household columns, under the user's names."""
    flags = list(recipe.promotions.flags) if recipe.promotions else []
    traits = recipe.households.columns if recipe.households else []
    taken = [*_OWN_COLUMNS, *_OF_TRIPS * recipe.receipts.trips, *map(fold, flags + traits)]
    if clash := [name for name in flags + traits if taken.count(fold(name)) > 1]:
        raise BrandChoiceError(
            f"A promotion flag or household column can't be called `{clash[0]}`. Choose another name."
        )
    return [pl.col(f"flag{k}").fill_null(0).alias(name) for k, name in enumerate(flags)], [
        pl.col(f"trait{k}").alias(name) for k, name in enumerate(traits)
    ]


def _as_panel(
    offers: pl.DataFrame,
    keys: list[str],
    chosen: list[pl.Expr],
    added: list[pl.Expr],
    listed: list[str],
    named: pl.DataFrame,
    recipe: Recipe,
    roles: dict[str, Any],
) -> Panel:
    name = pl.lit(pl.Series(listed, dtype=pl.Enum(listed))).gather(pl.col("alternative")).alias("alternative")
    frame = offers.select(*keys, name, *chosen, "price", pl.col("price_filled").cast(pl.Int8), *added)
    taken = [*frame.columns, *_OWN_COLUMNS, *(recipe.households.columns if recipe.households else ())]
    attributes = _attributes(named, recipe.alternatives.by, listed, taken)
    return read(frame, alternative="alternative", alternatives=listed, attributes=attributes, **roles)


def _readable(names: list[str], new_names: dict[str, str]) -> list[str]:
    renamed = {find("alternative to rename called", old, names): label(new) for old, new in new_names.items()}
    listed = [renamed.get(name, name) for name in names]
    if len(set(map(fold, listed))) < len(listed):
        raise BrandChoiceError(
            "`names` gives two alternatives one name. To pool them, use `merge` under [products]."
        )
    return listed


def _check_size(rows: int) -> None:
    if rows > MOST_OFFERS:
        raise BrandChoiceError(f"The panel would have over {MOST_OFFERS:,} rows. Set a smaller `top`.")


def _on_each(baskets: pl.DataFrame, offers: pl.DataFrame) -> pl.DataFrame:
    """Each basket with the offers of its week and store."""
    shelves = offers.with_row_index().group_by("week", "store").agg(first=pl.min("index"), size=pl.len())
    places = baskets.select("household", "occasion", "week", "store", "^trait.*$", bought="alternative")
    places = places.join(shelves, ["week", "store"], maintain_order="left")
    first, size = (places.drop_in_place(name).to_numpy().astype(np.int64) for name in ("first", "size"))
    _check_size(size.sum())
    narrow = offers.drop("shelf", "week", "store").cast({"alternative": pl.UInt16})
    return places[np.repeat(np.arange(len(size), dtype=np.uint32), size)].hstack(
        narrow[ranges(first, first + size)]
    )


def _offers(
    places: pl.DataFrame, count: int, stocked: pl.DataFrame | None, tables: list[pl.DataFrame]
) -> pl.DataFrame:
    """In every place, the alternatives that are `stocked` there, or else all."""
    listed = pl.DataFrame({"alternative": range(count)}) if stocked is None else stocked.sort("alternative")
    keys = [name for name in listed.columns if name != "alternative"]
    _check_size(len(places) * len(listed) * (not keys))
    frame = places.join(listed, keys or None, "inner" if keys else "cross", maintain_order="left_right")
    for table in tables:
        keys = [name for name in ("alternative", "week", "store") if name in table.columns]
        frame = frame.join(table, keys, "left", maintain_order="left")
    return frame


def _attributes(
    products: pl.DataFrame, by: list[str], listed: list[str], taken: list[str]
) -> dict[str, list[str]]:
    first = products.sort("alternative", "product").unique("alternative", keep="first", maintain_order=True)
    padding, used = [OTHER] * (len(listed) - len(first)), set(map(fold, taken))
    columns = {
        name: first[f"by{k}"].to_list() + padding for k, name in enumerate(by) if fold(name) not in used
    }
    return {"alternative": listed, **columns}
