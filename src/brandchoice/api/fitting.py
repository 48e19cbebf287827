"""`fit` and `load`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from brandchoice.api.result import Fit
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.fitting import fit_specification
from brandchoice.estimation.saved.storage import LARGEST_FILE, estimate_in
from brandchoice.estimation.specification import Specification
from brandchoice.execution.households import Workers
from brandchoice.files import PathLike, read_text
from brandchoice.models.model import Model
from brandchoice.options import flag
from brandchoice.reading.groups import Data
from brandchoice.terms.restrictions import Bounds
lazy from brandchoice.api.demand import Demand
lazy from brandchoice.demand.saved.storage import demand_in


def fit(
    panel: Data,
    formula: str,
    *,
    model: Model | None = None,
    warmup: int = 0,
    period: tuple[Any, Any] | None = None,
    base: str | None = None,
    constants: bool = True,
    wtp: str | None = None,
    fixed: Mapping[str, float] | None = None,
    same: Sequence[Sequence[str]] | None = None,
    bounds: Mapping[str, Bounds] | None = None,
    start: Mapping[str, float] | None = None,
    scale: str | None = None,
    errors: str = "cluster",
    cluster: str | Sequence[str] | None = None,
    prove: bool = True,
    seed: int = 0,
    threads: int | None = None,
    client: Any = None,
) -> Fit:
    """Fits a brand-choice model by maximum likelihood, and finds all the maxima it can.

    Args:
        panel: Data from `read`, `prepare` or `scan`.
        formula: The terms, as in "price + feat + loyalty()".
        model: `Nested`, `LatentClass` or `Mixed`. By default, the plain logit.
        warmup: How many of each household's first purchases feed its history but not the likelihood.
        period: The first and last time to model. Earlier purchases are warm-up, and later ones are held out.
        base: The brand without a constant.
        constants: Whether brands have constants.
        wtp: The price column, to estimate in willingness-to-pay space.
        fixed: Values at which to hold some coefficients, by name.
        same: Lists of coefficients to hold equal, such as [["nest[a]", "nest[b]"]].
        bounds: The lowest and highest value of some coefficients, such as {"price": (None, 0)}.
        start: Values to climb from, such as another fit's `coef`.
        scale: A formula of household columns that multiply all utility, such as "C(group)".
        errors: "cluster", "robust" or "classical".
        cluster: A column to cluster by, a pair such as "store:week", or a list of two. By default,
            households.
        prove: Whether to bound the log-likelihood over all parameter values.
        seed: The seed of a mixture's starts and draws.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> bc.fit(panel, "price + feat + loyalty()").coef
    """
    specification = Specification(
        formula,
        model,
        warmup,
        period,
        base,
        constants,
        wtp,
        fixed,
        errors,
        seed,
        same,
        bounds,
        scale or "",
        cluster,
        start,
    )
    return Fit._of(fit_specification(panel, specification, flag("prove", prove), Workers(threads, client)))


class _Format(msgspec.Struct):
    format: str


def load(path: PathLike) -> Fit | Demand:
    """Opens a fit or a demand model that was saved by this or any earlier release. Nothing in it is run as
    code.

    Args:
        path: The file that `save` wrote.

    Example:
        >>> fit.save("fit.json")
        >>> bc.load("fit.json").shares(panel)
    """
    text, inputs = read_text(path, LARGEST_FILE), (Path(path).expanduser().resolve(),)
    try:
        if msgspec.json.decode(text, type=_Format).format != "brandchoice demand":
            return Fit._of(estimate_in(text, inputs))
        return Demand._of(demand_in(text, inputs))
    except (ValueError, RecursionError) as error:
        raise BrandChoiceError(f"Can't open {path} as a saved fit: {error}") from error
