"""Several fits side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
lazy import pandas as pd

from brandchoice.diagnostics.results import TestResult
from brandchoice.display.result import Block, Result
from brandchoice.display.tables import latex_table, markdown_table, number, text_table
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Estimate
from brandchoice.report.summary import fit_record
lazy from brandchoice.diagnostics.ratios import data_difference, likelihood_ratio

MEASURES = {
    "log_likelihood": "Log-likelihood",
    "n_parameters": "Parameters",
    "aic": "AIC",
    "bic": "BIC",
    "u_squared": "U²",
    "n_occasions": "Purchases",
    "n_households": "Households",
}


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """Several `fits` side by side, from `compare`."""

    fits: dict[str, Estimate]

    def _cells(self) -> tuple[list[str], list[list[str]]]:
        fits, rows = list(self.fits.values()), []
        tables = [{row["term"]: row for row in fit.tidy().to_dicts()} for fit in fits]
        for term in dict.fromkeys(term for each in tables for term in each):
            cells = [each.get(term, {}) for each in tables]
            errors = [number(each.get("std_error"), 3) for each in cells]
            rows += [
                [term, *(number(each.get("estimate")) + _stars(each.get("p_value")) for each in cells)],
                ["", *(e and f"({e})" for e in errors)],
            ]
        rows += [[label, *(number(getattr(fit, key), 3) for fit in fits)] for key, label in MEASURES.items()]
        if any(self.ratios):
            found = (r and f"{r.statistic:.2f} ({r.df}){_stars(r.p_value)}" for r in self.ratios)
            rows.append(["Likelihood ratio (df)", *(each or "" for each in found)])
        errors = [" and ".join(fit.specification.cluster) for fit in fits]
        kinds = (fit.errors + f" by {named}" * bool(named) for fit, named in zip(fits, errors, strict=True))
        return ["", *self.fits], [*rows, ["Errors", *kinds]]

    @cached_property
    def ratios(self) -> list[TestResult | None]:
        """For each fit, its test against the nearest one before it that it contains."""
        fits = list(self.fits.values())
        return [
            next(filter(None, (_ratio(each, fit) for each in fits[:k][::-1])), None)
            for k, fit in enumerate(fits)
        ]

    def _notes(self) -> list[str]:
        fits, notes = list(self.fits.values()), ["Stars mark p below 0.05, 0.01 and 0.001."]
        if any(self.ratios):
            notes[0] += " Each likelihood ratio is against the nearest fit to its left that it contains."
        if any(data_difference(fits[0], fit) for fit in fits):
            notes.append("These fits are of different purchases, so their likelihoods can't be compared.")
        elif any(fit.specification.terms.shrinkage for fit in fits):
            notes.append(
                "With shrunk constants the log-likelihood includes a penalty, so compare by AIC or BIC."
            )
        return notes

    def blocks(self) -> list[Block]:
        return [self._cells(), *self._notes()]

    def text(self) -> str:
        """As aligned columns."""
        return "\n\n".join([text_table(*self._cells()), *self._notes()])

    def markdown(self) -> str:
        """As a Markdown table."""
        return "\n\n".join([markdown_table(*self._cells()), *self._notes()])

    def latex(self) -> str:
        """As a LaTeX tabular."""
        return "\n\n".join([latex_table(*self._cells()), *self._notes()])

    def tidy(self) -> pl.DataFrame:
        """Every fit's `tidy` table, with its name in `model`."""
        return pl.concat(
            fit.tidy().select(pl.lit(name).alias("model"), pl.all()) for name, fit in self.fits.items()
        )

    def to_dict(self) -> dict[str, Any]:
        return {name: fit_record(fit) for name, fit in self.fits.items()}

    _repr_markdown_ = markdown


def _stars(p_value: float | None) -> str:
    return "*" * sum(p_value < level for level in (0.05, 0.01, 0.001)) if p_value is not None else ""


def _ratio(small: Estimate, large: Estimate) -> TestResult | None:
    try:
        return likelihood_ratio(small, large)
    except BrandChoiceError:
        return None


def compare(fits: Mapping[str, Estimate] | Sequence[Estimate]) -> Comparison:
    """A table of estimates with their errors and stars, measures of fit, and likelihood ratios.

    Args:
        fits: A list of fits, or a dict of them by name.

    Example:
        >>> bc.compare({"plain": bc.fit(panel, "price"), "loyalty": fit}).latex()
    """
    listed = {f"({at})": fit for at, fit in enumerate(fits, 1)} if isinstance(fits, Sequence) else fits
    if not (
        isinstance(listed, Mapping) and listed and all(isinstance(fit, Estimate) for fit in listed.values())
    ):
        raise BrandChoiceError("Give a list of fits, or a dict of them by name.")
    return Comparison({str(name): fit for name, fit in listed.items()})


def maketables_coefficients(fit: Estimate) -> Any:
    table = fit.tidy()
    names = {"b": "estimate", "se": "std_error", "t": "z", "p": "p_value", "ci95l": "low", "ci95u": "high"}
    index = pd.Index(table["term"].to_list(), name="Coefficient")
    return pd.DataFrame({theirs: table[ours].to_numpy() for theirs, ours in names.items()}, index=index)


def maketables_statistic(fit: Estimate, key: str) -> Any:
    names = {
        "N": "n_occasions",
        "ll": "log_likelihood",
        "pseudo_r2": "u_squared",
        "n_clusters": "n_households",
        "se_type": "errors",
    }
    return getattr(fit, names.get(key, key)) if key in names or key in MEASURES else None
