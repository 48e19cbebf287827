"""`compare_classes`: how many latent classes the data support."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

import polars as pl

from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.fitting import FitOptions, fit_formula
from brandchoice.models.latent_class import MAX_CLASSES, LatentClass
from brandchoice.options import whole_number
from brandchoice.reading.groups import Data


def compare_classes(
    panel: Data, formula: str, classes: int | Iterable[int] = 4, **options: Unpack[FitOptions]
) -> pl.DataFrame:
    """Fits several numbers of latent classes, and gives a row for each.

    Args:
        panel: Data from `read` or `scan`.
        formula: The terms, as for `fit`.
        classes: The numbers to try, or the most.
        options: Those of `fit`. A `model=bc.LatentClass(...)` among them lends its other settings.

    Example:
        >>> bc.compare_classes(panel, "price", 2)
    """
    counts = (
        classes
        if isinstance(classes, Iterable)
        else range(1, whole_number("classes", classes, 1, MAX_CLASSES) + 1)
    )
    template = options.get("model") or LatentClass(1)
    if not isinstance(template, LatentClass):
        raise BrandChoiceError("Comparing class counts needs a LatentClass model, or none.")
    rows: list[dict[str, Any]] = []
    for count in counts:
        try:
            options["model"] = replace(template, classes=count)
            found = fit_formula(panel, formula, **options)
        except BrandChoiceError as error:
            if not rows:
                raise
            rows.append({"classes": count, "problem": str(error)})
            continue
        measures = {name: getattr(found, name) for name in ("log_likelihood", "n_parameters", "aic", "bic")}
        search = {
            "smallest_share": min(found.details.values()),
            "hits": found.maximum.hits,
            "optima": len(found.maxima),
        }
        rows.append({"classes": count} | measures | search)
    return pl.DataFrame(rows)
