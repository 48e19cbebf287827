"""The wide layout: one row per occasion, one column per variable and alternative."""

from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from brandchoice.data.alternatives import brands_in, check_count, positions, refuse_unseen
from brandchoice.data.arrays import Index, Mask, bounds, changes, frame_of, take
from brandchoice.data.columns.numbers import flags
from brandchoice.data.names import find, match, natural_key
from brandchoice.data.panel import Origin, Panel, Roles
from brandchoice.data.places import refuse_occasions
from brandchoice.data.selection import keep_offers
from brandchoice.data.variables import is_marketing
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.reading.cells.headers import Headers, expected_column, family, parse_headers
from brandchoice.reading.cells.ordering import Ordering, order_rows
from brandchoice.reading.cells.table import Table
from brandchoice.reading.cells.weights import weights
from brandchoice.reading.trips import chosen_or_none

MAX_WIDE_OFFERS = 500_000_000
_FEW_ROWS = 20  # below this, two equal halves may be chance
_FLAG_PAIRS = ({"0", "1"}, {"true", "false"}, {"yes", "no"})
_MAYBE_LONG = "If the data has a row per occasion and brand, pass `alternative`, the column of brand names."


def read_wide(table: Table, roles: Roles, listed: tuple[str, ...] | None, date_format: str | None) -> Panel:
    if roles.choice and roles.choice not in table.frame.columns:
        table = _with_choice_from_flags(table, roles.choice, optional=bool(roles.units))
    choice, names, headers = _brands(table, roles, listed)
    n, n_brands = table.frame.height, len(names)
    rows = order_rows(table, roles, None, date_format)
    variables = dict(headers.variables)
    stock = variables.pop(find("wide variable", roles.available, variables)) if roles.available else None
    offered = _offered(headers, names, choice)
    available = _availability(table, stock, names, offered)
    if available is not None:
        offered = [names[j] for j in np.flatnonzero(available.any(axis=0))]
    claimed = {column for columns in headers.variables.values() for column in columns.values()}
    spare = [name for name in table.frame.columns if name not in {*claimed, *roles.columns}]
    strays = [*spare, *(c for own in variables.values() if len(own) == 1 for c in own.values())]
    # A brand with no column at all may be a slip among the choices, unless the user has listed it.
    bare = set(offered).difference(*headers.variables.values())
    vouched = bare if listed and not table.declared else set()
    gaps = {
        name: gap
        for name, columns in variables.items()
        if (gap := _gap(name, columns, [each for each in offered if each not in vouched]))
        and (is_marketing(name) or bare - vouched or _may_be_a_slip(columns, offered, strays))
    }
    complete = {name: columns for name, columns in variables.items() if name not in gaps}
    whole = [columns for columns in complete.values() if set(offered) <= {*columns, *vouched}]
    used = [column for columns in (*whole, stock or {}) for column in columns.values()]
    frame = take(table.frame, rows.order)
    order = slice(None) if rows.order is None else rows.order
    others = take(table.others({*roles.columns, *used}), rows.order).get_columns()
    stacked = [
        _stack(name, [columns.get(brand) for brand in names], frame, table.decimal)
        for name, columns in complete.items()
        if columns in whole or not match(name, spare)
    ]
    panel = Panel(
        alternatives=names,
        base=names[0],
        households=rows.households,
        household_start=bounds(changes(rows.household)),
        offer_start=np.arange(n + 1) * n_brands,
        offer_alternative=np.tile(np.arange(n_brands, dtype=np.uint16), n),
        choice=None if choice is None else choice[order].astype(np.int32),
        weight=weights(table.column(roles.weight))[order] if roles.weight else None,
        occasions=frame_of([*rows.keys, *others], n),
        offers=frame_of(stacked, n * n_brands),
        attributes=pl.DataFrame(height=n_brands),
        roles=roles,
        origin=Origin(
            "wide", table.row, np.arange(n)[order], None, table.decimal, complete, gaps, table.missing
        ),
    )
    _refuse_repeats(panel, table, rows)
    return panel if available is None else keep_offers(panel, available[order].ravel())


