"""`read`: from a file or a frame to a checked Panel."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from itertools import combinations, compress
from typing import Any, Protocol

import numpy as np
import polars as pl

from brandchoice.data.alternatives import declared_alternatives, refuse_slips
from brandchoice.data.columns.column import is_missing
from brandchoice.data.columns.numbers import YES_NO
from brandchoice.data.names import find, fold, label, match
from brandchoice.data.panel import Panel, Roles
from brandchoice.data.selection import offered
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.machine import within_memory
from brandchoice.reading.cells.attributes import attribute_table
from brandchoice.reading.cells.headers import family
from brandchoice.reading.cells.table import Table
from brandchoice.reading.formats.sources import load
from brandchoice.reading.long import read_long
from brandchoice.reading.surveys import only_rows, with_ids
from brandchoice.reading.trips import as_trips
from brandchoice.reading.wide import read_wide

ROLE_NAMES = tuple(role.name for role in fields(Roles))
_MAY_SHARE_A_COLUMN = ({"occasion", "time"}, {"household", "occasion"}, {"occasion", "timestamp"})
_OUTCOMES = ("choice", "units", "spend", "timestamp")  # which data to predict on may lack


class Fitted(Protocol):
    @property
    def roles(self) -> Roles: ...

    @property
    def alternatives(self) -> tuple[str, ...]: ...


@within_memory
def read(
    source: object,
    *,
    household: str | None = None,
    choice: str | None = None,
    occasion: str | None = None,
    alternative: str | None = None,
    time: str | None = None,
    available: str | None = None,
    weight: str | None = None,
    units: str | None = None,
    timestamp: str | None = None,
    spend: str | None = None,
    attributes: object = None,
    alternatives: Iterable[object] | Mapping[object, object] | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    rows: Mapping[str, Any] | None = None,
    like: Fitted | None = None,
) -> Panel:
    """Reads purchase data and checks it.

    Args:
        source: A path (text, gzip, zip, Parquet, Arrow, xlsx, Stata, SPSS, SAS), a pandas or polars frame, a
            dict of columns, or `example:NAME`. Examples and saved panels need no other argument.
        household: The column of household ids. Without it, each choice is another person's.
        choice: The chosen brand's name or, in long data, a flag; in wide data, perhaps the stem of one
            flag per brand. Leave it out for data to predict on.
        occasion: The column that numbers a household's purchases.
        alternative: The column of brand names. Giving it means long layout. Unlabelled options need none.
        time: A date or a week number. It orders purchases before `occasion` does.
        available: A flag that is 0 where a brand wasn't on offer. In wide data, the columns' common stem.
        weight: The column of occasion weights.
        units: The number bought. Giving it makes each occasion a shopping trip, and 0 goes with no choice.
        timestamp: The moment of each trip, where `time` is only its week.
        spend: What each trip paid for its units, to check a forecast's revenue against.
        attributes: A path, frame or dict of columns with one row per alternative.
        alternatives: The alternatives in order, the base first. By default, in natural order of name. A dict
            also gives the name of each code that the data uses for them.
        date_format: How dates are written, such as `%d/%m/%Y`, where the data doesn't show it.
        decimal: The decimal mark, `.` or `,`, where the data doesn't show it.
        sheet: The name of a workbook's sheet.
        rows: The only ones to read, by their values, as in {"purpose": [1, 3]}.
        like: A fit. Columns not named here keep the roles that they had in its data. Only the choice
            may be missing, unless a role is given as "" to do without it.

    Example:
        >>> rows = {"id": [1, 1], "brand": ["a", "b"], "price.a": [1.0, 1.5], "price.b": [1.2, 1.1]}
        >>> bc.read(rows, household="id", choice="brand")
    """
    if decimal not in (None, ".", ","):
        raise BrandChoiceError(f'`decimal` must be "." or ",", not {decimal!r}.')
    if date_format is not None and not (isinstance(date_format, str) and (time or occasion or like)):
        raise BrandChoiceError('`date_format` is text such as "%d/%m/%Y", and needs `time`, the date column.')
    stated = stated_roles(
        household, choice, occasion, alternative, time, available, weight, units, timestamp, spend
    )
    likely = _usual_roles(like, stated) | {role: name for role, name in stated.items() if name}
    ids = ("household", "alternative" if "alternative" in likely else "choice", "time" if date_format else "")
    wanted = [likely[role] for role in ids if role in likely]
    table = load(source, list(likely.values()), [""] * ("household" not in likely) + wanted, decimal, sheet)
    table, declared = table if rows is None else only_rows(table, rows), table.declared
    if "roles" not in declared:
        table, added = with_ids(table, likely)
        stated |= added
    roles = roles_given(table.frame.columns, stated, declared, like)
    if isinstance(alternatives, Mapping):
        table = _with_names(table, roles, alternatives)
    order = declared.get("alternatives") if alternatives is None else alternatives
    if like and order is None and not (roles.choice or roles.alternative):
        order = like.alternatives  # with no choices to go by, they would be guessed from the header
    listed = None if order is None else declared_alternatives(order)
    panel = (read_long if roles.alternative else read_wide)(table, roles, listed, date_format)
    panel = as_trips(panel, table, date_format) if roles.units or roles.timestamp or roles.spend else panel
    if not listed:
        refuse_slips(panel.alternatives)
    if roles.available and not listed:
        # A brand that is never available is the same as one with no rows.
        panel = panel.with_alternatives(compress(panel.alternatives, offered(panel)))
    invented = bool(declared.get("invented_occasions")) and occasion is None
    panel = replace(
        panel,
        base=declared.get("base", panel.base) if alternatives is None else panel.base,
        inputs=table.inputs,
        steps=declared.get("steps", ()),
        origin=replace(panel.origin, invented_occasions=invented),
    )
    attributes = declared.get("attributes") if attributes is None else attributes
    return panel if attributes is None else _with_attributes(panel, attributes, decimal)


def stated_roles(*names: str | None) -> dict[str, str]:
    """From the arguments of `read`, in their order. A role that is "" is to be done without."""
    return {role: str(name) for role, name in zip(ROLE_NAMES, names, strict=True) if name is not None}


def _usual_roles(like: Fitted | None, stated: dict[str, str]) -> dict[str, str]:
    if like is None:
        return {}
    if not isinstance(getattr(like, "roles", None), Roles):
        raise BrandChoiceError("`like` must be a fit.")
    return {role: name for role, name in vars(like.roles).items() if name and role not in stated}


def roles_given(
    columns: list[str], stated: dict[str, str], declared: dict[str, Any], like: Fitted | None
) -> Roles:
    """Those stated, and then those that the source declares or else that the fit had."""
    usual, named = _usual_roles(like, stated), {role: name for role, name in stated.items() if name}
    known = declared.get("roles") or _present(columns, usual, "alternative" in usual | named)
    return _roles_in(columns, {role: name for role, name in known.items() if role not in stated} | named)


def _with_names(table: Table, roles: Roles, names: Mapping[object, object]) -> Table:
    """The codes of brands as their names: in the choice, unless that is a flag, and in `alternative`."""
    frame, spelt = table.frame, {fold(code): label(name) for code, name in names.items()}
    for name in filter(lambda each: each in frame.columns, (roles.alternative, roles.choice)):
        column = table.column(str(name))
        filled = np.flatnonzero(~is_missing(column.values, column.missing)) if roles.units else None
        codes, levels = column.take(filled).categories()
        if name == roles.choice and roles.alternative and set(map(fold, levels)) <= {"0", "1", *YES_NO}:
            continue
        named = pl.Series(name, [spelt.get(fold(each), each) for each in levels]).gather(codes)
        frame = frame.with_columns(
            named if filled is None else named.clear(len(frame)).scatter(filled, named)
        )
    return replace(table, frame=frame)


def _present(columns: list[str], roles: dict[str, str], long: bool) -> dict[str, str]:
    """New data may lack a fit's choice column. In wide data, `available` is part of several names."""
    stocked = not long and any(fold(roles.get("available")) in fold(name) for name in columns)
    for role, name in roles.items():
        if not (role in _OUTCOMES or match(name, columns) or (role == "available" and stocked)):
            way_out = "" if role == "household" else f', or pass {role}="" to do without it'
            raise BrandChoiceError(
                f"The fit's data had `{name}` as its `{role}`, but this data has no such column: it has "
                f"{listing(columns, 12)}. Add the column, name another{way_out}."
            )
    return {
        role: name
        for role, name in roles.items()
        if role not in _OUTCOMES
        or match(name, columns)
        or (role == "choice" and not long and family(name, columns))
    }


