"""A fit beside the households that it is applied to, and averages over them."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import Any, Literal

import numpy as np
import polars as pl

from brandchoice.applying.census import Census, Lot
from brandchoice.applying.lookup import data_of
from brandchoice.applying.scene import Lens
from brandchoice.applying.setting import Piece, Setting
from brandchoice.applying.widening import widened
from brandchoice.arrays import Floats
from brandchoice.data.panel import CROSS_SECTION, Panel
from brandchoice.data.trips import purchases_if_any
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.opening import choices_in, has_choices
from brandchoice.execution.households import Households, Workers, hold
from brandchoice.reading.dataset import Dataset
from brandchoice.reading.groups import Data
from brandchoice.terms.grid import Grid

Given = Literal["history", "population"]
History = Data | Literal[False] | None
Sums = Callable[[Floats], Any]  # of one grid, as a function of θ
LOG = logging.getLogger("brandchoice")
OCCASIONS_FOR_ERRORS = 5_000


@dataclass(frozen=True)
class Application:
    fit: Estimate
    settings: Households
    census: Census
    lens: Lens
    has_choices: bool

    def pieces(self, settings: Households | None = None) -> Households:
        """Each a `Piece`."""
        return (settings or self.settings).chunks(
            methodcaller("grids", self.fit.likelihood.offers_per_chunk), Piece._make
        )

    def ids(self, table: pl.DataFrame, column: str) -> pl.DataFrame:
        """One group's ids may all look like numbers, though another's don't."""
        return table.cast({column: pl.String}) if self.census.text_ids else table

    def average(
        self, prepare: Callable[[Lens, Grid], Sums], finish: Callable[[Any], Floats]
    ) -> tuple[Floats, Floats]:
        """A function of sums over all occasions, and its standard error.

        The error is itself an average, so on a large panel a sample of households gives it to within a few
        percent.
        """
        roll, likelihood = self.census.roll, self.fit.likelihood
        lot = roll.lot_with(roll.modelled, max(OCCASIONS_FOR_ERRORS, 10 * len(self.fit.alternatives)), 30)
        rough = replace(self.lens, likelihood=likelihood.for_errors())
        few = self.settings.chunks(
            partial(_drawn, lot, likelihood.offers_per_chunk), partial(prepare, rough), "in memory"
        )
        with np.errstate(invalid="ignore", divide="ignore"), closing(few):
            value = finish(self.pieces().sum(partial(_summed, prepare, self.lens, self.fit.maximum.theta)))
            return value, self.fit.uncertainty.error_of(
                lambda theta: finish(few.sum(methodcaller("__call__", theta)))
            )


def _summed(prepare: Callable[[Lens, Grid], Sums], lens: Lens, theta: Floats, piece: Piece) -> Any:
    return prepare(lens, piece.grid)(theta)


def _drawn(lot: Lot, offers_each: int, setting: Setting) -> Iterable[Grid]:
    sample = setting.sample
    taken = lot.takes(sample.streams)
    if not taken.any():
        return ()
    return (sample if taken.all() else sample.part(np.flatnonzero(taken))).grids(offers_each)


@contextmanager
def applied(
    fit: Estimate,
    panel: Data | None,
    workers: Workers,
    given: Given = "history",
    history: History = None,
    shelves: Data | None = None,
    extra: Sequence[str] = (),
    predicting: bool = True,
    new_items: bool = False,
) -> Iterator[Application]:
    """The occasions of `panel` after their history or else, after those too, the occasions in `shelves`.
    `extra` are columns to keep beside the model's. Unless `predicting`, all may fall in the warm-up.
    With `new_items`, the application's fit may have more alternatives."""
    if not isinstance(given, str) or given not in ("history", "population"):
        raise unknown("value of `given` called", given, ("history", "population"))
    if not isinstance(history, Panel | Dataset | None) and history is not False:
        raise BrandChoiceError("`history` must be a panel, or False for none.")
    data, specification = data_of(fit, panel), fit.specification
    fit = widened(fit, data) if new_items else fit
    lens = Lens(fit.likelihood, given == "history" and fit.likelihood.by_household)
    implicit = history is None and (lens.conditional or specification.has_history) and data is not fit.panel
    implicit &= fit.roles.household != CROSS_SECTION  # whose ids are only row numbers
    past = fit.panel if implicit else choices_in(history) if history else None
    if past is not None and not has_choices(past):
        raise BrandChoiceError("The history has no choices. Name its `choice` column when you read it.")
    sources: list[Data | None] = [data, past]
    if shelves is not None:
        sources = [shelves, data, past] if has_choices(data) else [shelves, past, None]
    begin = partial(
        _on_purchases, partial(Setting.of if shelves is None else Setting.ahead, fit.without_data(), extra)
    )
    with hold(sources, (*specification.variables, *extra), workers, begin) as settings:
        lacking = fit.kept_footprint if implicit and past is None and shelves is None else None
        census = settings.sum(partial(Census.of, lacking, specification.columns))
        if sources[1] is not None or census.cold:
            _announce(census, sources[0], sources[1], named=history is not None or shelves is not None)
        if predicting and not census.roll.modelled.any():
            raise BrandChoiceError(
                "All these purchases fall in the model's warm-up. Give each household's earlier ones "
                "as `history`."
            )
        yield Application(fit, settings, census, lens, shelves is None and has_choices(data))


def _on_purchases(begin: Callable[..., Setting], *panels: Panel | None) -> Setting | None:
    first, *others = map(purchases_if_any, panels)
    return None if first is None else begin(first, *others)


def _announce(census: Census, data: Any, past: Any, named: bool) -> None:
    matched, total = census.with_history, len(census.roll)
    if census.cold:
        LOG.warning(
            f"{census.cold:,} of these {total:,} households made earlier purchases that were fitted, but "
            "this fit holds no data, so they start with no history. Give those as `history`."
        )
    elif named and not census.recognised:
        one, other = ((each.households if isinstance(each, Panel) else each.ids)[0] for each in (past, data))
        raise BrandChoiceError(
            f"No household is in both sets of data: compare ids such as `{one}` and `{other}`."
        )
    else:
        LOG.log(
            logging.WARNING if (named or matched) and matched < total else logging.INFO,
            f"{matched:,} of {total:,} households have earlier purchases in the "
            f"{'history' if named else 'fitted data'}.",
        )
