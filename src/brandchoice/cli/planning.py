"""Commands that plan from a saved demand model."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import brandchoice as bc
from brandchoice.cli.deciding import (
    Changes,
    Costs,
    Future,
    Outputs,
    Where,
    brands_of,
    changes_of,
    costs_of,
    opened,
)
from brandchoice.cli.options import (
    Columns,
    Data,
    Pairs,
    Work,
    listed,
    number_or_text,
    pairs,
    refuse_options,
)
from brandchoice.cli.output import show
from brandchoice.errors import BrandChoiceError
lazy from brandchoice.api.demand import Demand

Model = Annotated[Path, Parameter(help="A model saved with `brandchoice fit-demand --save`.")]
After = Annotated[int, Parameter(help="How many more weeks count, for the dip after the last deals.")]
Owner = Annotated[
    list[str] | None,
    Parameter(
        negative=(), help="A brand whose profit counts, or ATTRIBUTE=LEVEL. By default, all with a cost."
    ),
]
Makers = Annotated[
    list[str] | None,
    Parameter(negative=(), help="MAKER=BRAND,BRAND for each maker, or the attribute that names the makers."),
]
LargestChange = Annotated[float, Parameter(help="The most that a price may move, as a share of today's.")]


@contextmanager
def _demand(saved: Path, *rest: Any) -> Iterator[tuple[Demand, dict[str, Any]]]:
    with opened(saved, *rest) as (model, options):
        if isinstance(model, bc.Fit):
            raise BrandChoiceError(
                f"{saved} is a fit of choices alone, and this needs units by week. Use `brandchoice "
                "fit-demand`."
            )
        yield model, options


def _makers(given: list[str] | None) -> Any:
    if given and len(given) == 1 and "=" not in given[0]:
        return given[0]
    return {maker: listed(brands) for maker, brands in pairs("--maker", given).items()}


def _barred(given: list[str] | None, demand: Demand) -> dict[str, list[int]]:
    barred: dict[str, list[int]] = {}
    for brand, _, periods in (each.rpartition("=") for each in given or ()):
        if not all(each.isdecimal() for each in listed(periods)):
            raise BrandChoiceError(f"--barred takes periods such as 3,4 or ash=3,4, not `{periods}`.")
        for name in [brand.strip()] if brand else demand.alternatives:
            barred.setdefault(name, []).extend(map(int, listed(periods)))
    return barred


def plan(
    model: Model,
    data: Data,
    deals: Path,
    /,
    *,
    cost: Costs,
    after: After = 8,
    budget: float | None = None,
    per_week: int | None = None,
    gap: int = 0,
    fixed: Path | None = None,
    barred: Pairs = None,
    owner: Owner = None,
    future: Future = Future(),
    columns: Columns = Columns(),
    work: Work = Work(),
    outputs: Outputs = Outputs(),
) -> None:
    """Find the promotion calendar with the most profit. --out saves it.

    Parameters
    ----------
    deals
        A table of the deals that may run: brand, discount, flags, cost and funding.
    budget
        The most that the deals' costs may add up to.
    per_week
        The most deals in one week.
    gap
        The fewest clear weeks between two deals of one brand.
    fixed
        A calendar of deals that must run.
    barred
        Periods with no deals, such as 3,4, or ash=3,4 for one brand. May be repeated.
    """
    refuse_options("a calendar, which starts from regular shelves", shelves=future.shelves)
    with _demand(model, data, future, columns, work, outputs, deals, fixed) as (demand, options):
        options |= {"after": after, "budget": budget, "per_week": per_week, "gap": gap, "fixed": fixed}
        options |= {"barred": _barred(barred, demand), "owner": brands_of("--owner", owner, demand)}
        result = demand.plan(costs_of(cost), deals, **options)
    outputs.show(result, result.calendar)


def score(
    model: Model,
    data: Data,
    calendar: Path,
    /,
    *,
    cost: Costs,
    after: After = 8,
    owner: Owner = None,
    future: Future = Future(),
    columns: Columns = Columns(),
    work: Work = Work(),
    outputs: Outputs = Outputs(),
) -> None:
    """Say what a promotion calendar of your own is worth.

    Parameters
    ----------
    calendar
        A table with a row for each deal: period or week, brand, discount, flags, cost and funding.
    """
    refuse_options("a calendar, which starts from regular shelves", shelves=future.shelves)
    with _demand(model, data, future, columns, work, outputs, calendar) as (demand, options):
        options |= {"after": after, "owner": brands_of("--owner", owner, demand)}
        result = demand.score(costs_of(cost), calendar, **options)
    outputs.show(result, result.calendar)


def delistings(
    model: Model,
    data: Data,
    /,
    *,
    cost: Costs = None,
    walk_away: float | None = None,
    future: Future = Future(),
    columns: Columns = Columns(),
    work: Work = Work(),
    outputs: Outputs = Outputs(),
) -> None:
    """Rank every item by what delisting it would cost.

    Parameters
    ----------
    walk_away
        For a fit of choices alone: the share of a small item's buyers who would buy nothing in its place.
    """
    with opened(model, data, future, columns, work, outputs) as (fitted, options):
        if not isinstance(fitted, bc.Fit):
            refuse_options("a demand model, which estimates it", walk_away=walk_away)
            result = fitted.delistings(costs_of(cost), **options)
            return outputs.show(result, result.items)
        if walk_away is None:
            raise BrandChoiceError(
                f"{model} is a fit of choices alone, which can't tell how many buyers would leave. State "
                "--walk-away, or use `brandchoice fit-demand`."
            )
        simulated = {name: vars(future)[name] for name in ("periods", "shelves", "paths")}
        refuse_options("a fit of choices alone", plot=outputs.plot, **simulated)
        wanted = {name: value for name, value in options.items() if name not in ("seed", "tastes")}
        return show(fitted.delistings(walk_away, costs_of(cost), **wanted), outputs.json, outputs.out)


def best_range(
    model: Model,
    data: Data,
    /,
    *,
    cost: Costs,
    size: int,
    keep: Pairs = None,
    drop: Pairs = None,
    at_least: Pairs = None,
    future: Future = Future(),
    columns: Columns = Columns(),
    work: Work = Work(),
    outputs: Outputs = Outputs(),
) -> None:
    """Choose the items to keep, for the most profit.

    Parameters
    ----------
    size
        How many items there are to be.
    keep
        An item that must stay. May be repeated.
    drop
        An item that must go. May be repeated.
    at_least
        ATTRIBUTE=COUNT that must stay at each of its levels, as in maker=1. May be repeated.
    """
    fewest = {name: number_or_text(count) for name, count in pairs("--at-least", at_least).items()}
    with _demand(model, data, future, columns, work, outputs) as (demand, options):
        options |= {"keep": keep or (), "drop": drop or (), "at_least": fewest}
        result = demand.best_range(costs_of(cost), size, **options)
    outputs.show(result, result.totals)


def coupons(
    model: Model,
    data: Data,
    /,
    *,
    cost: Costs,
    brand: str,
    discount: float,
    sending: float = 0.0,
    funding: float = 0.0,
    after: After = 8,
    budget: float | None = None,
    most: int | None = None,
    owner: Owner = None,
    future: Future = Future(),
    columns: Columns = Columns(),
    work: Work = Work(),
    outputs: Outputs = Outputs(),
) -> None:
    """Choose the households to send a coupon to. --out saves the list.

    Parameters
    ----------
    brand
        Whose coupon it is.
    discount
        The share off: 0.25 is 25% off.
    sending
        The cost of sending one.
    funding
        What the maker pays for each unit sold on it.
    budget
        The most that sending may cost.
    most
        The most households to send it to.
    """
    with _demand(model, data, future, columns, work, outputs) as (demand, options):
        options |= {
            "after": after,
            "budget": budget,
            "most": most,
            "owner": brands_of("--owner", owner, demand),
        }
        result = demand.coupons(costs_of(cost), bc.Deal(brand, discount, (), sending, funding), **options)
    outputs.show(result, result.households)


def replies(
    model: Model,
    data: Data,
    /,
    *,
    change: Changes,
    reply: Literal["match", "best"] = "match",
    maker: Makers = None,
    cost: Costs = None,
    where: Where = None,
    largest_change: LargestChange = 0.5,
    future: Future = Future(),
    columns: Columns = Columns(),
    work: Work = Work(),
    outputs: Outputs = Outputs(),
) -> None:
    """Run a scenario in which the other makers reply.

    Parameters
    ----------
    reply
        They match each change, or set their best prices.
    """
    with _demand(model, data, future, columns, work, outputs) as (demand, options):
        options |= {"makers": _makers(maker), "costs": costs_of(cost), "largest_change": largest_change}
        result = demand.replies(changes_of(change, where), reply=reply, **options)
    outputs.show(result, result.scenario.periods)


def equilibrium(
    model: Model,
    data: Data,
    /,
    *,
    cost: Costs,
    maker: Makers = None,
    largest_change: LargestChange = 0.5,
    future: Future = Future(),
    columns: Columns = Columns(),
    work: Work = Work(),
    outputs: Outputs = Outputs(),
) -> None:
    """Find the regular prices at which no maker gains by changing its own."""
    with _demand(model, data, future, columns, work, outputs) as (demand, options):
        result = demand.equilibrium(costs_of(cost), _makers(maker), largest_change=largest_change, **options)
    outputs.show(result, result.prices)
