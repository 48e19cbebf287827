"""Commands that test a saved fit, and say what its coefficients are worth."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import brandchoice as bc
from brandchoice.cli.deciding import Changes, Where, changes_of
from brandchoice.cli.options import Cluster, Columns, Data, Errors, Json, Saved, Table, Work, choice_of
from brandchoice.cli.output import check_outputs, show


def hypothesis(
    fit: Saved, *equations: Annotated[str, Parameter(allow_leading_hyphen=True)], json: Json = False
) -> None:
    """Test equations in the coefficients together, or estimate an expression.

    Parameters
    ----------
    equations
        Such as "feat = disp" or "feat / price".
    """
    show(choice_of(bc.load(fit)).hypothesis(equations), json)


def likelihood_ratio(small: Saved, large: Saved, /, *, json: Json = False) -> None:
    """Test a fit against a larger one that contains it."""
    show(bc.likelihood_ratio(choice_of(bc.load(small)), choice_of(bc.load(large))), json)


def errors(
    fit: Saved,
    data: Data,
    /,
    *,
    errors: Errors = "cluster",
    cluster: Cluster = None,
    columns: Columns = Columns(),
    work: Work = Work(),
    save: Path | None = None,
    json: Json = False,
) -> None:
    """Give a fit other standard errors, from the data that it was fitted to.

    Parameters
    ----------
    save
        Save the fit with those errors.
    """
    fitted, panel = columns.open_for(fit, data, work, save)
    with work.started() as workers:
        fitted = fitted.with_errors(errors, panel, cluster=cluster, **workers)
    show(fitted, json)
    if save:
        fitted.save(save)


def marginal_effects(
    fit: Saved,
    data: Data,
    /,
    *,
    column: str,
    columns: Columns = Columns(),
    work: Work = Work(),
    out: Table = None,
    json: Json = False,
) -> None:
    """How each share changes with a household column.

    Parameters
    ----------
    column
        Such as income.
    """
    fitted, panel = columns.open_for(fit, data, work, out)
    with work.started() as workers:
        show(fitted.marginal_effects(column, panel, **workers), json, out)


def surplus(
    fit: Saved,
    data: Data,
    /,
    *,
    change: Changes,
    where: Where = None,
    price: str = "price",
    columns: Columns = Columns(),
    work: Work = Work(),
    json: Json = False,
) -> None:
    """What a change is worth to households, per purchase.

    Parameters
    ----------
    price
        The price column.
    """
    fitted, panel = columns.open_for(fit, data, work)
    with work.started() as workers:
        show(fitted.surplus(changes_of(change, where), panel, price=price, **workers), json)


def wtp(
    fit: Saved,
    data: Data | None = None,
    /,
    *,
    price: str | None = None,
    distribution: Annotated[bool, Parameter(negative=())] = False,
    columns: Columns = Columns(),
    out: Table = None,
    json: Json = False,
) -> None:
    """Willingness to pay for each term, with intervals.

    Parameters
    ----------
    price
        The term that measures money. `price` by default.
    distribution
        Show how it differs between households, in a mixture. One with household columns needs the data.
    """
    check_outputs([fit], out)
    fitted, panel = columns.open_for(fit, data, Work(), out) if data else (choice_of(bc.load(fit)), None)
    show(fitted.wtp_distribution(price, panel) if distribution else fitted.wtp(price), json, out)
