"""Commands that apply a saved fit to data."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import brandchoice as bc
from brandchoice.cli.deciding import Costs, costs_of
from brandchoice.cli.options import (
    Columns,
    Data,
    History,
    Json,
    Plot,
    Saved,
    Table,
    Tastes,
    Work,
    refuse_options,
)
from brandchoice.cli.output import check_outputs, show
from brandchoice.errors import BrandChoiceError
lazy from brandchoice.report.decision_plots import plot_validation

Given = Annotated[
    Literal["history", "population"],
    Parameter(help="Whether a mixture learns from each household's earlier purchases."),
]
Run = Annotated[Literal["short", "long"], Parameter(help="On the day, or after --periods purchases.")]
Horizon = Annotated[int, Parameter(help="How many purchases each household makes.")]
Seed = Annotated[int, Parameter(help="The seed of the simulation.")]


def predict(
    fit: Saved,
    data: Data,
    /,
    *,
    history: History = None,
    given: Given = "history",
    interval: Annotated[bool, Parameter(negative=())] = False,
    columns: Columns = Columns(),
    work: Work = Work(),
    out: Table = None,
    json: Json = False,
) -> None:
    """Print predicted shares, or save each occasion's probabilities with --out.

    Parameters
    ----------
    interval
        Add 95% intervals to the probabilities.
    """
    fitted, panel = columns.open_for(fit, data, work, out)
    past = columns.open_for(fit, history, work, out)[1] if history else None
    with work.started() as workers:
        options = {"history": past, "given": given, **workers}
        if out and out.suffix.lower() == ".parquet" and not json:
            print(
                f"Wrote {fitted.write_predictions(out, panel, interval=interval, **options):,} rows to {out}."
            )
        elif out:
            show(fitted.predict(panel, interval=interval, **options), json, out)
        else:
            show(fitted.shares(panel, **options), json)


def validate(
    fit: Saved,
    data: Data,
    /,
    *,
    history: History = None,
    by: Literal["purchases", "households"] | None = None,
    holdout: float | None = None,
    weeks: int | None = None,
    seed: Seed = 0,
    columns: Columns = Columns(),
    work: Work = Work(),
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Score predictions on held-out purchases, or a demand model's weekly units.

    Parameters
    ----------
    by
        Refit without each household's last purchases, or without some households.
    holdout
        The share to hold out when refitting. 0.2 by default.
    weeks
        For a demand model, how many weeks to score.
    """
    fitted, panel = columns.open_either(fit, data, work, plot)
    past = columns.open_for(fit, history, work, plot)[1] if history else None
    with work.started() as workers:
        if isinstance(fitted, bc.Fit):
            refuse_options("a fit of choices alone", weeks=weeks)
            share = 0.2 if holdout is None else holdout
            result: Any = fitted.validate(panel, history=past, by=by, holdout=share, seed=seed, **workers)
        else:
            refuse_options("a demand model", history=history, by=by, holdout=holdout)
            result = fitted.validate(panel, weeks=weeks, seed=seed, **workers)
    show(result, json)
    if plot:
        plot_validation(result, plot)


def elasticities(
    fit: Saved,
    data: Data,
    /,
    *,
    column: str = "price",
    lift: Annotated[bool, Parameter(negative=())] = False,
    run: Run = "short",
    cross: bool = True,
    periods: Horizon = 52,
    given: Given = "history",
    seed: Seed = 0,
    tastes: Tastes = True,
    columns: Columns = Columns(),
    work: Work = Work(),
    out: Table = None,
    json: Json = False,
) -> None:
    """Own and cross elasticities, or promotion lifts.

    Parameters
    ----------
    column
        The column that changes.
    lift
        Turn a promotion from 0 to 1, in place of a 1% change.
    cross
        Give each brand's effect on the others too. --no-cross suits hundreds of brands.
    """
    fitted, panel = columns.open_either(fit, data, work, out)
    with work.started() as workers:
        options = {"cross": cross, "seed": seed, **workers}
        if isinstance(fitted, bc.Fit):
            measure = fitted.lifts if lift else fitted.elasticities
            table = measure(column, panel, run=run, given=given, periods=periods, tastes=tastes, **options)
        else:
            refuse_options(
                "a demand model. Run a scenario", lift=lift, run=run == "long", given=given != "history"
            )
            table = fitted.elasticities(column, panel, **options)
    show(table, json, out)


def switching(
    fit: Saved,
    data: Data,
    /,
    *,
    given: Given = "history",
    columns: Columns = Columns(),
    work: Work = Work(),
    out: Table = None,
    json: Json = False,
) -> None:
    """What households buy next, after each brand."""
    fitted, panel = columns.open_for(fit, data, work, out)
    with work.started() as workers:
        show(fitted.switching(panel, given=given, **workers), json, out)


def report(
    fit: Saved,
    data: Data | None = None,
    /,
    *,
    out: Path,
    title: str | None = None,
    price: str = "price",
    cost: Costs = None,
    prices: Annotated[bool, Parameter(negative=())] = False,
    calendar: Path | None = None,
    tastes: Tastes = True,
    columns: Columns = Columns(),
    work: Work = Work(),
) -> None:
    """Write one offline HTML page about a fit or a demand model.

    Parameters
    ----------
    out
        The page to write.
    title
        Its heading.
    price
        The price column.
    prices
        Add the best prices, which need --cost.
    calendar
        Add what this promotion calendar is worth, which needs --cost and a demand model.
    """
    check_outputs([fit, *filter(None, [calendar])], out)
    model, panel = columns.open_either(fit, data, work, out) if data else (bc.load(fit), None)
    if (prices or calendar) and not cost:
        raise BrandChoiceError("--prices and --calendar need --cost.")
    costs, include = costs_of(cost), list[Any]()
    with work.started() as workers:
        options: dict[str, Any] = {"panel": panel, "price": price, **workers}
        if isinstance(model, bc.Fit):
            refuse_options("a fit of choices alone", calendar=calendar)
            options["tastes"] = tastes
        include += [model.best_prices(costs, **options)] if prices else []
        if not isinstance(model, bc.Fit):
            include += [model.score(costs, calendar, **options)] if calendar else []
            options["costs"] = costs
        options |= {"title": title} if title else {}
        model.report(out, include=include, **options)
    print(f"Wrote {out}.")
