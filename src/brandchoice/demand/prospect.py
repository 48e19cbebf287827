"""What every question about the weeks ahead starts from: the trips, and the shelves without any change."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np
import polars as pl

from brandchoice.arrays import Floats
from brandchoice.data.names import match
from brandchoice.decisions.tastes import AS_FITTED, confuses_habit_with_taste
from brandchoice.demand.estimate import DemandEstimate, trips_for
from brandchoice.demand.outlook import WeeksAhead, mean_prices, with_stated
from brandchoice.demand.trips import hold_trips
from brandchoice.demand.weekly import Weekly, weekly_of
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.execution.households import Households, Workers
from brandchoice.options import text, whole_number
from brandchoice.reading.groups import Data
from brandchoice.simulation.market import check_nests

TRIP_PATHS = 120_000  # over all households, by default
MOST_WEEKS = 260

Kind = Literal["regular", "sampled"]


@dataclass(frozen=True)
class Prospect:
    demand: DemandEstimate
    trips: Households
    weekly: Weekly
    outlook: WeeksAhead
    prices: Floats  # (J) the regular ones, as means over stores; NaN for an item that isn't on sale
    paths: int
    seed: int

    @property
    def weeks(self) -> pl.DataFrame:
        """Each `period`, and its `week` as the data would write it."""
        steps = np.arange(self.outlook.periods)
        return pl.DataFrame({"period": steps + 1, "week": self.weekly.named(self.outlook.first_week + steps)})

    @property
    def horizon(self) -> str:
        weeks = f"{self.outlook.periods} week{'s' * (self.outlook.periods > 1)}"
        shelves = "with recent deals repeated" if self.outlook.regular is None else "on regular shelves"
        return f"{weeks} from week {self.weeks['week'][0]}, {shelves}"

    def on_sale(self, brand: object) -> int:
        """Its position."""
        j = self.demand.choice.likelihood.design.find_alternative(brand)
        if not self.outlook.on_sale[j]:
            raise BrandChoiceError(
                f"`{brand}` was on no shelf in the data's last weeks, so it counts as ended."
            )
        return j

    def notes(self, delisting: bool = False) -> tuple[str, ...]:
        notes = []
        if ended := list(compress(self.demand.alternatives, ~self.outlook.on_sale)):
            notes.append(f"No longer on sale, and so left out: {', '.join(ended)}.")
        if delisting:
            notes.append(
                "How many buyers walk away from a delisted item is learnt from their response to promotions."
            )
        if confuses_habit_with_taste(self.demand.choice):
            notes.append(AS_FITTED)
        return tuple(notes)


@contextmanager
def prospect_of(
    demand: DemandEstimate,
    panel: Data | None,
    workers: Workers,
    periods: int,
    shelves: str = "regular",
    prices: Mapping[str, float] | None = None,
    price: str = "price",
    paths: int | None = None,
    seed: int = 0,
    extra: Sequence[str] = (),
    money: bool = False,
) -> Iterator[Prospect]:
    """`extra` are more columns to read. With `money`, there must be a price."""
    if not isinstance(shelves, str) or shelves not in ("regular", "sampled"):
        raise unknown("kind of shelves called", shelves, ("regular", "sampled"))
    if prices is not None and shelves != "regular":
        raise BrandChoiceError('`prices` are regular ones, so they need shelves="regular".')
    check_nests(demand.choice)
    periods, seed = whole_number("periods", periods, 1, MOST_WEEKS), whole_number("seed", seed)
    paths = TRIP_PATHS if paths is None else whole_number("paths", paths, 1, 10**8)
    stages, columns = demand.stages, [*demand.stages.columns, text("price", price), *extra]
    with hold_trips(demand.choice, trips_for(demand, panel), columns, workers) as trips:
        weekly, count = weekly_of(stages, trips, price), len(demand.alternatives)
        if weekly.price is None and (money or prices is not None or price != "price"):
            raise BrandChoiceError(f"There is no column `{price}`. Name the price column with `price`.")
        regular, on_sale = weekly.regular_prices(), weekly.on_sale(count)
        if prices is not None:
            regular = with_stated(regular, stages.choice.design, prices)
        outlook = WeeksAhead(
            weekly.typical_weeks,
            weekly.last_week + 1,
            periods,
            on_sale,
            regular if shelves == "regular" else None,
            weekly.promotions,
            weekly.price and (match(price, stages.columns) or weekly.price),
        )
        means = np.where(on_sale, mean_prices(regular, count), np.nan)
        yield Prospect(demand, trips, weekly, outlook, means, paths, seed)
