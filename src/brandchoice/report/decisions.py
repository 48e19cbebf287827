"""Validation, scenarios and prices as text."""

import polars as pl

from brandchoice.analysis.pricing import Pricing
from brandchoice.analysis.scenarios import Scenario
from brandchoice.analysis.validation import Validation
from brandchoice.report.tables import Table, frame_text, number, paragraphs, text_table

METHODS = (
    "One step ahead, each purchase is predicted from all the household's actual earlier ones. A forecast "
    "sees none of the held-out choices, and simulates them."
)


def score_table(result: Validation) -> Table:
    rows = [
        [method, f"{n:,}", f"{value:.3f}", f"{hits:.1%}"] for method, n, value, hits in result.scores.rows()
    ]
    return ["Method", "Purchases", "Log-likelihood", "Hit rate"], rows


def validation_text(result: Validation) -> str:
    blocks = [paragraphs(f"Held out: {result.held_out}.", METHODS), text_table(*score_table(result))]
    return "\n\n".join(
        [*blocks, "Calibration, by band of predicted probability:", frame_text(result.calibration)]
    )


def _under_each(table: pl.DataFrame | None) -> list[str]:
    return [] if table is None else ["The fit has several maxima. As fitted, under each:", frame_text(table)]


def scenario_text(result: Scenario) -> str:
    blocks = [f"Over {result.periods['period'].max()!s} periods, with 95% intervals for the change:"]
    for measure in ("share", "revenue", "profit"):
        if measure in result.totals.columns:
            names = {f"{measure}_base": f"{measure} without", measure: "with", f"{measure}_change": "change"}
            names |= {f"{measure}_low": "from", f"{measure}_high": "to"}
            if f"{measure}_as_fitted" in result.totals.columns:
                names[f"{measure}_as_fitted"] = "as fitted"
            blocks.append(frame_text(result.totals.select("alternative", *names).drop_nulls().rename(names)))
    return "\n\n".join([*blocks, *_under_each(result.by_maximum), *map(paragraphs, result.notes)])


def pricing_text(result: Pricing) -> str:
    low, high = result.gain_interval
    checked = (
        "The first- and second-order conditions for a maximum hold."
        if result.optimality == "maximum"
        else "These prices are the best found, but by the optimality conditions the point is "
        f"{result.optimality}."
    )
    outcome = (
        f"Profit is {number(result.profit)} at these prices, against {number(result.current_profit)} at the "
        f"current ones. The gain is {number(result.gain)}, with a 95% interval of {number(low)} to "
        f"{number(high)}."
    )
    if result.optimism:
        outcome += (
            f" That is after taking off {number(result.optimism)} for fitting the prices to the estimates' "
            "errors."
        )
    if result.gain_as_fitted is not None:
        outcome += f" As fitted, the gain is {number(result.gain_as_fitted)}."
    blocks = [frame_text(result.prices), paragraphs(outcome, checked), *_under_each(result.by_maximum)]
    return "\n\n".join([*blocks, *map(paragraphs, result.notes)])
