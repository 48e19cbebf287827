"""`simulate`: panels whose truth is known."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from string import ascii_uppercase

import numpy as np

from brandchoice.data.alternatives import declared_alternatives
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.specification import Specification
from brandchoice.execution.threads import Threads
from brandchoice.options import whole_number
from brandchoice.reading.read import read
from brandchoice.simulation.simulator import Cohort
from brandchoice.terms.grid import Grid, Sample

PROCESSES = ("loyalty", "markov", "tastes")
MARKETING = {"price": -1.0, "feat": 0.5, "disp": 0.3}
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
    seed: int = 0,
) -> Panel:
    """Simulates a panel. Each process turns on one source of persistence, and the others can be added.

    Args:
        process: "loyalty" (β = 3), "markov" (repeat = 0.7) or "tastes" (tastes = 1).
        households: How many there are.
        purchases: How many each makes, one a week.
        brands: How many there are, or their names.
        loyalty: The coefficient β of loyalty, which starts uniform and is smoothed by `gamma`.
        gamma: The smoothing constant of loyalty.
        repeat: The chance of buying the last brand again when all else is equal.
        tastes: The standard deviation of each household's lasting taste for each brand.
        marketing: The coefficients of `price` and of any 0/1 promotion columns. `{}` gives none.
        constants: One per brand. All 0 by default.
        seed: The same seed gives the same panel.

    Example:
        >>> bc.simulate(households=50, brands=3, loyalty=2.0, tastes=1.0)
    """
    if process not in PROCESSES:
        raise unknown("process", process, PROCESSES)
    loyalty = 3.0 * (process == "loyalty") if loyalty is None else loyalty
    tastes = 1.0 * (process == "tastes") if tastes is None else tastes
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


def _shelves(
    shape: tuple[int, int, int], names: list[str], columns: list[str], random: np.random.Generator
) -> Panel:
    """The occasions, with choices yet to draw: prices lognormal around 2.50, and promotions on 15%."""
    households, purchases, brands = shape
    offers = math.prod(shape)
    if offers > MOST_OFFERS:
        raise BrandChoiceError(
            f"households × purchases × brands is {offers:,}, over the limit of {MOST_OFFERS:,}. "
            "Simulate it in parts, with different seeds."
        )
    table: dict[str, np.ndarray] = {
        "household": np.repeat(np.arange(1, households + 1, dtype=np.int32), purchases * brands),
        "week": np.tile(np.repeat(np.arange(1, purchases + 1, dtype=np.int32), brands), households),
        "brand": np.tile(np.arange(brands, dtype=np.int16), households * purchases),
    }
    for name in columns:
        if name in (*table, "occasion", "chosen", "loyalty", "last"):
            raise BrandChoiceError(f"A marketing variable can't be called `{name}`. Choose another name.")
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
