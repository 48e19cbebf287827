"""The report's opening: what a manager needs to know, in words."""

import math
from functools import partial
from itertools import compress

import numpy as np
import polars as pl

from brandchoice.applying.lookup import coded
from brandchoice.arrays import Ints
from brandchoice.data.panel import Panel
from brandchoice.decisions.tastes import Basis
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.proof.certificate import GAP
from brandchoice.execution.households import Workers, hold
from brandchoice.prediction.validation import Validation
from brandchoice.reading.groups import Data
from brandchoice.terms.history.loyalty import Loyalty
from brandchoice.terms.parameters import in_class

MOST_PROMOTIONS = 4
CLEAR = 2.5  # standard errors: more than usual, because γ was chosen to flatter loyalty


def own_effects(table: pl.DataFrame) -> pl.DataFrame:
    return table.filter(pl.col("changed") == pl.col("alternative"))


def _extremes(table: pl.DataFrame) -> list[tuple[str, float]]:
    """The brands with the smallest and the largest own effect, among those that clearly have one."""
    rows = own_effects(table).filter(pl.col("low") * pl.col("high") > 0)[:, 1:3].sort(pl.nth(1).abs()).rows()
    return list(dict.fromkeys([rows[0], rows[-1]])) if rows else []


def _unclear(table: pl.DataFrame) -> str:
    names = own_effects(table).filter(pl.col("low") * pl.col("high") <= 0)["alternative"].to_list()
    listed = ", ".join(names) if len(names) <= 4 else f"{len(names)} brands"
    return f" For {listed}, the data can't rule out no effect." * bool(names)


def _percent(size: float) -> str:
    return f"{abs(size):.1f}%" if abs(size) >= 0.095 else f"{abs(size):.1g}%"


def about_prices(
    tables: list[pl.DataFrame], periods: int = 0, of: str = "its share of purchases"
) -> list[str]:
    if not (ends := _extremes(tables[0])):
        return ["The data don't show that prices affect what is bought."]
    if (own_effects(tables[0])["low"] > 0).any():
        return [
            "Higher prices go with more purchases in this model. Check the price data before using it to set "
            "prices."
        ]
    sizes = " and ".join(f"{_percent(size)} ({brand})" for brand, size in ends)
    text = f"A 1% price rise costs a brand {'between ' * (len(ends) > 1)}{sizes} of {of}."
    if len(tables) > 1 and (ends := _extremes(tables[1])):
        sizes = " and ".join(_percent(size) for _, size in ends)
        text += f" Held for {periods} purchases, it costs {'between ' * (len(ends) > 1)}{sizes}."
    return [text + _unclear(tables[0])]


def promotions(fit: Estimate, data: Data, workers: Workers) -> dict[str, list[str]]:
    """The model's columns that are only ever 0 or 1, each with the alternatives seen both with and without
    it."""
    names = [name for name in fit.likelihood.design.columns if name not in fit.survey.by_occasion]
    with hold([data], fit.specification.variables, workers, partial(coded, fit.without_data())) as panels:
        counts = panels.sum(partial(_flag_counts, names))
    flags = [
        (name, (off > 0) & (on > 0))
        for name, (off, on, other) in zip(names, counts, strict=True)
        if not other.any()
    ]
    return {name: list(compress(fit.alternatives, seen)) for name, seen in flags[:MOST_PROMOTIONS]}


def _flag_counts(names: list[str], panel: Panel) -> Ints:
    """(columns, 3, J) the offers with 0, with 1, and with anything else."""
    counts = np.zeros((len(names), 3, len(panel.alternatives)), np.int64)
    for own, column in zip(counts, map(panel.variable, names), strict=True):
        if column.grain != "offer" or column.levels:
            own[2] = 1
        else:
            np.add.at(
                own,
                (np.where(np.isin(column.values, (0, 1)), column.values == 1, 2), panel.offer_alternative),
                1,
            )
    return counts


def about_promotion(column: str, table: pl.DataFrame) -> list[str]:
    if not (ends := _extremes(table)):
        return [f"The data don't show that {column} changes any brand's share of purchases."] * bool(
            len(table)
        )
    lifts = " to ".join(f"{lift:+.{int(abs(lift) < 0.01)}%} ({brand})" for brand, lift in ends)
    return [f"Turning on {column} changes a brand's share of purchases by {lifts}.{_unclear(table)}"]


def about_habit(basis: Basis) -> list[str]:
    fit, points = basis.fit, []
    coef, position, maximum = fit.coef, fit.likelihood.parameters.position, fit.maximum
    unknown = dict(fit.tidy().select("term", (pl.col("low") <= 0) & (pl.col("high") >= 1)).rows())
    loyalties = {term.label for term in fit.specification.terms.history if isinstance(term, Loyalty)}
    for name, gamma in coef.items():
        parameter = fit.likelihood.meanings[name]
        term = in_class(parameter.term, parameter.segment)
        if parameter.kind == "smoothing" and term in coef and parameter.history in loyalties:
            way = "tend to repeat" if coef[term] > 0 else "tend to move away from"
            memory = (
                "The last purchase counts, but the data can't say how long its pull lasts."
                if unknown.get(name)
                else "Only the latest purchases matter."
                if gamma == 0 and math.isinf(coef[term])
                else "Only the last purchase matters."
                if gamma == 0
                else "The effect doesn't fade."
                if gamma == 1
                else f"A purchase's pull halves after about {math.log(0.5) / math.log(gamma):.1f} more."
            )
            which, at = "" if term == "loyalty" else f" ({term})", position[term]
            if not basis.carries_over:
                points.append(
                    f"Households {way} their past choices{which}, whether from habit or from taste."
                )
            elif (
                fit.likelihood.in_units_of(term)
                and maximum.theta[at] ** 2 < CLEAR**2 * maximum.theta_vcov[at, at]
            ):
                points.append(f"The data don't show that past choices{which} affect later ones.")
            else:
                beyond = (
                    "Beyond their lasting tastes, households"
                    if fit.likelihood.has_brand_tastes
                    else "Households"
                )
                points.append(f"{beyond} {way} their past choices{which}. {memory}")
    return points


def about_the_model(fit: Estimate) -> list[str]:
    proved = fit.upper_bound is not None and fit.upper_bound - fit.log_likelihood <= GAP
    text = (
        "The estimates are proved to be the model's best fit."
        if proved
        else "The estimates aren't proved to be the model's best fit."
    )
    if len(fit.maxima) > 1:
        gap = fit.maxima[0].log_likelihood - fit.maxima[1].log_likelihood
        how = "almost as well" if gap < 2 else "less well"
        text += f" Another reading of the data fits {how}, and is listed below."
    return [text]


def about_validation(result: Validation) -> list[str]:
    one_step, forecast = result.scores["hit_rate"]
    return [
        f"On purchases that it wasn't fitted on, the model picks the brand bought {one_step:.0%} of the time "
        f"one purchase ahead, and {forecast:.0%} of the time as a true forecast. Guessing the same brand "
        f"as last time is right {result.baselines['hit_rate'][0]:.0%} of the time. {result.verdict()}"
    ]
