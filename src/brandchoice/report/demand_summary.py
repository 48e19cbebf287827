"""A demand model in an analyst's words."""

from typing import Any

import numpy as np
import polars as pl

from brandchoice.demand.elasticities import price_elasticities
from brandchoice.demand.estimate import Counts, DemandEstimate
from brandchoice.display.records import plain
from brandchoice.display.result import Block
from brandchoice.display.tables import Table
from brandchoice.estimation.uncertainty import Z_95
from brandchoice.kernels.supply import supply_after
from brandchoice.report import wording
from brandchoice.report.summary import coefficient_table, fit_record
from brandchoice.terms.history.trips import HalfLife

ELASTICITIES = (
    "The percent change in a brand's units that week when its price rises 1%, and the parts of that"
)


def elasticity_table(own: pl.DataFrame) -> Table:
    rows = [
        [name, f"{total:.2f}", f"{low:.2f} to {high:.2f}", *(f"{each:.2f}" for each in parts)]
        for name, total, low, high, *parts in own.drop_nulls().rows()
    ]
    return ["Brand", "Elasticity", "95% interval", "Which brand", "Whether", "How much"], rows


def demand_blocks(demand: DemandEstimate) -> list[Block]:
    choice = demand.choice
    blocks: list[Block] = ["\n".join([how_often(demand.counts), *what_holds_back(demand)])]
    if (table := price_elasticities(demand)) is not None:
        blocks += [ELASTICITIES + ":", elasticity_table(table)]
    which = f"Which brand: {choice.specification.formula}. {choice.likelihood.title}, "
    which += f"log-likelihood {choice.log_likelihood:.4f}."
    return [
        *blocks,
        *demand.incidence.blocks(),
        *demand.quantity.blocks(),
        which,
        coefficient_table(choice),
        "\n".join([*wording.memory_sentences(choice), wording.proof_sentence(choice), later_errors(demand)]),
    ]


def sample_of(counts: Counts) -> str:
    return f"{counts.trips:,.0f} trips by {counts.households:,.0f} households in {counts.weeks:,} weeks"


def how_often(counts: Counts) -> str:
    between = counts.households * counts.weeks / counts.purchases
    return (
        f"{sample_of(counts)}. {counts.purchases / counts.trips:.1%} of trips bring a purchase, of "
        f"{counts.units / counts.purchases:.2f} units on average. That is one every {between:.1f} weeks for "
        f"each household, and {counts.units / counts.weeks:,.0f} units a week in all."
    )


def what_holds_back(demand: DemandEstimate) -> list[str]:
    stage, counts = demand.incidence, demand.counts
    if not (terms := [name for name in ("stock", "supply") if name in stage.coef]):
        return []
    if not any(stage.coef[name] < -Z_95 * np.nan_to_num(stage.se[name]) for name in terms):
        return ["The data don't show that stock at home holds households back."]
    days, size, rate = np.arange(1.0, 366.0), counts.units / counts.purchases, counts.period.daily_units
    effect = stage.coef.get("supply", 0.0) * supply_after(size, rate, len(days))
    if "stock" in terms:
        half_life = HalfLife.days(stage.theta[stage.likelihood.parameters.position["stock.half_life"]])
        effect += stage.coef["stock"] * np.log1p(size * 0.5 ** (days / half_life))
    cut = 1 - np.exp(effect)
    lasts = f"is under 5% after {days[cut < 0.05][0]:.0f} days" if cut[-1] < 0.05 else "lasts over a year"
    return [
        f"Stock at home holds households back. From none, an average purchase cuts the odds of buying by "
        f"{cut[0]:.0%} the next day, and by {cut[6]:.0%} a week later. The cut {lasts}."
    ]


def later_errors(demand: DemandEstimate) -> str:
    kind = "classical" if demand.choice.errors == "classical" else "clustered by household"
    return f"The errors of whether and how much are {kind}, and allow for the earlier stages."


def demand_record(demand: DemandEstimate) -> dict[str, Any]:
    counts = {
        name: getattr(demand.counts, name) for name in ("trips", "purchases", "units", "households", "weeks")
    }
    stages = {"choice": fit_record(demand.choice), "incidence": demand.incidence, "quantity": demand.quantity}
    return plain(
        {
            "log_likelihood": demand.log_likelihood,
            **counts,
            **stages,
            "elasticities": price_elasticities(demand),
        }
    )
