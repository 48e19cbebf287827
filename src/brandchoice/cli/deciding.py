"""Commands that simulate the future from a saved fit."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter
lazy import polars as pl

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
    listed,
    lists,
    number_or_text,
    numbers,
    pairs,
    refuse_options,
)
from brandchoice.cli.output import check_outputs, show
from brandchoice.errors import BrandChoiceError
lazy from brandchoice.api.demand import Demand
lazy from brandchoice.api.result import Fit
lazy from brandchoice.decisions.changes import Change

Costs = Annotated[
    list[str] | None,
    Parameter(negative=(), help="BRAND=COST for each brand whose profit counts, or one number for all."),
]
Changes = Annotated[
    list[str],
    Parameter(
        negative=(),
        help="Such as 'price[nabisco]*=0.9@1-4', 'feat[nabisco]=1@2' or 'available[private]=0'. Repeatable.",
    ),
]
Where = Annotated[
    list[str] | None,
    Parameter(negative=(), help="COLUMN=VALUE,VALUE limits the changes to some stores or households."),
]

_CHANGE = re.compile(
    r"(?P<column>.+?)\[(?P<brand>.+)\]\s*(?P<how>[*+-]?)=\s*(?P<value>[-+]?\d*\.?\d+)"
    r"(?:\s*@\s*(?P<first>\d{1,9})(?:-(?P<last>\d{1,9}))?)?"
)


@Parameter(name="*", group="Simulation")
@dataclass(frozen=True)
class Future:
    periods: int | None = None
    "How many purchases each household makes: 26 by default. For a demand model, how many weeks."
    price: str = "price"
    "The price column."
    regular: Pairs = None
    "BRAND=PRICE states a regular price, for a demand model. May be repeated."
    shelves: str | None = None
    """What households face: `sampled` from their past, their `last` occasion, or a file of future occasions.
    For a demand model: `regular`, which is the default, or `sampled`."""
    paths: int | None = None
    "How many paths to simulate, over all households. Usually 100,000."
    seed: int = 0
    "The seed of the simulation."
    tastes: Tastes = True

    def given(self, model: Fit | Demand, columns: Columns, work: Work, saved: Path) -> dict[str, Any]:
        options = {name: value for name, value in vars(self).items() if value is not None}
        if not isinstance(model, bc.Fit):
            options |= {"prices": numbers("--regular", self.regular) or None}
            return {name: value for name, value in options.items() if name not in ("tastes", "regular")}
        refuse_options("a fit of choices alone", regular=self.regular)
        if self.shelves is None or self.shelves in ("sampled", "last", "regular"):
            return options
        return options | {"shelves": columns.open_for(saved, self.shelves, work)[1]}


@Parameter(name="*", group="Output")
@dataclass(frozen=True)
class Outputs:
    plot: Plot = None
    out: Table = None
    json: Json = False

    def show(self, result: Any, table: pl.DataFrame) -> None:
        show(result, self.json)
        if self.out:
            bc.write_table(table, self.out)
        if self.plot:
            is_scenario = isinstance(result, bc.Scenario | bc.DemandScenario)
            (bc.plot_scenario if is_scenario else bc.plot_decision)(result, self.plot)


@contextmanager
def opened(
    saved: Path,
    data: str,
    future: Future,
    columns: Columns,
    work: Work,
    outputs: Outputs,
    *inputs: Path | None,
) -> Iterator[tuple[Fit | Demand, dict[str, Any]]]:
    """The model, and the arguments that all its simulations take. `inputs` are other files to be read."""
    model, panel = columns.open_either(saved, data, work)
    options = future.given(model, columns, work, saved)
    read = [saved, *panel.inputs, *getattr(options.get("shelves"), "inputs", ()), *filter(None, inputs)]
    check_outputs(read, outputs.plot, outputs.out)
    with work.started() as workers:
        yield model, options | {"panel": panel, **workers}


def costs_of(given: list[str] | None) -> Any:
    """One number for all brands, or a mapping, or None."""
    if given and len(given) == 1 and "=" not in given[0]:
        return numbers("--cost", [f"all={given[0]}"])["all"]
    return numbers("--cost", given) or None


def brands_of(option: str, given: list[str] | None, model: Fit | Demand) -> Any:
    """Names, or attributes with their levels."""
    by_attribute = given and all("=" in each and each not in model.alternatives for each in given)
    return pairs(option, given) if by_attribute else given


def limits_of(option: str, given: list[str] | None) -> dict[str, Any]:
    return {
        name: tuple(numbers(option, [f"end={end}"])["end"] if end else None for end in text.split(":"))
        for name, text in pairs(option, given).items()
    }


def changes_of(texts: list[str], where: list[str] | None) -> list[Change]:
    return [_change(lists("--where", where), each) for each in texts]


def _change(where: dict[str, list[str]], text: str) -> Change:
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
    change: Changes,
    cost: Costs = None,
    where: Where = None,
    future: Future = Future(),
    columns: Columns = Columns(),
    work: Work = Work(),
    outputs: Outputs = Outputs(),
) -> None:
    """Follow shares or, with a demand model, weekly units, and revenue and profit after a change."""
    with opened(fit, data, future, columns, work, outputs) as (model, options):
        result = model.scenario(changes_of(change, where), costs=costs_of(cost), **options)
    outputs.show(result, result.periods)


def price(
    fit: Saved,
    data: Data,
    /,
    *,
    cost: Costs,
    brand: Pairs = None,
    bounds: Pairs = None,
    largest_change: float | None = None,
    ending: Annotated[list[float] | None, Parameter(negative=())] = None,
    order: Pairs = None,
    gap: Pairs = None,
    discount: float = 0.0,
    future: Future = Future(),
    columns: Columns = Columns(),
    work: Work = Work(),
    outputs: Outputs = Outputs(),
) -> None:
    """Find the prices that maximise profit.

    Parameters
    ----------
    brand
        A brand whose price moves, or ATTRIBUTE=LEVEL, as in maker=heinz. By default, all those with a cost.
    bounds
        BRAND=LOW:HIGH. By default, prices stay within those seen.
    largest_change
        The most that a price may move, as a share of today's. This and the next three need a demand model.
    ending
        What a price may end in, such as 0.99. May be repeated.
    order
        BRAND,BRAND,... from the cheapest up. May be repeated.
    gap
        BRAND,BRAND=LEAST:MOST by which the first is dearer. May be repeated.
    discount
        The discount rate per period.
    """
    with opened(fit, data, future, columns, work, outputs) as (model, options):
        if isinstance(model, bc.Fit):
            rules = {
                "largest-change": largest_change is not None,
                "ending": ending,
                "order": order,
                "gap": gap,
            }
            refuse_options("a fit of choices alone", **rules)
        else:
            gaps = {tuple(listed(names)): ends for names, ends in limits_of("--gap", gap).items()}
            options |= {"largest_change": largest_change, "endings": ending or (), "gaps": gaps}
            options["order"] = list(map(listed, order or ()))
        options |= {"bounds": limits_of("--bounds", bounds) or None, "discount": discount}
        result = model.best_prices(costs_of(cost), brands_of("--brand", brand, model), **options)
    outputs.show(result, result.prices)


def launch(
    fit: Saved,
    data: Data,
    /,
    *,
    name: str,
    like: str | None = None,
    value: Pairs = None,
    cost: Costs = None,
    future: Future = Future(),
    columns: Columns = Columns(),
    work: Work = Work(),
    outputs: Outputs = Outputs(),
) -> None:
    """Forecast a new item, and whom it would take its sales from.

    Parameters
    ----------
    name
        Its name.
    like
        An existing one, whose constant and columns it has.
    value
        What differs, such as price=2.5, 'price*=0.9', price+=0.2 or maker=heinz. May be repeated.
    """
    parts: dict[str, Any] = {"to": {}, "add": {}, "scale": {}}
    for column, given in pairs("--value", value).items():
        if (sign := column[-1]) in "*+-":
            size = numbers("--value", [f"size={given}"])["size"] * (-1 if sign == "-" else 1)
            parts["scale" if sign == "*" else "add"][column[:-1].strip()] = size
        else:
            parts["to"][column] = number_or_text(given)
    with opened(fit, data, future, columns, work, outputs) as (model, options):
        if isinstance(model, bc.Fit):
            refuse_options("a fit of choices alone", cost=cost, price=options.pop("price") != "price")
        else:
            options["costs"] = costs_of(cost)
        result = model.launch(bc.Item(name, like, **parts), **options)
    outputs.show(result, result.periods)
