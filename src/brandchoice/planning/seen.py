"""Notes for a plan that goes beyond what the data has seen."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.data.names import match
from brandchoice.decisions.prices import NEAR_SEEN, outside_notes
from brandchoice.demand.prospect import Prospect
from brandchoice.demand.weekly import RECENT_WEEKS
from brandchoice.planning.deals import Entries


def range_seen(prospect: Prospect, column: str) -> tuple[Floats, Floats]:
    """(J) its least and its most."""
    weekly, count = prospect.weekly, len(prospect.demand.alternatives)
    k = weekly.columns.index(str(match(column, weekly.columns)))
    rows, least, most = weekly.shelves, np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(least, rows["alternative"].to_numpy(), rows[f"least{k}"].to_numpy())
    np.maximum.at(most, rows["alternative"].to_numpy(), rows[f"most{k}"].to_numpy())
    return least, most


def price_notes(prospect: Prospect, prices: Iterable[tuple[int, float]]) -> tuple[str, ...]:
    """From alternatives' positions, each with a price."""
    (least, most), notes = range_seen(prospect, str(prospect.outlook.price)), {}
    for j, price in sorted(prices, key=lambda each: abs(each[1] - prospect.prices[each[0]])):
        if not least[j] * (1 - NEAR_SEEN) <= price <= most[j] * (1 + NEAR_SEEN):
            notes[j] = (prospect.demand.alternatives[j], price, float(np.clip(price, least[j], most[j])))
    return outside_notes(notes[j] for j in sorted(notes))


def deal_notes(prospect: Prospect, entries: Entries, periods: int | None = None) -> tuple[str, ...]:
    """Of their depth, their flags and, given the number of `periods`, how often they come."""
    names, weekly = prospect.demand.alternatives, prospect.weekly
    deals = [(names.index(deal.brand), deal) for _, deal in entries]
    notes = list(price_notes(prospect, ((j, prospect.prices[j] * (1 - deal.discount)) for j, deal in deals)))
    for j, flag in sorted({(j, flag) for j, deal in deals for flag in deal.flags}):
        if match(flag, weekly.columns) and range_seen(prospect, flag)[1][j] < 1:
            notes.append(
                f"{names[j]} never had `{flag}` at 1, so its effect is taken from the other brands'."
            )
    seen = dict(weekly.cuts()["alternative", "share"].rows())
    for j, weeks in sorted(Counter(j for j, deal in deals if deal.discount).items()):
        if periods and weeks > seen.get(j, 0.0) * periods + 1:
            notes.append(
                f"{names[j]} is cut in {weeks} of {periods} weeks, and in the data's last {RECENT_WEEKS} it "
                f"was cut on {seen.get(j, 0.0):.0%} of shelves. Households may learn to wait for deals that "
                "come so often."
            )
    return tuple(notes)
