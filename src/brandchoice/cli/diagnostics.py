"""Commands that probe a loyalty model."""

from pathlib import Path
from typing import Literal

import brandchoice as bc
from brandchoice.cli.options import Columns, Data, FormulaText, Json, Modelling, Plot, Table
from brandchoice.cli.output import check_outputs, show
lazy from brandchoice.anderson2002 import reproduction
lazy from brandchoice.diagnostics import surfaces
lazy from brandchoice.diagnostics.hypotheses import test_gamma, test_no_loyalty
lazy from brandchoice.diagnostics.state_dependence import test_state_dependence
lazy from brandchoice.report.likelihood_plots import plot_lag_weights, plot_surface


def compare_starts(
    data: Data,
    formula: FormulaText,
    /,
    *,
    columns: Columns = Columns(),
    modelling: Modelling = Modelling(),
    out: Table = None,
    json: Json = False,
) -> None:
    """Refit under every way of starting loyalty, on the same purchases."""
    panel = columns.read(data)
    check_outputs(panel.inputs, out)
    table = bc.compare_starts(panel, formula, prove=False, **modelling.given())
    show(table, json, out)


def test(
    data: Data,
    formula: FormulaText,
    /,
    *,
    columns: Columns = Columns(),
    modelling: Modelling = Modelling(),
    term: str | None = None,
    replications: int = 199,
    json: Json = False,
) -> None:
    """Test γ = 0, γ = 1 and no loyalty, by parametric bootstrap.

    Parameters
    ----------
    term
        Which loyalty term, such as "loyalty(size)". The first by default.
    replications
        The most panels to simulate for each test.
    """
    fit = modelling.fit(columns.read(data), formula)
    results = {
        f"gamma_{value}": test_gamma(fit, value, term=term, replications=replications, seed=modelling.seed)
        for value in (0, 1)
    }
    results["no_loyalty"] = test_no_loyalty(fit, term=term, replications=replications, seed=modelling.seed)
    show(results, json)


def lag_weights(
    data: Data,
    formula: FormulaText,
    /,
    *,
    columns: Columns = Columns(),
    modelling: Modelling = Modelling(),
    lags: int = 8,
    term: str | None = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Free the weights on earlier purchases, and test loyalty's geometric ones against them.

    Parameters
    ----------
    lags
        How many weights to free.
    term
        Which loyalty term. The first by default.
    """
    panel = columns.read(data)
    check_outputs(panel.inputs, plot)
    result = bc.lag_weights(modelling.fit(panel, formula), lags, term=term)
    show(result, json)
    if plot:
        plot_lag_weights(result, plot)


def surface(
    data: Data,
    formula: FormulaText,
    /,
    *,
    kind: Literal["beta", "start", "curve"] = "beta",
    brand: str | None = None,
    term: str | None = None,
    columns: Columns = Columns(),
    modelling: Modelling = Modelling(),
    plot: Plot = None,
    out: Table = None,
    json: Json = False,
) -> None:
    """Map the log-likelihood around a fit.

    Parameters
    ----------
    kind
        beta: β by γ. start: initial loyalty by γ. curve: the best β at each γ.
    brand
        Whose initial loyalty varies. The base by default.
    term
        Which loyalty coefficient. The first by default.
    """
    panel = columns.read(data)
    check_outputs(panel.inputs, plot, out)
    fit = modelling.fit(panel, formula)
    if kind == "start":
        table = surfaces.start_surface(fit, brand, term=term)
    else:
        table = (
            surfaces.beta_surface(fit, term=term) if kind == "beta" else surfaces.beta_curve(fit, term=term)
        )
    if plot:
        plot_surface(table, plot)
    if json or out or not plot:
        show(table, json, out)


def reproduce(*, out: Path = Path("anderson-2002"), panels: int = 20, seed: int = 0) -> None:
    """Reproduce the figures and simulation studies of Anderson (2002).

    Parameters
    ----------
    out
        The folder to write to.
    panels
        Simulated panels in each cell of a study.
    seed
        The seed of the studies.
    """
    print(f"{reproduction.reproduce(out, panels, seed)}\nThe figures and this text are in {out}.")


def state_dependence(
    data: Data,
    formula: FormulaText,
    /,
    *,
    columns: Columns = Columns(),
    modelling: Modelling = Modelling(),
    shuffles: int = 99,
    json: Json = False,
) -> None:
    """Tell habit from taste, by comparing the true order of purchases with shuffled ones.

    Parameters
    ----------
    shuffles
        The most shuffled orders to fit.
    """
    show(test_state_dependence(columns.read(data), formula, shuffles=shuffles, **modelling.given()), json)
