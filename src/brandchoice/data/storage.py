"""A panel as a long frame, and as a Parquet file that carries its column roles."""

from collections.abc import Collection
from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import polars as pl

from brandchoice.data.arrays import owners
from brandchoice.data.columns.column import is_missing
from brandchoice.data.panel import Panel, Roles
from brandchoice.data.selection import chosen_offers
from brandchoice.data.trips import unshared
from brandchoice.errors import BrandChoiceError
from brandchoice.files import PathLike, atomic_output

_KEY = "brandchoice"


def _unused(name: str, taken: Collection[str | None]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def long_roles(panel: Panel) -> Roles:
    """The roles of the columns of `to_frame`."""
    roles = panel.roles
    taken = {*panel.offers.columns, *panel.occasions.columns, *roles.columns}
    return replace(
        roles,
        occasion=roles.occasion or _unused("occasion", taken),
        alternative=roles.alternative or _unused("alternative", taken),
        available=None,
    )


def to_frame(panel: Panel) -> pl.DataFrame:
    panel = unshared(panel)
    roles, occasion = long_roles(panel), owners(panel.offer_start)
    household = owners(panel.household_start)
    keys = {roles.household: panel.households.gather(household)}
    if not panel.roles.occasion:
        keys[str(roles.occasion)] = pl.Series(
            np.arange(panel.n_occasions) - panel.household_start[household] + 1
        )
    keys |= {c.name: c for c in panel.occasions.get_columns() if c.name not in panel.offers.columns}
    if panel.weight is not None:
        keys[roles.weight or _unused("weight", keys)] = pl.Series(panel.weight)
    columns = {name: values.gather(occasion) for name, values in keys.items()}
    columns[str(roles.alternative)] = pl.Series(panel.alternatives).gather(panel.offer_alternative)
    if panel.choice is not None:
        columns[roles.choice or _unused("choice", columns)] = pl.Series(chosen_offers(panel).astype(np.int8))
    for role, amounts in ((roles.units, panel.units), (roles.spend, panel.spend)):
        if role and amounts is not None:  # on the chosen row alone, so that the column adds up
            columns[role] = pl.Series(amounts[occasion] * chosen_offers(panel))
    frame = pl.DataFrame(columns | panel.offers.to_dict())
    # A text file's `NA` would be a name once it stood in a frame.
    text = [c for c in frame.get_columns() if c.dtype == pl.String and c.name not in roles.columns]
    return frame.with_columns(c.set(pl.Series(is_missing(c, panel.origin.missing)), None) for c in text)


class _Version(msgspec.Struct):
    version: int


class _Roles(msgspec.Struct):
    household: str
    choice: str | None
    occasion: str | None = None
    alternative: str | None = None
    time: str | None = None
    available: str | None = None
    weight: str | None = None


class _TripRoles(_Roles):
    units: str | None = None
    timestamp: str | None = None
    spend: str | None = None


class _Description(_Version):
    """Format version 1. Users hold these files, so nothing here may change."""

    roles: _Roles
    alternatives: tuple[str, ...]
    base: str
    attributes: dict[str, list[str | int | float | bool | None]] | None
    decimal: Literal[".", ","] | None
    invented_occasions: bool
    steps: tuple[tuple[str, Annotated[int, msgspec.Meta(ge=0, le=2**62)]], ...]


class _TripDescription(_Description):
    """Version 2, which is written only where version 1 lacks a role."""

    roles: _TripRoles


_FORMATS: dict[int, Any] = {1: _Description, 2: _TripDescription}


def save(panel: Panel, path: PathLike) -> None:
    attributes = panel.attributes.to_dict(as_series=False)
    key = _unused("alternative", attributes)
    roles = long_roles(panel)
    version = 2 if roles.units or roles.timestamp else 1
    description = _FORMATS[version](
        version,
        msgspec.convert(asdict(roles), _TripRoles if version == 2 else _Roles),
        panel.alternatives,
        panel.base,
        {key: list(panel.alternatives), **attributes} if attributes else None,
        panel.origin.decimal,
        panel.origin.invented_occasions or not panel.roles.occasion,
        panel.steps,
    )
    with atomic_output(path, panel.inputs) as scratch, scratch.open("wb") as file:
        to_frame(panel).write_parquet(file, metadata={_KEY: msgspec.json.encode(description).decode()})


def declarations(metadata: dict[str, str]) -> dict[str, Any]:
    """What a panel file says about itself. Nothing, for any other Parquet file."""
    if _KEY not in metadata:
        return {}
    damaged = BrandChoiceError("Its description of the panel is damaged. Save the panel again.")
    try:
        if (version := msgspec.json.decode(metadata[_KEY], type=_Version).version) not in _FORMATS:
            raise BrandChoiceError(f"It has format version {version}. Upgrade brandchoice.")
        description = msgspec.json.decode(metadata[_KEY], type=_FORMATS[version])
    except (msgspec.DecodeError, RecursionError) as error:
        raise damaged from error
    if description.base not in description.alternatives:
        raise damaged
    return msgspec.structs.asdict(description) | {"roles": msgspec.structs.asdict(description.roles)}
