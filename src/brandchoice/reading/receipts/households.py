"""Columns from a table of households."""

import polars as pl

from brandchoice.data.columns.column import is_missing
from brandchoice.reading.receipts.audit import Audit
from brandchoice.reading.receipts.recipe import Households
from brandchoice.reading.receipts.tables import Source, matched


def with_households(baskets: pl.DataFrame, source: Source, section: Households, audit: Audit) -> pl.DataFrame:
    """The baskets with `trait0`, `trait1` and so on."""
    rows = source.rows([section.household, *section.columns])
    ids = matched(rows.ids(section.household), baskets["household"])
    rows.column(section.household).refuse(
        (ids.is_duplicated() & ids.is_not_null()).to_numpy(),
        "is there twice. Keep one row for each household.",
    )
    listed = baskets["household"].is_in(ids.implode())
    if section.rest == "drop":
        baskets = audit.keep(baskets, listed, "household not in the household table", "basket")
    else:
        audit.note("Households not in the household table", baskets["household"].filter(~listed).n_unique())
    table = {"household": ids}
    for k, name in enumerate(section.columns):
        values = rows.column(name).values
        table[f"trait{k}"] = values.set(pl.Series(is_missing(values, source.missing)), None)
    return baskets.join(pl.DataFrame(table), "household", "left")
