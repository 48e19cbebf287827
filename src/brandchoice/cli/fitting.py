"""Commands that fit models."""

from brandchoice.cli.options import Columns, Data, FormulaText, Json, Modelling, Plot
from brandchoice.cli.output import check_outputs, show


def fit(
    data: Data,
    formula: FormulaText,
    /,
    *,
    columns: Columns = Columns(),
    modelling: Modelling = Modelling(),
    prove: bool = True,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Fit a model, list its maxima and prove which is best.

    Parameters
    ----------
    prove
        Bound the log-likelihood over all parameter values.
    """
    from brandchoice.estimation.fitting import fit

    panel = columns.read(data)
    check_outputs(panel.inputs, plot)
    fitted = fit(panel, formula, prove=prove, **modelling.given())
    show(fitted, json)
    if plot:
        fitted.plot_profile(plot)
