"""The category's receipt lines, its alternatives, and one choice per basket."""

from datetime import date
from typing import SupportsInt

import numpy as np
import polars as pl

from brandchoice.data.alternatives import MAX_ALTERNATIVES
from brandchoice.data.names import fold, natural_key
from brandchoice.data.numbers import numbers
from brandchoice.data.receipts.recipe import Alternatives, Receipts, Recipe, Value
from brandchoice.data.receipts.tables import Rows, Source, week_of
from brandchoice.errors import BrandChoiceError, unknown

OTHER = "other"
BASKET = ["household", "store", "week", "basket"]


class Audit:
    """What each step kept, dropped or filled."""

    def __init__(self) -> None:
        self.entries: list[tuple[str, int]] = []

    def note(self, step: str, count: SupportsInt) -> None:
        self.entries.append((step, int(count)))

    def keep(self, lines: pl.DataFrame, condition: pl.Expr, otherwise: str) -> pl.DataFrame:
        kept = lines.filter(condition)
        self.note(f"Lines dropped: {otherwise}", len(lines) - len(kept))
        if kept.is_empty():
            raise BrandChoiceError(
                f"Every remaining line was dropped: {otherwise}. Check the recipe's columns."
            )
        return kept


def folded(values: pl.Series) -> pl.Series:
    """Text in the form in which spellings are compared."""
    distinct = values.drop_nulls().unique()
    return values.replace(distinct, pl.Series([fold(value) for value in distinct], dtype=pl.String))


def is_among(rows: Rows, column: str, wanted: list[Value]) -> pl.Series:
    return folded(rows.ids(column)).is_in([fold(value) for value in wanted])


def category(source: Source, recipe: Recipe) -> pl.DataFrame:
    """The products to keep: `product`, `name`, and `by0`, `by1`, ... for the columns that make the name."""
    section, by = recipe.products, recipe.alternatives.by
    rows = source.rows([section.product, *by, *section.keep])
    for column, wanted in section.keep.items():
        values = wanted if isinstance(wanted, list) else [wanted]
        for value in values or [""]:
            if not is_among(rows, column, [value]).any():
                raise unknown(
                    f"product with `{column}` equal to", value, rows.ids(column).drop_nulls().unique().sort()
                )
        rows = Rows(source, rows.frame.filter(is_among(rows, column, values)))
    parts = {f"by{k}": _one_spelling(rows.ids(column)) for k, column in enumerate(by)}
    products = pl.DataFrame({"product": rows.ids(section.product), **parts}).drop_nulls("product").unique()
    if not (twice := products.filter(pl.col("product").is_duplicated())).is_empty():
        raise BrandChoiceError(
            f"Product `{twice['product'].min()!s}` is in {source.path.name} more than once, with different "
            f"values of {', '.join(by)}. Keep one row for each product."
        )
    return products.with_columns(name=pl.concat_str(list(parts), separator="/"))


def _one_spelling(values: pl.Series) -> pl.Series:
    spellings = pl.DataFrame({"text": values, "key": folded(values)})
    return spellings.select(pl.col("text").min().over("key")).to_series()


def category_lines(source: Source, section: Receipts, products: pl.DataFrame, audit: Audit) -> pl.DataFrame:
    keys = {"household": section.household, "store": section.store, "product": section.product}
    used = [
        section.basket,
        section.time,
        section.week,
        section.spend,
        section.quantity,
        *section.add_to_price,
    ]
    rows = source.rows([*keys.values(), *used], section.product, products["product"])
    audit.note("Receipt lines read", source.count())
    audit.note("Lines in the category", len(rows))
    if not len(rows):
        raise BrandChoiceError(
            f"No line of {source.path.name} has one of the category's products. Check that "
            f"`{section.product}` is written the same way in both tables, leading zeros included."
        )
    times = (
        rows.times(section.time, section.date_format)
        if section.time
        else rows.weeks(str(section.week), section)
    )
    weeks = rows.weeks(section.week, section) if section.week else week_of(times, section.week_starts)
    spend = pl.Series(numbers(rows.column(section.spend)))
    lines = pl.DataFrame(
        {name: rows.ids(column) for name, column in keys.items()}
        | {
            "basket": rows.ids(section.basket) if section.basket else times.cast(pl.String),
            "time": times,
            "week": weeks,
            "spend": spend,
            "paid": sum((rows.amounts(column).fill_null(0) for column in section.add_to_price), spend),
            "quantity": numbers(rows.column(section.quantity)) if section.quantity else np.ones(len(rows)),
        }
    )
    lines = audit.keep(
        lines, (pl.col("quantity") > 0) & (pl.col("spend") > 0), "no positive quantity and spend"
    )
    return audit.keep(
        lines, pl.all_horizontal(pl.col(BASKET).is_not_null()), "no household, store or basket id"
    )


def ranked_names(lines: pl.DataFrame, section: Alternatives) -> list[str]:
    """The top alternatives by number of lines."""
    until = section.ranked_until
    if until is not None:
        dated = lines["week"].dtype == pl.Date
        if type(until) is not (date if dated else int) or not (dated or len(str(until)) < 16):
            raise BrandChoiceError(
                f"`ranked_until` must be a {'date' if dated else 'week number'}, like the weeks."
            )
        lines = lines.filter(pl.col("week") <= until)
    counts = lines["name"].drop_nulls().value_counts().rows()
    names = [name for name, _ in sorted(counts, key=lambda entry: (-entry[1], natural_key(entry[0])))]
    names = [name for name in names if section.rest == "drop" or fold(name) != OTHER][: section.top]
    if not 0 < len(names) < MAX_ALTERNATIVES:
        raise BrandChoiceError(
            f"{', '.join(section.by)} gives {len(names):,} alternatives. Check `by`, `top` and "
            "`ranked_until`."
        )
    return names


def occasions(lines: pl.DataFrame, rule: str, audit: Audit) -> pl.DataFrame:
    """One row per basket, in order, with the `alternative` that wins it."""
    size = pl.col("quantity").sum() if rule == "quantity" else (pl.col("spend") * 100).round().sum()
    parts = lines.group_by(*BASKET, "alternative").agg(pl.col("time").min(), size=size)
    leads = pl.col("size") == pl.col("size").max()
    baskets = parts.group_by(BASKET).agg(
        pl.col("time").min(),
        pl.col("alternative").filter(leads).min(),
        mixed=pl.len() > 1,
        tied=leads.sum() > 1,
    )
    audit.note("Lines kept", len(lines))
    if rule == "drop":
        audit.note("Mixed baskets dropped", baskets["mixed"].sum())
        baskets = baskets.filter(~pl.col("mixed"))
    else:
        audit.note(f"Mixed baskets, won by the highest {rule}", baskets["mixed"].sum())
        audit.note("Of those, ties won by the higher-ranked alternative", baskets["tied"].sum())
    number = pl.col("basket").cast(pl.Int128, strict=False)  # so that basket 10 follows basket 9
    ordered = baskets.sort("household", "week", "time", number, "basket", "store")
    return ordered.with_columns(occasion=pl.int_range(1, pl.len() + 1).over("household"))
