"""What survey files need: only some of their rows, and ids that they don't have."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from brandchoice.data.columns.column import RowNumbers, is_missing, is_text
from brandchoice.data.columns.numbers import YES_NO, flags
from brandchoice.data.names import find, fold, match
from brandchoice.data.panel import CROSS_SECTION, UNLABELLED
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.options import names_of
from brandchoice.reading.cells.table import Table


def only_rows(table: Table, rows: object) -> Table:
    """Those with one of the listed values in each column. Messages keep the source's row numbers."""
    if not isinstance(rows, Mapping):
        raise BrandChoiceError('`rows` must map columns to the values to keep, such as {"purpose": [1, 3]}.')
    kept = np.ones(table.frame.height, np.bool_)
    for name, values in rows.items():
        column = table.column(find("column", name, table.frame.columns))
        wanted = list(map(fold, names_of(f"rows[{name!r}]", values)))
        filled = np.flatnonzero(~is_missing(column.values, column.missing))
        codes, levels = column.take(filled).categories()
        if absent := set(wanted) - set(map(fold, levels)):
            raise BrandChoiceError(
                f"No row has a `{name}` of {listing(sorted(absent))}. It has {listing(levels)}."
            )
        kept &= np.isin(np.arange(len(kept)), filled[np.isin(list(map(fold, levels)), wanted)[codes]])
    if not kept.any():
        raise BrandChoiceError("No row has all the values in `rows`.")
    places = np.flatnonzero(kept)
    source = places if table.row.kept is None else table.row.kept[places]
    return replace(table, frame=table.frame[places], row=RowNumbers(table.row.first, source))


def with_ids(table: Table, roles: Mapping[str, str]) -> tuple[Table, dict[str, str]]:
    """Numbers the options of an unlabelled survey, and the people of a cross-section. Returns their roles."""
    frame, added = table.frame, dict[str, str]()
    found = {role: name for role, given in roles.items() if (name := match(given, frame.columns))}
    keys = list(dict.fromkeys(found[role] for role in ("household", "time", "occasion") if role in found))
    asked = roles.get("alternative") == UNLABELLED and "alternative" not in found
    if keys and (asked or ("alternative" not in roles and _is_unlabelled(table, found, keys))):
        frame = frame.with_columns(pl.int_range(1, pl.len() + 1).over(keys).alias(UNLABELLED))
        added["alternative"] = UNLABELLED
    long = "alternative" in {*roles, *added}
    nameless = roles.get("household", CROSS_SECTION) == CROSS_SECTION and "household" not in found
    if nameless and ("occasion" in found if long else {"choice", "household"} & set(roles)):
        ids = pl.col(found["occasion"]) if long else pl.int_range(1, pl.len() + 1)
        frame, added["household"] = frame.with_columns(ids.alias(CROSS_SECTION)), CROSS_SECTION
    return replace(table, frame=frame), added


def _is_unlabelled(table: Table, found: Mapping[str, str], keys: list[str]) -> bool:
    """Whether a flag marks one of several rows on each occasion, and no column could be their names."""
    if "choice" not in found:
        return False
    choice = table.column(found["choice"])
    if choice.values.dtype.is_nested() or choice.values.dtype == pl.Object:
        return False
    if not set(map(fold, choice.values.head(100).to_list())) <= {"0", "1", *YES_NO}:
        return False
    plain = [c for c in table.frame.get_columns() if is_text(c) or c.dtype.is_integer()]
    others = {f"{k}": column for k, column in enumerate(plain) if column.name not in found.values()}
    try:
        rows = pl.DataFrame({"chosen": flags(choice), **others})
    except BrandChoiceError:
        return False
    grouped = rows.with_columns(key=table.frame.select(pl.struct(keys)).to_series()).group_by("key")
    counts = grouped.agg(pl.len(), pl.sum("chosen"), *(pl.n_unique(name) for name in others))
    if not ((counts["chosen"] == 1).all() and counts.height < rows.height):
        return False
    most = counts["len"].to_numpy().max()
    for name, column in others.items():
        if (counts[name] == counts["len"]).all() and (is_text(column) or column.n_unique() <= most):
            raise BrandChoiceError(
                f"`{choice.values.name}` holds a flag, not brand names, so the data has a row per occasion "
                f"and brand. If `{column.name}` names those, pass it as `alternative`. If they have no "
                f'names, pass alternative="{UNLABELLED}".'
            )
    return True
