"""The table of the alternatives' attributes."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from brandchoice.data.alternatives import positions, rows_for
from brandchoice.data.names import fold
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.reading.cells.table import Table


def attribute_table(table: Table, alternatives: Sequence[str], needed: Sequence[str]) -> pl.DataFrame:
    """One row per alternative. The key is the column that names most of them, the first if several do."""
    frame = table.frame
    matches = {c.name: positions(alternatives, c.to_list()) for c in frame.get_columns()}
    key = min(matches, key=lambda name: (matches[name].count(-1), fold(name) not in ("brand", "alternative")))
    names = frame[key].to_list()
    if absent := [name for name, row in zip(needed, positions(needed, names), strict=True) if row < 0]:
        raise BrandChoiceError(
            f"`attributes` has no row for {listing(absent)}. It needs a column of the alternatives' names, "
            "with one row for each."
        )
    repeated = np.array(positions(names, names)) != np.arange(len(names))
    table.column(key).refuse(repeated, "is in `attributes` more than once. Give each alternative one row.")
    return rows_for(frame.drop(key), matches[key])
