"""A demand model in an analyst's words."""

import math
from typing import Any

import numpy as np

from brandchoice.demand.elasticities import price_elasticities
from brandchoice.demand.estimate import Counts, DemandEstimate
from brandchoice.display.records import plain
from brandchoice.display.result import Block
from brandchoice.estimation.uncertainty import Z_95
from brandchoice.report import wording
from brandchoice.report.summary import coefficient_table, fit_record
from brandchoice.terms.history.trips import HalfLife


def demand_blocks(demand: DemandEstimate) -> list[Block]:
    choice = demand.choice
    blocks: list[Block] = ["\n".join([_how_often(demand.counts), *_what_holds_back(demand)])]
    if (table := price_elasticities(demand)) is not None:
        rows = [
            [name, f"{total:.2f}", f"{low:.2f} to {high:.2f}", *(f"{each:.2f}" for each in parts)]
            for name, total, low, high, *parts in table.drop_nulls().rows()
        ]
        blocks += [
            "The percent change in a brand's units that week when its price rises 1%, and the parts of that:",
            (["Brand", "Elasticity", "95% interval", "Which brand", "Whether", "How much"], rows),
        ]
    which = f"Which brand: {choice.specification.formula}. {choice.likelihood.title}, "
    which += f"log-likelihood {choice.log_likelihood:.4f}."
    return [
        *blocks,
        *demand.incidence.blocks(),
        *demand.quantity.blocks(),
        which,
        coefficient_table(choice),
        "\n".join([*wording.memory_sentences(choice), wording.proof_sentence(choice), _errors(demand)]),
    ]


def _how_often(counts: Counts) -> str:
    return (
        f"{counts.trips:,.0f} trips by {counts.households:,.0f} households in {counts.weeks:,} weeks. "
        f"{counts.purchases / counts.trips:.1%} of trips bring a purchase, of "
        f"{counts.units / counts.purchases:.2f} "
        f"units on average. That is one every {counts.households * counts.weeks / counts.purchases:.1f} "
        f"weeks for each "
        f"household, and {counts.units / counts.weeks:,.0f} units a week in all."
    )


def _what_holds_back(demand: DemandEstimate) -> list[str]:
    stage, counts = demand.incidence, demand.counts
    if "stock" not in stage.coef:
        return []
    if not stage.coef["stock"] < -Z_95 * np.nan_to_num(stage.se["stock"]):
        return ["The data don't show that stock at home holds households back."]
    half_life = float(HalfLife.days(stage.theta[stage.likelihood.parameters.position["stock.half_life"]]))
    size = counts.units / counts.purchases
    day, week = (1 - (1 + size * 0.5 ** (days / half_life)) ** stage.coef["stock"] for days in (1, 7))
    lasts = (
        f"halves every {half_life:.1f} days"
        if math.isfinite(half_life)
        else "doesn't run down within these data"
    )
    return [
        f"Stock at home {lasts}. From none, an average purchase cuts the odds of buying by {day:.0%} the "
        f"next "
        f"day, and by {week:.0%} a week later."
    ]


def _errors(demand: DemandEstimate) -> str:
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
