"""Every basket as a shopping trip, whether or not it holds any of the category."""

from dataclasses import replace

import numpy as np
import polars as pl

from brandchoice.data.columns.column import BLANK, is_missing
from brandchoice.data.panel import Origin, Panel
from brandchoice.errors import BrandChoiceError
from brandchoice.reading.read import read
from brandchoice.reading.receipts.audit import Audit
from brandchoice.reading.receipts.lines import BASKET, basket_columns, baskets_of
from brandchoice.reading.receipts.recipe import Receipts
from brandchoice.reading.receipts.tables import Rows, Source
from brandchoice.reading.trips import MOST_UNITS


def all_trips(till: Source, section: Receipts, audit: Audit) -> pl.DataFrame:
    rows = till.tally(*basket_columns(section))
    for name in filter(None, (section.time, section.week)):
        rows = Rows(till, rows.frame.filter(~is_missing(rows.column(name).values, till.missing)))
    trips = (
        pl.DataFrame(baskets_of(rows, section)).drop_nulls(BASKET).group_by(BASKET).agg(pl.col("time").min())
    )
    audit.note("Baskets of any kind", len(trips))
    return trips


def standard_pack(lines: pl.DataFrame, audit: Audit) -> float:
    """The volume that counts as one unit: 1, unless the products have volumes."""
    volume = lines["volume"].drop_nulls().quantile(0.5, "nearest") or 1.0
    if lines["volume"].n_unique() > 1:
        audit.note(f"Lines counted in standard packs of {volume:g}", len(lines))
    return volume


def with_purchases(
    trips: pl.DataFrame, lines: pl.DataFrame, baskets: pl.DataFrame, pack: float, audit: Audit
) -> pl.DataFrame:
    """The trips with the `alternative` that won each, and all the category's `units` and `spend` in it."""
    packs = (pl.col("quantity") * pl.col("volume").fill_null(pack)).sum() / pack
    amounts = lines.group_by(BASKET).agg(packs=packs, spend=pl.col("spend").sum())
    trips = trips.join(amounts, BASKET, "left").join(baskets.select(*BASKET, "alternative"), BASKET, "left")
    known = pl.col("packs").is_null() | pl.col("alternative").is_not_null()
    trips = audit.keep(trips, known, "its purchase was dropped", "trip")
    units = pl.col("packs").round().clip(lower_bound=1)
    audit.note(
        "Trips whose units were rounded to whole packs",
        trips.select((units - pl.col("packs")).abs() > 1e-6).sum().item(),
    )
    if (most := trips.select(units.max()).item()) > MOST_UNITS:
        raise BrandChoiceError(
            f"One basket has {most:,.0f} units, over the limit of {MOST_UNITS:,}. `quantity` must count "
            f"packs, "
            "and not a weight or a volume. Leave it out to count lines."
        )
    return trips.with_columns(units=units.fill_null(0).cast(pl.Int32), spend=pl.col("spend").fill_null(0.0))


def trips_panel(trips: pl.DataFrame, shelves: Panel, added: list[pl.Expr], has_store: bool) -> Panel:
    """`shelves` has a "household" for each value of the trips' `shelf`. `trips` are in sequence."""
    exact = trips["time"].dtype.is_temporal()
    columns = ["household", "occasion", "week", *["store"] * has_store, "shelf", "units", "spend"]
    frame = trips.select(
        *columns,
        *[pl.col("time").alias("timestamp")] * exact,
        *added,
        bought=pl.col("alternative").fill_null(-1),
    )
    plain = read(frame, household="household", occasion="occasion", time="week", alternatives=["any"])
    own = plain.occasions
    roles = replace(
        plain.roles,
        choice="chosen",
        alternative="alternative",
        units="units",
        spend="spend",
        timestamp="timestamp" if exact else None,
    )
    return replace(
        shelves,
        households=plain.households,
        household_start=plain.household_start,
        shelf=shelves.households.search_sorted(own["shelf"]).to_numpy().astype(np.int64),
        choice=own["bought"].to_numpy().astype(np.int32),
        units=own["units"].to_numpy(),
        spend=own["spend"].to_numpy(),
        occasions=own.drop("shelf", "bought", "units", "spend"),
        roles=roles,
        origin=Origin(missing=BLANK),
    )