def _with_choice_from_flags(table: Table, stem: str, optional: bool) -> Table:
    """`bought1`, `bought2` and so on, of which each row has one set, as one column of names."""
    columns = family(stem, table.frame.columns)
    bought = np.column_stack([flags(table.column(name)) for name in columns.values()])
    first = table.column(next(iter(columns.values())))
    count = bought.sum(axis=1)
    first.refuse(
        count > 1 if optional else count != 1,
        f"is on a row where not exactly one of {listing(columns.values())} is set.",
    )
    choice = pl.Series(stem, [*columns, None]).gather(np.where(count, bought.argmax(axis=1), len(columns)))
    return replace(table, frame=table.others(columns.values()).with_columns(choice))


def _refuse_codes(table: Table, roles: Roles, chosen: tuple[str, ...]) -> None:
    """Numbers for choices, where the columns name the brands."""
    named = parse_headers(tuple(c for c in table.frame.columns if c not in roles.columns), ())
    brands = named.new_brands
    if (
        len(brands) >= len(chosen) > 1
        and all(code.isdigit() for code in chosen)
        and len(named.variables)
        and not set(brands) & set(chosen)
    ):
        example = dict(zip(map(int, chosen), brands, strict=False))
        raise BrandChoiceError(
            f"The values of `{roles.choice}` ({listing(chosen)}) match no header. The headers name "
            f"{listing(brands)}. Say which is which, as in alternatives={example}."
        )


def _brands(
    table: Table, roles: Roles, listed: tuple[str, ...] | None
) -> tuple[NDArray[Any] | None, tuple[str, ...], Headers]:
    """Each row's choice, all the alternatives, and their columns."""
    read_choices = chosen_or_none if roles.units else brands_in
    codes, chosen = read_choices(table.column(roles.choice)) if roles.choice else (None, ())
    if roles.units and roles.choice:
        _refuse_words_for_nothing(table, roles, codes, chosen)
    headers = parse_headers(tuple(c for c in table.frame.columns if c not in roles.columns), listed or chosen)
    if not (listed or headers.variables):
        _refuse_codes(table, roles, chosen)
    names = listed or tuple(sorted((*chosen, *headers.new_brands), key=natural_key))
    new = positions(chosen, names)
    refuse_unseen([name for name, i in zip(chosen, new, strict=True) if i < 0], names)
    if listed and codes is None:
        refuse_unseen(headers.new_brands, listed)
    if not names:
        raise BrandChoiceError(
            f"No brands can be found in the columns {listing(table.frame.columns)}. "
            f"Pass `choice`, or name the columns like `price.tide`. {_MAYBE_LONG}"
        )
    if not listed and not headers.variables and {name.casefold() for name in chosen} in _FLAG_PAIRS:
        raise BrandChoiceError(
            f"`{roles.choice}` holds a flag ({listing(chosen)}), not brand names. {_MAYBE_LONG} "
            "If these are the alternatives, list them in `alternatives`."
        )
    check_count(len(names), "The table")
    if table.frame.height * len(names) > MAX_WIDE_OFFERS:
        raise BrandChoiceError(
            f"{table.frame.height:,} occasions of {len(names):,} alternatives are over the limit of "
            f"{MAX_WIDE_OFFERS:,} offers for wide data. Use the long layout, with only the brands on offer."
        )
    return None if codes is None else np.array([*new, -1], np.int32)[codes], names, headers


def _refuse_words_for_nothing(table: Table, roles: Roles, codes: Any, chosen: tuple[str, ...]) -> None:
    """A word such as `none` would be taken for a brand that lacks its columns."""
    units = table.column(str(roles.units))
    if units.values.dtype.is_numeric() and len(chosen):
        sold = np.bincount(codes[codes >= 0], units.values.fill_null(0).to_numpy()[codes >= 0] != 0)
        table.column(str(roles.choice)).refuse(
            np.append(sold == 0, False)[codes],
            f"is a choice with no `{roles.units}`. Give the units. For a trip with no purchase, leave it "
            f"empty.",
        )


