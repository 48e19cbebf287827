"""`fit_demand`, and the class that it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from brandchoice.api.result import Fit, Imported
from brandchoice.decisions.tastes import MOST_RANDOM_CONSTANTS
from brandchoice.demand.elasticities import unit_elasticities
from brandchoice.demand.estimate import DemandEstimate
from brandchoice.demand.fitting import fit_stages
from brandchoice.demand.saved.storage import save_demand
from brandchoice.demand.scenarios import demand_scenario
from brandchoice.demand.stages import DEFAULT_INCIDENCE, StageSpecification
from brandchoice.demand.trips import trips_of
from brandchoice.demand.validation import validate_demand
from brandchoice.display.result import Block, Result
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.specification import Specification
from brandchoice.execution.households import Workers
from brandchoice.files import PathLike
from brandchoice.models.mixed.options import Mixed
from brandchoice.models.model import Model
from brandchoice.options import flag, text
from brandchoice.planning.calendars import plan, score
from brandchoice.planning.coupons import coupons
from brandchoice.planning.launch import launch_item
from brandchoice.planning.prices import regular_prices
from brandchoice.planning.ranges import best_range, delistings
from brandchoice.planning.rivals import equilibrium, replies
from brandchoice.reading.groups import Data
from brandchoice.report.demand_summary import demand_blocks, demand_record
from brandchoice.terms.restrictions import Bounds
lazy from brandchoice.report import demand_page

RANDOM_CONSTANTS = Mixed({"const": "normal"})


class Demand(DemandEstimate, Result):
    """A model of whether households buy, which brand, and how much. Print it for a summary.

    Attributes:
        choice: The `Fit` of which brand.
        incidence, quantity: The `Stage`s of whether and of how much.
    """

    choice: Fit

    @classmethod
    def _of(cls, estimate: DemandEstimate) -> Demand:
        known = cls(**{each.name: getattr(estimate, each.name) for each in fields(cls)})
        return replace(known, choice=Fit._of(estimate.choice))

    scenario = demand_scenario
    validate = validate_demand
    elasticities = unit_elasticities
    best_prices = regular_prices
    plan = plan
    score = score
    delistings = delistings
    best_range = best_range
    launch = launch_item
    coupons = coupons
    replies = replies
    equilibrium = equilibrium
    if TYPE_CHECKING:
        report = demand_page.write_demand_report
    else:
        report = Imported("report.demand_page", "write_demand_report")

    def save(self, path: PathLike) -> None:
        """Saves the model for `load`. The file holds no household's id or choices.

        Args:
            path: The JSON file to write.

        Example:
            >>> demand.save("demand.json")
        """
        save_demand(self, path)

    def blocks(self) -> list[Block]:
        return demand_blocks(self)

    def to_dict(self) -> dict[str, Any]:
        """Its figures as plain values, fit for strict JSON."""
        return demand_record(self)


def fit_demand(
    panel: Data,
    formula: str,
    *,
    incidence: str = DEFAULT_INCIDENCE,
    quantity: str | None = None,
    model: Model | None = RANDOM_CONSTANTS,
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
) -> Demand:
    """Fits which brand households buy, then whether they buy on a trip, then how many units.

    Args:
        panel: Trips, from `read` or `scan` with `units`, or from a recipe with `trips = true`.
        formula: The terms of which brand, as for `fit`.
        incidence: The terms of whether: `value()`, `stock()`, `supply()`, `pace()`, `opening()`, `drift()`,
            `season()`, and columns that describe the household or the trip.
        quantity: The terms of how much. By default, the chosen brand's marketing columns, `stock()` and
            `drift()`.
        model: That of which brand. By default brand constants are random, and None is the plain logit.
        warmup: How many of each household's first purchases the choice stage takes as given.
        period: The first and last time to model. Earlier trips are warm-up, and later ones are held out.
        base, constants, wtp, same, bounds, start, scale, errors, cluster, prove, seed: As for `fit`.
        fixed: Values at which to hold some coefficients. A later stage's are named like "incidence:value".
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> trips = bc.simulate("pantry", households=150, weeks=30, brands=3)
        >>> bc.fit_demand(trips, "price + loyalty()", model=None).incidence.coef
    """
    if model is RANDOM_CONSTANTS and not flag("constants", constants):
        model = None
    if model is RANDOM_CONSTANTS and (count := len(trips_of(panel).alternatives)) > MOST_RANDOM_CONSTANTS:
        raise BrandChoiceError(
            f"By default each brand's constant is random, which is for at most {MOST_RANDOM_CONSTANTS} "
            f"alternatives, and "
            f"these are {count:,}. Pool the small ones, or give a `model`: None is the plain logit."
        )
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
    rest = dict(specification.fixed)

    def stage(name: Any, terms: str | None) -> StageSpecification:
        held = {
            key.removeprefix(f"{name}:"): rest.pop(key) for key in list(rest) if key.startswith(f"{name}:")
        }
        return StageSpecification(name, terms, held)

    later = (
        stage("incidence", text("incidence", incidence)),
        stage("quantity", None if quantity is None else text("quantity", quantity)),
    )
    return Demand._of(
        fit_stages(
            panel, replace(specification, fixed=rest), later, flag("prove", prove), Workers(threads, client)
        )
    )
