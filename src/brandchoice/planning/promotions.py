"""What each brand's usual promotions add, beyond what they take from rivals and from later weeks."""

import numpy as np
import polars as pl

from brandchoice.arrays import Floats
from brandchoice.decisions.changes import Change
from brandchoice.demand.market import WeeklyMarket
from brandchoice.demand.prospect import Prospect
from brandchoice.demand.scenarios import scenario_on
from brandchoice.planning.seen import range_seen

WEEKS_FOR_A_DEAL = 9  # its own, and eight for the dip
PATHS_FOR_DEALS = 60_000
MOST_DEALT, MOST_FLAGS = 8, 3


def usual_promotions(prospect: Prospect) -> list[tuple[str, str, Change]]:
    """For the brands that sell most: each with a promotion that it has had, in words and as a change."""
    demand, weekly, price = prospect.demand, prospect.weekly, prospect.outlook.price
    sold = weekly.table("units", prospect.outlook.past, len(demand.alternatives)).sum(axis=0)
    largest = [j for j in np.argsort(-sold, kind="stable") if prospect.outlook.on_sale[j]][:MOST_DEALT]
    cuts = (
        {j: depth for j, _, depth in weekly.cuts().rows() if depth} if price in demand.stages.columns else {}
    )
    flags = {name: range_seen(prospect, name)[1] for name in weekly.promotions[:MOST_FLAGS]}
    found = []
    for j in sorted(largest):
        brand = demand.alternatives[j]
        if j in cuts:
            off = round(cuts[j], 2)
            found.append((brand, f"{off:.0%} off", Change(str(price), brand, scale=1 - off, periods=(1, 1))))
        for name, most in flags.items():
            if most[j] > 0:
                label = name if most[j] > 0.995 and most[j] <= 1 else f"{name} at {most[j]:.2g}"
                found.append((brand, label, Change(name, brand, to=most[j], periods=(1, 1))))
    return found


def promotion_effects(prospect: Prospect, cost: Floats | None) -> pl.DataFrame:
    """A row for one week of each usual promotion: the brand's extra `units` that week and their `lift`, the
    shares from `rivals` and from `later` weeks, and the category's `growth` and any `profit`."""
    market, rows = WeeklyMarket(prospect), []
    for brand, label, change in usual_promotions(prospect):
        result = scenario_on(market, [change], cost)
        assert result.sources is not None
        gain, rivals, later, growth = result.sources.head(4).rows(named=True)
        base = result.periods.filter(alternative=brand)["units_base"][0]
        row = {"alternative": brand, "promotion": label, "lift": gain["units"] / max(base, 1e-300)}
        row |= {"rivals": rivals["share_of_gain"], "later": later["share_of_gain"]}
        for name, each in (("units", gain), ("growth", growth)):
            row |= {name: each["units"], f"{name}_low": each["low"], f"{name}_high": each["high"]}
        for end in ("", "_low", "_high") if cost is not None else ():
            row[f"profit{end}"] = result.total[f"profit_change{end}"][0]
        rows.append(row)
    return pl.DataFrame(rows)
