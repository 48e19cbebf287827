"""`compare_classes`: how many latent classes the data support."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.fitting import fit
from brandchoice.models.latent_class import MAX_CLASSES, LatentClass
from brandchoice.options import whole_number


def compare_classes(
    panel: Panel, formula: str, classes: int | Iterable[int] = 4, **options: Any
) -> pl.DataFrame:
    """One row per number of classes: those listed, or 1 to `classes`. `options` are those of `fit`, and
    a `model=bc.LatentClass(...)` among them lends its other settings."""
    counts = (
        classes
        if isinstance(classes, Iterable)
        else range(1, whole_number("classes", classes, 1, MAX_CLASSES) + 1)
    )
    template = options.pop("model", None) or LatentClass(1)
    if not isinstance(template, LatentClass):
        raise BrandChoiceError("Comparing class counts needs a LatentClass model, or none.")
    rows: list[dict[str, Any]] = []
    for count in counts:
        try:
            found = fit(panel, formula, model=replace(template, classes=count), **options)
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
