"""Commands that fit models."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import brandchoice as bc
from brandchoice.cli.options import (
    Columns,
    Data,
    FormulaText,
    Json,
    Modelling,
    Plot,
    Saved,
    Table,
    Work,
    choice_of,
    refuse_options,
)
from brandchoice.cli.output import check_outputs, show


def fit(
    data: Data,
    formula: FormulaText,
    /,
    *,
    columns: Columns = Columns(),
    modelling: Modelling = Modelling(),
    prove: bool = True,
    memory: str | None = None,
    scheduler: str | None = None,
    save: Path | None = None,
    report: Path | None = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Fit a model, list its maxima and prove which is best.

    Parameters
    ----------
    prove
        Bound the log-likelihood over all parameter values.
    memory
        Fit Parquet data from disk, within this much memory, such as 2GB.
    scheduler
        The address of a Dask scheduler to work on.
    save
        Save the fit as JSON, for the commands that predict and decide.
    report
        Write an HTML page about the fit.
    """
    work, options = Work(modelling.threads, memory, scheduler), modelling.given()
    with work.started() as workers:
        panel = columns.open(data, work)
        check_outputs(panel.inputs, save, report, plot)
        fitted = bc.fit(panel, formula, prove=prove, **options | workers)
    show(fitted, json)
    try:
        if report:
            fitted.report(report, threads=modelling.threads)
    finally:  # saved after the report, so that the file keeps the report's refit
        if save:
            fitted.save(save)
    if plot:
        fitted.plot_profile(plot)


def fit_demand(
    data: Data,
    formula: FormulaText,
    /,
    *,
    incidence: str | None = None,
    quantity: str | None = None,
    plain: Annotated[bool, Parameter(negative=())] = False,
    columns: Columns = Columns(),
    modelling: Modelling = Modelling(),
    prove: bool = True,
    memory: str | None = None,
    scheduler: str | None = None,
    save: Path | None = None,
    json: Json = False,
) -> None:
    """Fit whether households buy on a trip, which brand, and how much.

    Parameters
    ----------
    incidence
        The terms of whether. By default "value() + stock() + pace()".
    quantity
        The terms of how much. By default the marketing columns and stock().
    plain
        Use the plain logit for which brand, in place of random brand constants.
    prove
        Bound the log-likelihood of a plain choice stage.
    memory
        Fit Parquet data from disk, within this much memory, such as 2GB.
    scheduler
        The address of a Dask scheduler to work on.
    save
        Save the model as JSON, for validate, elasticities and scenario.
    """
    work, options = Work(modelling.threads, memory, scheduler), modelling.given()
    if options["model"] is not None:
        refuse_options("--nest, --classes or --random", plain=plain)
    elif not plain:
        del options["model"]
    options |= {} if incidence is None else {"incidence": incidence}
    with work.started() as workers:
        trips = columns.open(data, work)
        check_outputs(trips.inputs, save)
        demand = bc.fit_demand(trips, formula, quantity=quantity, prove=prove, **options | workers)
    show(demand, json)
    if save:
        demand.save(save)


def compare_classes(
    data: Data,
    formula: FormulaText,
    /,
    *,
    columns: Columns = Columns(),
    modelling: Modelling = Modelling(),
    json: Json = False,
) -> None:
    """Fit from one latent class up to --classes (4 by default), and tabulate the fits."""
    most = 4 if modelling.classes is None else modelling.classes
    show(
        bc.compare_classes(columns.read(data), formula, most, **replace(modelling, classes=most).given()),
        json,
    )


def compare(*fits: Saved, format: Literal["text", "markdown", "latex"] = "text", json: Json = False) -> None:
    """Put saved fits side by side.

    Parameters
    ----------
    format
        How to write the table.
    """
    distinct = len({path.stem for path in fits}) == len(fits)
    table = bc.compare({path.stem if distinct else str(path): choice_of(bc.load(path)) for path in fits})
    show(table if json else getattr(table, format)(), json)


def posterior(
    fit: Saved,
    data: Data,
    /,
    *,
    columns: Columns = Columns(),
    work: Work = Work(),
    out: Table = None,
    json: Json = False,
) -> None:
    """Each household's class probabilities and coefficients, given its purchases."""
    fitted, panel = columns.open_for(fit, data, work, out)
    with work.started() as workers:
        show(fitted.posterior(panel, **workers), json, out)
