"""`simulate`: panels whose truth is known."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from string import ascii_uppercase

import numpy as np

from brandchoice.data.alternatives import declared_alternatives
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.specification import Specification
from brandchoice.execution.threads import Threads
from brandchoice.options import finite_number, flag, whole_number
from brandchoice.reading.read import read
from brandchoice.simulation.model_trips import from_the_model
from brandchoice.simulation.pantry import Pantries
from brandchoice.simulation.simulator import Cohort
from brandchoice.terms.grid import Grid, Sample

PROCESSES = ("loyalty", "markov", "tastes", "pantry", "trips")
MARKETING = {"price": -1.0, "feat": 0.5, "disp": 0.3}
_OWN_NAMES = (
    "household",
    "week",
    "brand",
    "occasion",
    "chosen",
    "loyalty",
    "last",
    "date",
    "store",
    "shelf",
    "units",
    "spend",
)
MOST_OFFERS = 200_000_000


def simulate(
    process: str = "loyalty",
    *,
    households: int = 200,
    purchases: int = 20,
    brands: int | Sequence[str] = 6,
    loyalty: float | None = None,
    gamma: float = 0.7,
    repeat: float | None = None,
    tastes: float | None = None,
    marketing: Mapping[str, float] | None = None,
    constants: Sequence[float] | None = None,
    weeks: int = 52,
    stockpiling: bool = True,
    drift: float = 0.0,
    seed: int = 0,
) -> Panel:
    """Simulates a panel. Each process turns on one source of persistence, and the others can be added.

    Args:
        process: "loyalty" (β = 3), "markov" (repeat = 0.7) or "tastes" (tastes = 1). Two others make
            shopping trips, with β = 2: households with a real "pantry" and tastes = 1, or "trips" from the
            model that `fit_demand` fits.
        households: How many there are.
        purchases: How many each makes, one a week.
        brands: How many there are, or their names.
        loyalty: The coefficient β of loyalty, which starts uniform and is smoothed by `gamma`.
        gamma: The smoothing constant of loyalty.
        repeat: The chance of buying the last brand again when all else is equal.
        tastes: The standard deviation of each household's lasting taste for each brand.
        marketing: The coefficients of `price` and of any 0/1 promotion columns. `{}` gives none.
        constants: One per brand. All 0 by default.
        weeks: How many weeks of trips there are.
        stockpiling: Whether a full pantry holds households back, and they load it on deals.
        drift: The standard deviation of the log of a pantry household's needs, as they drift over months.
        seed: The same seed gives the same panel.

    Example:
        >>> bc.simulate(households=50, brands=3, loyalty=2.0, tastes=1.0)
    """
    if process not in PROCESSES:
        raise unknown("process", process, PROCESSES)
    loyalty = {"loyalty": 3.0, "pantry": 2.0, "trips": 2.0}.get(process, 0.0) if loyalty is None else loyalty
    tastes = 1.0 * (process in ("tastes", "pantry")) if tastes is None else tastes
    marketing = MARKETING if marketing is None else marketing
    names = _brand_names(brands)
    repeat = (0.7 if process == "markov" else 1 / len(names)) if repeat is None else repeat
    utilities = np.zeros(len(names)) if constants is None else constants
    numbers = [loyalty, gamma, repeat, tastes, *marketing.values(), *utilities]
    if not all(isinstance(each, Real) and abs(float(each)) < 1e6 for each in numbers):
        raise BrandChoiceError("The coefficients, `gamma`, `repeat` and `tastes` must be finite numbers.")
    if not (0 <= gamma <= 1 and 0 < repeat < 1 and tastes >= 0 and len(utilities) == len(names)):
        raise BrandChoiceError(
            "`gamma` must be from 0 to 1, `repeat` between 0 and 1, `tastes` at least 0, "
            "and `constants` as long as the list of brands."
        )
    random = np.random.default_rng(whole_number("seed", seed))
    if process in ("pantry", "trips"):
        if repeat != 1 / len(names) or "price" not in marketing:
            raise BrandChoiceError(
                "Trips need a `price` in `marketing`, and take `loyalty` in place of `repeat`."
            )
        _refuse_names(marketing)
        _refuse_size(
            2
            * whole_number("households", households, 1)
            * whole_number("weeks", weeks, 1, 1000)
            * len(names),
            "trips",
        )
        pantries = Pantries(
            households, np.array(utilities, float), marketing, loyalty, gamma, tastes,
            flag("stockpiling", stockpiling), finite_number("drift", drift, 0, 3), seed,
        )  # fmt: skip
        trips = pantries.panel(weeks, declared_alternatives(names))
        return trips if process == "pantry" else from_the_model(pantries, trips)
    shape = (whole_number("households", households, 1), whole_number("purchases", purchases, 1), len(names))
    panel = _shelves(shape, names, list(marketing), random)
    # The repeat probability is q = e^β / (J - 1 + e^β).
    habit = math.log((len(names) - 1) * repeat / (1 - repeat))
    fixed = {**marketing, "loyalty": loyalty, "loyalty.gamma": gamma, "last": habit}
    specification = Specification(
        " + ".join([*(f"`{n}`" for n in marketing), "loyalty() + last()"]), fixed=fixed
    )
    sample = Sample.of(panel)
    likelihood = specification.likelihood(specification.survey(sample))
    theta = likelihood.parameters.start
    choice = np.empty(panel.n_occasions, np.int32)
    liking = np.asarray(utilities) + tastes * random.normal(size=(households, len(names)))

    def draw(grid: Grid) -> None:
        own = np.tile(theta[:, None], (grid.n_households, 1, 1))
        own[:, : len(names) - 1, 0] = liking[grid.households, 1:] - liking[grid.households, :1]
        cohort = Cohort(likelihood, grid, False, streams=grid.households)
        choice[grid.occasion] = cohort.choices(theta[:, None], seed, own)[0]

    with Threads() as threads:
        list(threads.map(draw, sample.grids(1 << 16)))
    return replace(panel, choice=choice)


def _brand_names(brands: int | Sequence[str]) -> list[str]:
    if isinstance(brands, Sequence) and not isinstance(brands, str):
        whole_number("brands", len(brands), 2, 2000)
        return list(map(str, brands))
    count = whole_number("brands", brands, 2, 2000)
    return list(ascii_uppercase[:count]) if count <= 26 else [f"B{j + 1}" for j in range(count)]


def _refuse_size(offers: int, occasions: str) -> None:
    if offers > MOST_OFFERS:
        raise BrandChoiceError(
            f"households × {occasions} × brands is {offers:,}, over the limit of {MOST_OFFERS:,}. "
            "Simulate it in parts, with different seeds."
        )


def _refuse_names(columns: Iterable[str]) -> None:
    if taken := [name for name in columns if name in _OWN_NAMES]:
        raise BrandChoiceError(f"A marketing variable can't be called `{taken[0]}`. Choose another name.")


def _shelves(
    shape: tuple[int, int, int], names: list[str], columns: list[str], random: np.random.Generator
) -> Panel:
    """The occasions, with choices yet to draw: prices lognormal around 2.50, and promotions on 15%."""
    households, purchases, brands = shape
    offers = math.prod(shape)
    _refuse_size(offers, "purchases")
    _refuse_names(columns)
    table: dict[str, np.ndarray] = {
        "household": np.repeat(np.arange(1, households + 1, dtype=np.int32), purchases * brands),
        "week": np.tile(np.repeat(np.arange(1, purchases + 1, dtype=np.int32), brands), households),
        "brand": np.tile(np.arange(brands, dtype=np.int16), households * purchases),
    }
    for name in columns:
        table[name] = (
            (2.5 * random.lognormal(0, 0.15, offers)).round(2)
            if name == "price"
            else (random.random(offers, np.float32) < 0.15).astype(np.int8)
        )
    panel = read(table, household="household", time="week", alternative="brand")
    listed = declared_alternatives(names)
    blank = np.zeros(panel.n_occasions, np.int32)
    roles = replace(panel.roles, choice="chosen")
    return replace(panel, alternatives=listed, base=listed[0], choice=blank, roles=roles)
