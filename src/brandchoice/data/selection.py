"""Panels made from parts of a panel."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brandchoice.data.alternatives import declared_alternatives, positions, refuse_unseen, rows_for
from brandchoice.data.arrays import (
    Index,
    Mask,
    bounds,
    bounds_of_sizes,
    changes,
    owner,
    owners,
    rows_of,
    take,
)
from brandchoice.data.places import refuse_occasions
from brandchoice.errors import BrandChoiceError, listing
lazy from brandchoice.data.panel import Panel


def select_households(panel: Panel, which: Any) -> Panel:
    households = _indices(which, panel.n_households, "households")
    occasions, start = rows_of(panel.household_start, households)
    return _select(panel, households, start, occasions)


def select_occasions(panel: Panel, which: Any) -> Panel:
    occasions = _indices(which, panel.n_occasions, "occasions")
    household = owner(panel.household_start, occasions)
    start = bounds(changes(household))
    households = household[start[:-1]]
    if len(np.unique(households)) < len(households):
        raise BrandChoiceError("Each household's occasions must be next to each other in the selection.")
    return _select(panel, households, start, occasions)


def _indices(which: Any, size: int, kind: str) -> Index:
    try:
        return np.arange(size)[which].reshape(-1)
    except (IndexError, TypeError) as error:
        raise BrandChoiceError(f"Select {kind} by position, from 0 to {size - 1}: {error}.") from error


def _select(panel: Panel, households: Index, household_start: Index, occasions: Index) -> Panel:
    def part(values: NDArray[Any] | None) -> NDArray[Any] | None:
        return None if values is None else values[occasions]

    shelves, shelf = (
        (occasions, None) if panel.shelf is None else np.unique(panel.shelf[occasions], return_inverse=True)
    )
    panel = on_shelves(panel, shelves, shelf)
    return replace(
        panel,
        households=panel.households.gather(households),
        household_start=household_start,
        choice=part(panel.choice),
        weight=part(panel.weight),
        units=part(panel.units),
        spend=part(panel.spend),
        occasions=take(panel.occasions, occasions),
        origin=replace(panel.origin, occasion_row=part(panel.origin.occasion_row)),
    )


def on_shelves(panel: Panel, shelves: Index, shelf: Index | None) -> Panel:
    """With only these runs of offers. `shelf` says which each occasion has; None, that they are in its
    order."""
    return replace(_take_offers(panel, *rows_of(panel.offer_start, shelves)), shelf=shelf)


def _take_offers(panel: Panel, offers: Index, offer_start: Index) -> Panel:
    origin = panel.origin
    if origin.layout == "long" and origin.occasion_row is not None:
        origin = replace(origin, offer_row=offers if origin.offer_row is None else origin.offer_row[offers])
    return replace(
        panel,
        offer_start=offer_start,
        offer_alternative=panel.offer_alternative[offers],
        offers=take(panel.offers, offers),
        origin=origin,
    )


def keep_offers(panel: Panel, available: Mask) -> Panel:
    """Removes the offers that weren't available, so that their values can never matter."""
    if available.all():
        return panel
    if panel.choice is not None:
        lost = np.flatnonzero(chosen_offers(panel) & ~available)
        brands = listing(panel.alternatives[j] for j in np.unique(panel.offer_alternative[lost]))
        fix = f"Correct `{panel.roles.available}` or the choice."
        refuse_occasions(panel, owner(panel.offer_start, lost), f"an unavailable choice ({brands})", fix)
    sizes = np.add.reduceat(available, panel.offer_start[:-1], dtype=np.int64)
    refuse_occasions(panel, np.flatnonzero(sizes == 0), "no available alternative", "Remove such occasions.")
    return _take_offers(panel, np.flatnonzero(available), bounds_of_sizes(sizes))


def chosen_offers(panel: Panel) -> Mask:
    assert panel.choice is not None
    return panel.offer_alternative == np.repeat(panel.choice, np.diff(panel.offer_start))


def offered(panel: Panel) -> Mask:
    """Which alternatives are on offer at least once."""
    ever = np.zeros(len(panel.alternatives), dtype=bool)
    ever[panel.offer_alternative] = True
    return ever


def with_alternatives(panel: Panel, names: Iterable[object]) -> Panel:
    listed = declared_alternatives(names)
    if listed == panel.alternatives:
        return panel
    new = np.array(positions(panel.alternatives, listed))
    refuse_unseen([panel.alternatives[j] for j in np.flatnonzero(offered(panel) & (new < 0))], listed)
    recoded = replace(
        panel,
        alternatives=listed,
        base=listed[max(positions([panel.base], listed)[0], 0)],
        offer_alternative=new.astype(np.uint16)[panel.offer_alternative],
        choice=None if panel.choice is None else np.append(new, -1).astype(np.int32)[panel.choice],
        attributes=rows_for(panel.attributes, positions(listed, panel.alternatives)),
    )
    if (np.diff(new[new >= 0]) > 0).all():
        return recoded
    order = np.argsort(owners(panel.offer_start) * len(listed) + recoded.offer_alternative, kind="stable")
    return _take_offers(recoded, order, panel.offer_start)