def _roles_in(columns: list[str], named: dict[str, str | None]) -> Roles:
    """The roles, spelt as the table spells them."""
    if not named.get("household"):
        raise BrandChoiceError(
            f"Pass `household`, the column of household ids, and `choice`: each is one of "
            f"{listing(columns, 12)}. A cross-section in long layout needs `occasion` instead of `household`."
        )
    # In wide data `available` is the stem of several columns.
    stem = None if named.get("alternative") else named.pop("available", None)
    choice = named.get("choice")
    flagged = (
        choice and not named.get("alternative") and not match(choice, columns) and family(choice, columns)
    )
    columns = [*columns, *([str(choice)] if flagged else [])]
    found = {role: find("column", name, columns) for role, name in named.items() if name is not None}
    for (role, name), (other, other_name) in combinations(found.items(), 2):
        if name == other_name and {role, other} not in _MAY_SHARE_A_COLUMN:
            raise BrandChoiceError(f"`{name}` can't be both `{role}` and `{other}`. Name another column.")
    if "timestamp" in found:
        found.setdefault("occasion", found["timestamp"])
    return Roles(found.pop("household"), found.pop("choice", None), **({"available": stem} | found))


def _with_attributes(panel: Panel, source: object, decimal: str | None) -> Panel:
    key = [panel.roles.alternative or "alternative", "brand"]
    table = load(source, key, key, decimal)
    frame = attribute_table(table, panel.alternatives, list(compress(panel.alternatives, offered(panel))))
    for name in frame.columns:
        if match(name, [*panel.offers.columns, *panel.occasions.columns]):
            raise BrandChoiceError(f"`{name}` is both in the data and in `attributes`. Rename or remove one.")
    return replace(panel, attributes=frame, inputs=(*panel.inputs, *table.inputs))