def _offered(headers: Headers, names: tuple[str, ...], choice: NDArray[Any] | None) -> list[str]:
    """A listed alternative with no columns and no choices is absent from the data."""
    seen = {brand for columns in headers.variables.values() for brand in columns}
    if len(seen) < 2 or seen.issuperset(names):
        return list(names)
    if choice is not None:
        seen.update(names[j] for j in np.flatnonzero(np.bincount(choice[choice >= 0])))
    return [name for name in names if name in seen]


def _availability(
    table: Table, stock: dict[str, str] | None, names: tuple[str, ...], offered: list[str]
) -> Mask | None:
    """Occasions by alternatives, or None if everything is always on offer."""
    if stock is None and len(offered) == len(names):
        return None
    if stock is not None and (gap := _gap("available", stock, offered)):
        raise BrandChoiceError(gap)
    available = np.zeros((table.frame.height, len(names)), dtype=bool)
    for name, j in zip(offered, positions(offered, names), strict=True):
        available[:, j] = True if stock is None else flags(table.column(stock[name]))
    return available


def _gap(variable: str, columns: dict[str, str], offered: list[str]) -> str | None:
    """The message for a variable that lacks a brand's column."""
    lacking = [brand for brand in offered if brand not in columns]
    if not lacking:
        return None
    return (
        f"`{variable}` has no column for {listing(lacking)}: expected "
        f"{listing(expected_column(columns, brand) for brand in lacking)}. Add it, with zeros if it doesn't "
        "apply. If that is no brand, correct its spelling among the choices, or list the `alternatives`."
    )


def _may_be_a_slip(columns: dict[str, str], offered: list[str], strays: list[str]) -> bool:
    """Whether a column that stands alone looks like one that these lack."""
    others = [name.casefold() for name in strays if name not in columns.values()]
    expected = (expected_column(columns, brand).casefold() for brand in offered if brand not in columns)
    return any(get_close_matches(name, others, 1, 0.85) for name in expected)


def _stack(name: str, sources: list[str | None], frame: pl.DataFrame, decimal: str | None) -> pl.Series:
    """One column per brand to one row per offer."""
    n = frame.height
    nothing = pl.repeat(0.0 if is_marketing(name) else None, n, dtype=pl.Float64, eager=True)
    columns = [frame.get_column(source) if source else nothing for source in sources]
    if all(c.dtype.is_numeric() or c.dtype in (pl.Boolean, pl.Null) for c in columns):
        values = np.empty((n, len(columns)))
        for j, column in enumerate(columns):
            plain = column.dtype.is_float() or column.dtype.is_integer()
            values[:, j] = (column if plain else column.cast(pl.Float64)).to_numpy()
        return pl.Series(name, values.ravel(), nan_to_null=any(c.has_nulls() for c in columns))
    text = pl.concat([_as_text(column, decimal) for column in columns]).alias(name)
    interleaved: Index = np.arange(len(text)).reshape(-1, n).T.ravel()
    return text.gather(interleaved)


def _as_text(column: pl.Series, decimal: str | None) -> pl.Series:
    """Numbers are written as the text columns beside them write theirs."""
    if column.dtype.is_nested() or column.dtype == pl.Object:
        return pl.Series([None] * len(column), dtype=pl.String)
    text = column.cast(pl.String)
    if column.dtype.is_float():
        return text.str.strip_suffix(".0").str.replace(".", decimal or ".", literal=True)
    return text


def _refuse_repeats(panel: Panel, table: Table, rows: Ordering) -> None:
    frame, half = table.frame, table.frame.height // 2
    fix = "Was the data pasted twice? Remove the copies."
    if panel.roles.occasion:
        refuse_occasions(panel, np.flatnonzero(~rows.new_key), "a repeated key", f"{fix} {_MAYBE_LONG}")
    elif (
        # With no key to compare, a second half that repeats the first is the only sure sign.
        frame.height >= _FEW_ROWS
        and panel.n_households > 1
        and not (np.diff(panel.household_start) % 2).any()
        and frame.head(half).equals(frame.tail(half))
    ):
        raise BrandChoiceError(
            f"Every row is repeated: household {frame[panel.roles.household][0]} at {table.row(0)} comes "
            f"again at {table.row(half)}, and so on. {fix} If they are real, number them with `occasion`."
        )
