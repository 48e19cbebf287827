"""What was read, and what looks odd in it."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from brandchoice.data.arrays import changes, owner
from brandchoice.data.panel import Panel, Variable
from brandchoice.data.places import some_places, unordered
from brandchoice.data.variables import PRICE_NAME
from brandchoice.errors import BrandChoiceError, listing

_FAR = 10  # a price this many times off its brand's median is often in another unit
_SHOWN = 30


@dataclass(frozen=True)
class Range:
    """The values of one variable: numbers, or `levels` for a category."""

    min: float | None = None
    mean: float | None = None
    max: float | None = None
    levels: tuple[str, ...] | None = None

    def __str__(self) -> str:
        if self.levels is not None:
            return f"categories {listing(self.levels)}"
        return f"{self.min:.6g} to {self.max:.6g}, mean {self.mean:.4g}"


@dataclass(frozen=True)
class Overview:
    layout: str
    n_households: int
    n_occasions: int
    n_offers: int
    alternatives: tuple[str, ...]
    shares: dict[str, float] | None  # of occasions, unweighted; None with no choices
    repeat_rate: float | None  # how often a purchase repeats the household's previous one
    variables: dict[str, Range]
    oddities: tuple[str, ...]
    n_trips: int | None = None  # the rest describes those with a purchase
    n_units: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for strict JSON."""
        return asdict(self)

    def __str__(self) -> str:
        lines = [
            f"{self.layout.title()} layout: {self.n_households:,} households, "
            f"{self.n_occasions:,} occasions, {len(self.alternatives):,} alternatives "
            f"({self.n_offers / self.n_occasions:.3g} on offer on average)."
        ]
        if self.n_trips:
            lines.append(
                f"Those are the purchases, of {self.n_units:,} units in all, on {self.n_trips:,} trips."
            )
        if self.repeat_rate is not None:
            lines.append(f"Repeat rate: {self.repeat_rate:.1%} of purchases repeat the previous brand.")
        shares = sorted((self.shares or {}).items(), key=lambda item: -item[1])
        lines += _section("Shares", {name: f"{share:6.1%}" for name, share in shares})
        lines += _section("Variables", self.variables)
        lines += ["", "Oddities", *(f"  - {text}" for text in self.oddities or ["None found."])]
        return "\n".join(lines)


def _section(title: str, rows: dict[str, Any]) -> list[str]:
    shown = list(rows)[:_SHOWN]
    width = max(map(len, shown), default=0)
    lines = [f"  {name:<{width}}  {rows[name]}" for name in shown]
    rest = [f"  and {len(rows) - _SHOWN:,} more"] if len(rows) > _SHOWN else []
    return ["", title, *lines, *rest] if rows else []


def overview(panel: Panel) -> Overview:
    """Describes a panel. A column that a model would refuse is listed as an oddity."""
    if panel.is_trips:
        return replace(
            overview(panel.purchases), n_trips=panel.n_occasions, n_units=int(np.asarray(panel.units).sum())
        )
    ranges, oddities = {}, list(_panel_oddities(panel))
    for name in (*panel.offers.columns, *panel.occasions.columns, *panel.attributes.columns):
        if name in panel.roles.columns:
            continue
        try:
            variable = panel.variable(name)
        except BrandChoiceError as error:
            oddities.append(f"`{name}` can't be used as it is. {error}")
            continue
        ranges[name] = _range(variable)
        oddities += _variable_oddities(panel, variable)
    shares = None
    if panel.choice is not None:
        counts = np.bincount(panel.choice, minlength=len(panel.alternatives))
        shares = dict(zip(panel.alternatives, (counts / panel.n_occasions).tolist(), strict=True))
        if never := [name for name, share in shares.items() if not share]:
            oddities.append(f"Never chosen: {listing(never)}.")
    return Overview(
        layout=panel.origin.layout,
        n_households=panel.n_households,
        n_occasions=panel.n_occasions,
        n_offers=len(panel.offer_alternative),
        alternatives=panel.alternatives,
        shares=shares,
        repeat_rate=_repeat_rate(panel),
        variables=ranges,
        oddities=tuple(oddities),
    )


def _range(variable: Variable) -> Range:
    if variable.levels is not None:
        return Range(levels=variable.levels)
    values = variable.values
    return Range(float(values.min()), float((values / len(values)).sum()), float(values.max()))


def _repeat_rate(panel: Panel) -> float | None:
    if panel.choice is None or panel.n_occasions == panel.n_households:
        return None
    repeats = ~changes(panel.choice)
    repeats[panel.household_start[:-1]] = False
    return int(repeats.sum()) / (panel.n_occasions - panel.n_households)


def _panel_oddities(panel: Panel) -> Iterator[str]:
    yield from panel.origin.gaps.values()
    if len(tied := unordered(panel)):
        yield f"Occasions that have no order without `occasion`: {some_places(panel, tied)}."
    if len(lone := np.flatnonzero(np.diff(panel.offer_start) == 1)):
        yield f"Occasions with only one alternative on offer: {len(lone):,} ({some_places(panel, lone)})."
    if once := np.count_nonzero(np.diff(panel.household_start) == 1):
        yield f"Households that buy only once, and so show no loyalty: {once:,}."


def _variable_oddities(panel: Panel, variable: Variable) -> Iterator[str]:
    name, values = variable.name, variable.values
    if panel.steps and name in ("price_filled", "store"):  # prepare made them, and its audit covers them
        return
    if variable.lacking:
        yield f"`{name}` has no values for {listing(variable.lacking)}, so it counts as 0 there."
    if values.min() == values.max():
        yield f"`{name}` has the same value everywhere."
    if variable.grain != "offer" or variable.levels or not re.search(PRICE_NAME, name):
        return
    typical = _medians(panel, variable)[panel.offer_alternative]
    far = (values > 0) & (typical > 0) & ((values / _FAR > typical) | (values < typical / _FAR))
    kinds = {"zero": values == 0, "negative": values < 0, f"over {_FAR} times off its brand's median": far}
    for kind, odd in kinds.items():
        if count := int(odd.sum()):
            brands = listing(panel.alternatives[j] for j in np.unique(panel.offer_alternative[odd]))
            places = some_places(panel, np.unique(owner(panel.offer_start, np.flatnonzero(odd))))
            yield f"`{name}` is {kind} {count:,} time{'s' * (count > 1)}, for {brands}: {places}."


def _medians(panel: Panel, variable: Variable) -> Any:
    """Each alternative's median value."""
    frame = pl.DataFrame({"alternative": panel.offer_alternative, "value": variable.values})
    found = frame.group_by("alternative").median()
    medians = np.zeros(len(panel.alternatives))
    medians[found["alternative"].to_numpy()] = found["value"].to_numpy()
    return medians
