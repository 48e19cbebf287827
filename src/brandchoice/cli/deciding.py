"""Commands that simulate the future from a saved fit."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import Parameter

import brandchoice as bc
from brandchoice.cli.options import (
    Columns,
    Data,
    Json,
    Pairs,
    Plot,
    Saved,
    Table,
    Tastes,
    Work,
    numbers,
    pairs,
    refuse_options,
)
from brandchoice.cli.output import show
from brandchoice.errors import BrandChoiceError

if TYPE_CHECKING:
    from brandchoice.decisions.changes import Change

_CHANGE = re.compile(
    r"(?P<column>.+?)\[(?P<brand>.+)\]\s*(?P<how>[*+-]?)=\s*(?P<value>[-+]?\d*\.?\d+)"
    r"(?:\s*@\s*(?P<first>\d{1,9})(?:-(?P<last>\d{1,9}))?)?"
)


@Parameter(name="*", group="Simulation")
@dataclass(frozen=True)
class Future:
    periods: int | None = None
    "How many purchases each household makes: 26 by default. For a demand model, how many weeks: 13."
    price: str = "price"
    "The price column."
    shelves: str | None = None
    """What households face: `sampled` from their past, their `last` occasion, or a file of future occasions.
    For a demand model: `regular`, which is the default, or `sampled`."""
    paths: int | None = None
    "How many paths to simulate, over all households. Usually 100,000."
    seed: int = 0
    "The seed of the simulation."
    tastes: Tastes = True

    def given(self, columns: Columns, work: Work, fit: Path, *outputs: Path | None) -> dict[str, Any]:
        options = {name: value for name, value in vars(self).items() if value is not None}
        if self.shelves is None or self.shelves in ("sampled", "last", "regular"):
            return options
        return options | {"shelves": columns.open_for(fit, self.shelves, work, *outputs)[1]}


def _change(where: dict[str, list[str]], text: str) -> "Change":
    from brandchoice.decisions.changes import Change

    found = _CHANGE.fullmatch(text.strip())
    if not found:
        raise BrandChoiceError(
            f"Can't read the change `{text}`. Write it like 'price[nabisco]*=0.9@1-4' or 'feat[nabisco]=1@2'."
        )
    value = float(found["value"]) * (-1 if found["how"] == "-" else 1)
    periods = (int(found["first"]), int(found["last"] or found["first"])) if found["first"] else None
    how: dict[str, Any] = {{"": "to", "*": "scale"}.get(found["how"], "add"): value}
    return Change(found["column"].strip(), found["brand"], periods=periods, where=where or None, **how)


def scenario(
    fit: Saved,
    data: Data,
    /,
    *,
    change: list[str],
    cost: Pairs = None,
    where: Pairs = None,
    regular: Pairs = None,
    future: Future = Future(),
    columns: Columns = Columns(),
    work: Work = Work(),
    plot: Plot = None,
    out: Table = None,
    json: Json = False,
) -> None:
    """Follow shares or, with a demand model, weekly units, and revenue and profit after a change.

    Parameters
    ----------
    change
        Such as 'price[nabisco]*=0.9@1-4', 'feat[nabisco]=1@2' or 'available[private]=0'. May be repeated.
    cost
        BRAND=COST, for profit. May be repeated.
    where
        COLUMN=VALUE,VALUE limits the changes to some stores or households, as in store=367,406.
    regular
        BRAND=PRICE states a regular price, for a demand model. May be repeated.
    """
    fitted, panel = columns.open_either(fit, data, work, plot, out)
    costs = numbers("--cost", cost) or None
    options = future.given(columns, work, fit, plot, out)
    limits = {
        name: [each.strip() for each in listed.split(",")] for name, listed in pairs("--where", where).items()
    }
    if isinstance(fitted, bc.Fit):
        refuse_options("a fit of choices alone", regular=regular)
    else:
        del options["tastes"]
        options["prices"] = numbers("--regular", regular) or None
    with work.started() as workers:
        result = fitted.scenario(
            [_change(limits, each) for each in change], panel, costs=costs, **options, **workers
        )
    show(result, json)
    if out:
        from brandchoice.report.export import write_table

        write_table(result.periods, out)
    if plot:
        from brandchoice.report.decision_plots import plot_scenario

        plot_scenario(result, plot)


def price(
    fit: Saved,
    data: Data,
    /,
    *,
    cost: list[str],
    brand: Pairs = None,
    bounds: Pairs = None,
    discount: float = 0.0,
    future: Future = Future(),
    columns: Columns = Columns(),
    work: Work = Work(),
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Find the prices that maximise profit.

    Parameters
    ----------
    cost
        BRAND=COST, for each brand whose profit counts.
    brand
        A brand whose price moves. By default, all those with a cost.
    bounds
        BRAND=LOW:HIGH. By default, the range of prices seen.
    discount
        The discount rate per period.
    """
    fitted, panel = columns.open_for(fit, data, work, plot)
    limits: dict[str, Any] = {
        name: tuple(numbers("--bounds", [f"end={end}"])["end"] if end else None for end in text.split(":"))
        for name, text in pairs("--bounds", bounds).items()
    }
    options = future.given(columns, work, fit, plot)
    with work.started() as workers:
        result = fitted.best_prices(
            numbers("--cost", cost), brand, panel, bounds=limits, discount=discount, **options, **workers
        )
    show(result, json)
    if plot:
        from brandchoice.report.decision_plots import plot_prices

        plot_prices(result, plot)
