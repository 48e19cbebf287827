"""Shopping trips from files and from receipts."""

import copy
from datetime import date

import numpy as np
import polars as pl
import pytest
import receipts

import brandchoice as bc

WIDE = pl.DataFrame(
    {
        "hh": [1, 1, 1, 2, 2],
        "day": [date(2026, 1, day) for day in (5, 7, 20, 6, 13)],
        "choice": ["a", None, "b", None, "a"],
        "units": [2, 0, 1, None, 3],
        "price.a": [1.0, 1.0, 0.8, 1.0, 1.1],
        "price.b": [2.0, 2.0, 2.0, 2.0, 1.9],
    }
)
ROLES = {"household": "hh", "choice": "choice", "time": "day", "units": "units"}


def with_cell(name, row, value):
    cells = WIDE[name].to_list()
    return WIDE.with_columns(pl.Series(name, [*cells[:row], value, *cells[row + 1 :]], strict=False))


def test_wide_long_and_saved_trips_are_the_same(tmp_path):
    wide = bc.read(WIDE, **ROLES)
    assert (wide.units.tolist(), wide.choice.tolist()) == ([2, 0, 1, 0, 3], [0, -1, 1, -1, 0])
    assert len(wide.offer_start) - 1 == 3  # three trips share a shelf
    wide.save(tmp_path / "trips.parquet")
    long = wide.to_frame()
    on_chosen_row = long.with_columns(pl.col("units") * pl.col("choice"))
    others = [
        bc.read(each, **ROLES, alternative="alternative", occasion="occasion")
        for each in (long, on_chosen_row)
    ]
    for other in (bc.read(tmp_path / "trips.parquet"), *others):
        assert other.to_frame().select(long.columns).equals(long)


@pytest.mark.parametrize(
    ("frame", "roles", "message"),
    [
        (
            with_cell("units", 1, 2),
            {},
            "`units` but no choice: household 1, day 2026-01-07 at row 1",
        ),
        (with_cell("units", 2, 0), {}, "row 2 .* is a choice with no `units`"),
        (with_cell("units", 2, -1), {}, "row 2.*is negative"),
        (with_cell("units", 2, 1.5), {}, "row 2.*whole number of units"),
        (WIDE, {"time": None}, "Trips need dates"),
        (WIDE, {"choice": None}, "of what"),
    ],
)
def test_bad_trips_name_the_place_and_the_fix(frame, roles, message):
    with pytest.raises(bc.BrandChoiceError, match=message):
        bc.read(frame, **ROLES | roles)


def test_every_basket_is_a_trip(tmp_path):
    extra = [("007", 4, 1, "milk", date(2024, 1, 9), 1, 1.0), ("9", 20, 1, "milk", date(2024, 1, 17), 4, 4.0)]
    till = pl.DataFrame(receipts.LINES + extra, receipts.TABLES["till"].columns, orient="row")
    for name, table in (receipts.TABLES | {"till": till}).items():
        table.write_parquet(tmp_path / f"{name}.parquet")
    recipe = copy.deepcopy(receipts.RECIPE)
    recipe["receipts"]["trips"] = True
    trips = bc.prepare(recipe, tmp_path)
    ends = zip(
        trips.households, np.split(np.c_[trips.units, trips.spend], trips.household_start[1:-1]), strict=True
    )
    found = {name: rows.tolist() for name, rows in ends}
    assert found["007"] == [[2, 4.0], [0, 0.0], [1, 2.0], [2, 5.7]]  # the milk isn't counted
    assert found["9"] == [[0, 0.0]]
