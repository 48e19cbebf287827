"""The category's receipt lines, its alternatives, and one choice per basket."""

from datetime import date

import numpy as np
import polars as pl

from brandchoice.data.alternatives import MAX_ALTERNATIVES
from brandchoice.data.columns.numbers import numbers
from brandchoice.data.names import fold, natural_key
from brandchoice.errors import BrandChoiceError
from brandchoice.reading.receipts.audit import Audit
from brandchoice.reading.receipts.products import Category
from brandchoice.reading.receipts.recipe import Alternatives, Receipts
from brandchoice.reading.receipts.tables import Rows, Source
from brandchoice.reading.receipts.weeks import refuse_weeks_out_of_step, times_in, week_of, weeks_in

OTHER = "other"
BASKET = ["household", "store", "week", "basket"]


def basket_columns(section: Receipts) -> list[str | None]:
    return [section.household, section.store, section.basket, section.time, section.week]


def baskets_of(rows: Rows, section: Receipts) -> dict[str, pl.Series]:
    """Whose each row is, and where and when."""
    if section.time:
        times = times_in(rows, section.time, section.date_format)
        weeks = weeks_in(rows, section.week, section) if section.week else week_of(times, section.week_starts)
        refuse_weeks_out_of_step(times, weeks, section)
    else:
        times = weeks = weeks_in(rows, str(section.week), section)
    basket = rows.ids(section.basket) if section.basket else times.cast(pl.String)
    return {
        "household": rows.ids(section.household),
        "store": rows.ids(section.store),
        "basket": basket,
        "time": times,
        "week": weeks,
    }


def category_lines(source: Source, section: Receipts, category: Category, audit: Audit) -> pl.DataFrame:
    money = section.spend or str(section.unit_price)
    used = [*basket_columns(section), money, section.quantity, *section.add_to_price]
    rows, products = category.rows_in(source, section.product, used, audit)
    audit.note("Lines in the category", len(rows))
    baskets = baskets_of(rows, section)
    quantity = numbers(rows.column(section.quantity)) if section.quantity else np.ones(len(rows))
    spend = pl.Series(numbers(rows.column(money)) * (1 if section.spend else quantity))
    # Tills store a discount with either sign.
    discounts = (rows.amounts(column).fill_null(0).abs() for column in section.add_to_price)
    lines = pl.DataFrame(
        baskets | {"product": products, "spend": spend, "paid": sum(discounts, spend), "quantity": quantity}
    ).join(category.products.select("product", "name", "volume"), "product", maintain_order="left")
    lines = audit.keep(
        lines, (pl.col("quantity") > 0) & (pl.col("spend") > 0), "no positive quantity and spend"
    )
    return audit.keep(
        lines, pl.all_horizontal(pl.col(BASKET).is_not_null()), "no household, store or basket id"
    )


def ranking_lines(lines: pl.DataFrame, section: Alternatives) -> pl.DataFrame:
    """Those that may shape the alternatives, as later ones are held out."""
    until = section.ranked_until
    if until is None:
        return lines
    dated = lines["week"].dtype == pl.Date
    if type(until) is not (date if dated else int) or not (dated or len(str(until)) < 16):
        raise BrandChoiceError(
            f"`ranked_until` must be a {'date' if dated else 'week number'}, like the weeks."
        )
    return lines.filter(pl.col("week") <= until)


def ranked_names(lines: pl.DataFrame, section: Alternatives) -> list[str]:
    """The top alternatives by number of lines."""
    counts = ranking_lines(lines, section)["name"].drop_nulls().value_counts().rows()
    names = [name for name, _ in sorted(counts, key=lambda entry: (-entry[1], natural_key(entry[0])))]
    names = [name for name in names if section.rest == "drop" or fold(name) != OTHER][: section.top]
    if not 0 < len(names) < MAX_ALTERNATIVES:
        raise BrandChoiceError(
            f"{', '.join(section.by)} gives {len(names):,} alternatives. Check `by`, `top` and "
            "`ranked_until`."
        )
    return names


def occasions(lines: pl.DataFrame, rule: str, audit: Audit) -> pl.DataFrame:
    """One row per basket, with the `alternative` that wins it."""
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
    return baskets


def in_sequence(baskets: pl.DataFrame) -> pl.DataFrame:
    number = pl.col("basket").cast(pl.Int128, strict=False)  # so that basket 10 follows basket 9
    ordered = baskets.sort("household", "week", "time", number, "basket", "store")
    return ordered.with_columns(occasion=pl.int_range(1, pl.len() + 1).over("household"))
