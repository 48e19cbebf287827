"""A demand model's report, for a manager: units first, and coefficients last."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from brandchoice.applying.lookup import unit_costs
from brandchoice.arrays import Floats
from brandchoice.data.names import match
from brandchoice.data.panel import Panel
from brandchoice.demand.elasticities import price_elasticities, unit_elasticities
from brandchoice.demand.estimate import DemandEstimate, trips_for
from brandchoice.demand.prospect import Prospect, prospect_of
from brandchoice.demand.validation import validate_demand
from brandchoice.display.sections import Section
from brandchoice.display.tables import amount, number, span
from brandchoice.execution.households import Workers
from brandchoice.files import PathLike, check_output
from brandchoice.options import text
from brandchoice.planning.promotions import PATHS_FOR_DEALS, WEEKS_FOR_A_DEAL, promotion_effects
from brandchoice.reading.groups import Data
from brandchoice.report import findings
from brandchoice.report.decision_plots import plot_validation
from brandchoice.report.demand_summary import (
    ELASTICITIES,
    elasticity_table,
    how_often,
    later_errors,
    sample_of,
    what_holds_back,
)
from brandchoice.report.figures import svg_of
from brandchoice.report.layout import (
    DIGITS,
    MOST_BRANDS,
    add_profile,
    audit_section,
    estimate_sections,
    included,
    matrix_table,
    write_page,
)
from brandchoice.report.plan_plots import Decision

Part = tuple[Section, list[str]]  # with its findings


def write_demand_report(
    demand: DemandEstimate,
    path: PathLike,
    panel: Data | None = None,
    *,
    include: Decision | Sequence[Decision] = (),
    costs: float | Mapping[str, float] | None = None,
    title: str = "Category demand",
    price: str = "price",
    threads: int | None = None,
    client: Any = None,
) -> None:
    """Writes one offline HTML page. Without data, as for a loaded model, it has only what was saved.

    Args:
        demand: The fitted model.
        path: The page to write.
        panel: Trips from `read`, `prepare` or `scan`. By default, those that were fitted.
        include: Results to show too, such as those of `best_prices` and `plan`.
        costs: The cost of a unit, for the profit from promotions: one number, or one for each brand that
            counts.
        title: Its heading.
        price: The price column.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> demand.report("category.html", include=demand.delistings(periods=4, paths=4000))
    """
    choice, title, workers = demand.choice, text("title", title), Workers(threads, client)
    data = None if panel is None and demand.panel is None else trips_for(demand, panel)
    inputs = [*demand.inputs, *(data.inputs if data else ())]
    check_output(path, inputs)
    cost, (asked, answers) = None if costs is None else unit_costs(choice, costs), included(include)
    cautions: tuple[str, ...] = ()
    if data is None:
        parts = [_prices(demand, None, None, workers)]
    else:
        ahead: dict[str, Any] = {"price": price, "paths": PATHS_FOR_DEALS, "money": cost is not None}
        with prospect_of(demand, data, workers, WEEKS_FOR_A_DEAL, **ahead) as prospect:
            sold, promoted, cautions = _units(prospect), _promotions(prospect, cost), prospect.notes()
        money = match(price, demand.stages.columns)
        parts = [
            sold,
            _prices(demand, data, money, workers),
            promoted,
            _forecast(demand, data, price, workers),
        ]
    write_page(
        path,
        inputs,
        title=title,
        subtitle=f"Fitted on {sample_of(demand.counts)}.",
        model="Figures are totals over the panel's households. Ranges in brackets are 95% intervals.",
        findings=[*(point for _, points in parts for point in points), *answers],
        cautions=cautions,
        sections=[
            *(section for section, _ in parts),
            *asked,
            *_model(demand),
            *([audit_section(data)] if isinstance(data, Panel) else []),
        ],
    )


def _units(prospect: Prospect) -> Part:
    weekly, names, weeks = prospect.weekly, prospect.demand.alternatives, prospect.outlook.past
    units, spend = (weekly.table(name, weeks, len(names)).mean(axis=0) for name in ("units", "spend"))
    section, share, dates = Section("Units sold"), units / max(units.sum(), 1e-300), weekly.named(weeks)
    columns = {
        "Units a week": [*map(amount, units), amount(units.sum())],
        "Share": [f"{each:.0%}" for each in (*share, share.sum())],
    }
    if np.isfinite(spend).all():
        columns["Revenue a week"] = [*map(amount, spend), amount(spend.sum())]
    if weekly.price:
        columns["Regular price"] = [*(number(float(each), 3) for each in prospect.prices), ""]
    rows = [list(row) for row in zip([*names, "Category"], *columns.values(), strict=True)]
    when = f"the {len(weeks)} weeks from week {dates[0]} to week {dates[-1]}"
    section.table((["Brand", *columns], rows), f"On average over {when}")
    revenue = f", for {amount(spend.sum())}" * bool(np.isfinite(spend).all())
    return section, [
        f"Over {when}, the panel bought {amount(units.sum())} units a week{revenue}. The leader, "
        f"{names[units.argmax()]}, had {share.max():.0%} of the units."
    ]


def _prices(demand: DemandEstimate, data: Data | None, column: str | None, workers: Workers) -> Part:
    section, few = Section("Prices"), len(demand.alternatives) <= MOST_BRANDS
    if data is None and (saved := price_elasticities(demand)) is not None:
        table = saved.select(pl.col("alternative").alias("changed"), pl.all())
    elif column:
        table = unit_elasticities(demand, column, data, cross=few, **vars(workers))
    else:
        return section, []
    section.table(elasticity_table(findings.own_effects(table).drop("changed")), ELASTICITIES)
    if data is not None and few:
        caption = "The percent change in each column's units that week when the row's price rises 1%"
        on_sale = table.drop_nulls("elasticity")["alternative"].implode()
        shown = table.filter(pl.col("changed").is_in(on_sale), pl.col("alternative").is_in(on_sale))
        section.table(matrix_table(shown, "{:.2f}"), caption)
    return section, findings.about_prices([table], of="its units that week")


def _promotions(prospect: Prospect, cost: Floats | None) -> Part:
    section, table = Section("What promotions really add"), promotion_effects(prospect, cost)
    if table.is_empty():
        return section, []
    section.say(
        "Each row is one week of a promotion that the brand has had, in every store, against a week at "
        "regular prices with nothing promoted. Its extra units come from rivals, from the next "
        f"{WEEKS_FOR_A_DEAL - 1} weeks, or from real growth in the category.",
        *what_holds_back(prospect.demand),
    )

    def within(row: dict[str, Any], name: str) -> str:
        return f"{amount(row[name])}\n({span(row[f'{name}_low'], row[f'{name}_high'])})"

    rows = [
        [
            f"{row['alternative']}: {row['promotion']}",
            within(row, "units"),
            *(f"{row[name]:.0%}" if row["units_low"] > 0 else "" for name in ("lift", "rivals", "later")),
            *(within(row, name) for name in ("growth", "profit") if name in row),
        ]
        for row in table.iter_rows(named=True)
    ]
    header = ["Promotion", "Extra units", "Lift", "From rivals", "From later weeks", "Real growth"]
    section.table((header + ["Change in profit"] * (cost is not None), rows))
    if cost is not None:
        section.say("Profit is that of the brands with a cost, before any funding or cost of the promotion.")
    return section, _about_promotions(table)


def _about_promotions(table: pl.DataFrame) -> list[str]:
    clear = table.filter(pl.col("units_low") > 0)
    if clear.is_empty():
        return ["The data don't show that any promotion adds units."]
    top = clear.sort("units").row(-1, named=True)
    points = [
        f"The promotion that adds most is {top['promotion']} for {top['alternative']}: "
        f"{amount(top['units'])} units in its week, a lift of {top['lift']:.0%}. After what it takes from "
        "rivals and from later weeks, "
        + (
            f"the category grows by {amount(top['growth'])} units."
            if top["growth_low"] > 0
            else "the data don't show that the category grows."
        )
    ]
    if "profit" in table:
        gain, lose = (
            len(table.filter(each)) for each in (pl.col("profit_low") > 0, pl.col("profit_high") < 0)
        )
        unclear = len(table) - gain - lose
        rest = f" For the other {unclear}, the data can't tell." * bool(unclear)
        points.append(
            f"Before any funding or costs, profit rises with {gain} of the {len(table)} usual promotions and "
            f"falls with {lose}.{rest}"
        )
    return points


def _forecast(demand: DemandEstimate, data: Data, price: str, workers: Workers) -> Part:
    section = Section("The forecast against baselines")
    if not (result := section.attempt(lambda: validate_demand(demand, data, price=price, **vars(workers)))):
        return section, []
    section.add(*result.blocks())
    section.figure(svg_of(plot_validation(result)), "Forecast and actual units in the held-out weeks.")
    own, average, regression = result.errors["brand"]
    return section, [
        f"On {result.units['week'].n_unique()} weeks that it wasn't fitted on, the model misses a brand's "
        f"weekly units by {own:.1%}, against {average:.1%} for the recent average and {regression:.1%} for "
        f"a regression on weekly totals. {result.verdict()}"
    ]


def _model(demand: DemandEstimate) -> list[Section]:
    choice, later = demand.choice, Section("Estimates: whether to buy, and how much")
    which, search = estimate_sections(choice)
    which.title, search.title = "Estimates: which brand", "Is this the best fit of which brand?"
    which.blocks.insert(0, ("text", f"{choice.likelihood.title}: {choice.specification.formula}"))
    add_profile(search, choice)
    later.say(how_often(demand.counts))
    for stage in (demand.incidence, demand.quantity):
        title, _, *maxima = stage.blocks()
        rows = [[term, *(number(each, DIGITS) for each in cells)] for term, *cells in stage.tidy().rows()]
        later.add(title, (["Term", "Estimate", "Std. error", "95% from", "to"], rows), *maxima)
    later.say(later_errors(demand))
    return [later, which, search]
