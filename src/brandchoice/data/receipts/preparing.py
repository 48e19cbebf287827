"""`prepare`: receipt lines to a panel."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from brandchoice.data.names import fold
from brandchoice.data.panel import Panel
from brandchoice.data.reading import read
from brandchoice.data.receipts import shelves
from brandchoice.data.receipts.lines import OTHER, Audit, category, category_lines, occasions, ranked_names
from brandchoice.data.receipts.recipe import Recipe, read_recipe
from brandchoice.data.receipts.tables import Source
from brandchoice.errors import BrandChoiceError
from brandchoice.files import PathLike

_OWN_COLUMNS = ("household", "occasion", "week", "store", "alternative", "chosen", "price", "price_filled")
MOST_OFFERS = 500_000_000


def prepare(recipe: PathLike | Mapping[str, Any], data: PathLike | None = None) -> Panel:
    """Builds a panel from receipts. `panel.audit` lists what each step dropped or filled.

    `recipe` is a TOML file, or the same as a dict. Its file names are relative to the folder `data`,
    which by default is the recipe's own.
    """
    files = [Path(recipe).expanduser()] if isinstance(recipe, str | os.PathLike) else []
    folder = Path(data).expanduser() if data is not None else files[0].parent if files else Path()
    checked = read_recipe(files[0] if files else recipe)
    try:
        panel = _prepare(checked, folder)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).splitlines()[0]
        raise BrandChoiceError(
            f"A table is damaged, or a column isn't of the kind it should be: {cause}"
        ) from error
    sections = (checked.receipts, checked.products, checked.prices, checked.promotions)
    files += [folder / section.file for section in sections if section]
    return replace(panel, inputs=tuple(path.resolve() for path in files))


def _prepare(recipe: Recipe, folder: Path) -> Panel:
    def source(section: Any, *more: str | None) -> Source:
        return Source.open(folder / section.file, [section.product, *more], recipe.decimal)

    audit, receipts, promotions = Audit(), recipe.receipts, recipe.promotions
    flags = list(promotions.flags) if promotions else []
    if clash := [name for name in flags if fold(name) in _OWN_COLUMNS]:
        raise BrandChoiceError(f"A promotion flag can't be called `{clash[0]}`. Choose another name.")
    products = category(source(recipe.products, *recipe.alternatives.by, *recipe.products.keep), recipe)
    till = source(receipts, receipts.household, receipts.store, receipts.basket)
    lines = category_lines(till, receipts, products, audit).join(
        products.select("product", "name"), "product"
    )
    if promotions:
        promoted = source(promotions, promotions.store)
        lines = shelves.covered(lines, promoted, promotions, receipts, audit)

    names = ranked_names(lines, recipe.alternatives)
    rank = pl.col("name").replace_strict(names, range(len(names)), default=len(names), return_dtype=pl.Int64)
    lines = lines.with_columns(alternative=rank)
    named = pl.col("alternative") < len(names)
    if recipe.alternatives.rest == "drop":
        lines = audit.keep(lines, named, "not among the top alternatives")
    products = products.with_columns(alternative=rank).filter(named)
    members = products.select("product", "alternative")
    baskets = occasions(lines, receipts.mixed_baskets, audit)
    if baskets["alternative"].n_unique() < 2:
        raise BrandChoiceError("Fewer than two alternatives are ever bought. Widen `keep`, or change `by`.")

    # Chosen and rival prices come from one source, or the price would give the choice away.
    if recipe.prices:
        seen = shelves.table_prices(
            source(recipe.prices, recipe.prices.store), recipe.prices, receipts, lines, members
        )
    else:
        seen = lines.filter(named).select("alternative", "week", price=pl.col("paid") / pl.col("quantity"))
    tables = [shelves.price_grid(seen, baskets, names, audit)]
    if promotions:
        tables.append(shelves.promotion_flags(promoted, promotions, receipts, lines, members))
    listed = names + [OTHER] * (baskets["alternative"].max() == len(names))
    frame = _offers(baskets, listed, tables, flags).drop([] if receipts.store else "store")
    panel = read(
        frame,
        household="household",
        occasion="occasion",
        time="week",
        alternative="alternative",
        choice="chosen",
        alternatives=listed,
        attributes=_attributes(products, recipe.alternatives.by, listed, frame.columns),
    )
    audit.note("Occasions", panel.n_occasions)
    audit.note("Households", panel.n_households)
    return replace(panel, base=OTHER if len(listed) > len(names) else names[0], steps=tuple(audit.entries))


def _offers(
    baskets: pl.DataFrame, listed: list[str], tables: list[pl.DataFrame], flags: list[str]
) -> pl.DataFrame:
    """Every alternative on every occasion: availability can't be told from the sales it would explain."""
    if len(baskets) * len(listed) > MOST_OFFERS:
        raise BrandChoiceError(f"The panel would have over {MOST_OFFERS:,} rows. Set a smaller `top`.")
    frame = baskets.select("household", "occasion", "week", "store", bought="alternative").join(
        pl.DataFrame({"alternative": range(len(listed))}), how="cross", maintain_order="left_right"
    )
    for table in tables:
        keys = [name for name in ("alternative", "week", "store") if name in table.columns]
        frame = frame.join(table, keys, "left", maintain_order="left")
    marks = {"price_filled": "price_filled"} | {name: f"flag{k}" for k, name in enumerate(flags)}
    return frame.select(
        "household",
        "occasion",
        "week",
        "store",
        pl.lit(pl.Series(listed)).gather(pl.col("alternative")).alias("alternative"),
        (pl.col("alternative") == pl.col("bought")).alias("chosen"),
        pl.col("price").fill_null(0.0),
        *(pl.col(column).fill_null(False).cast(pl.Int8).alias(name) for name, column in marks.items()),
    )


def _attributes(
    products: pl.DataFrame, by: list[str], listed: list[str], taken: list[str]
) -> dict[str, list[str]]:
    first = products.sort("alternative", "product").unique("alternative", keep="first", maintain_order=True)
    padding, used = [OTHER] * (len(listed) - len(first)), set(map(fold, taken))
    columns = {
        name: first[f"by{k}"].to_list() + padding for k, name in enumerate(by) if fold(name) not in used
    }
    return {"alternative": listed, **columns}
