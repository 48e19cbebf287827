"""Commands that make or inspect data."""

from pathlib import Path
from typing import Literal

import brandchoice as bc
from brandchoice.cli.options import Columns, Data, Json, Pairs, numbers
from brandchoice.cli.output import check_outputs, show
from brandchoice.errors import BrandChoiceError
lazy from brandchoice.data.overview import overview
lazy from brandchoice.report.export import write_table


def check(data: Data, /, *, columns: Columns = Columns(), json: Json = False) -> None:
    """Show what was read from a file, and anything odd in it."""
    show(overview(columns.read(data)), json)


def simulate(
    process: Literal["loyalty", "markov", "tastes", "pantry", "trips"] = "loyalty",
    /,
    *,
    out: Path,
    households: int = 200,
    purchases: int = 20,
    brands: int = 6,
    loyalty: float | None = None,
    gamma: float = 0.7,
    repeat: float | None = None,
    tastes: float | None = None,
    marketing: Pairs = None,
    weeks: int = 52,
    stockpiling: bool = True,
    drift: float = 0.0,
    seed: int = 0,
) -> None:
    """Simulate a panel.

    Parameters
    ----------
    process
        What makes households repeat their choices. pantry and trips make shopping trips.
    out
        A .parquet file, which other commands read with no options, or a long .csv.
    households
        How many households.
    purchases
        Purchases per household.
    brands
        How many brands.
    loyalty
        The loyalty coefficient β. 3 for the loyalty process.
    gamma
        The smoothing constant.
    repeat
        The chance of buying the last brand again. 0.7 for the Markov process.
    tastes
        The standard deviation of households' tastes. 1 for the tastes process.
    marketing
        NAME=COEFFICIENT for price or a promotion. By default price=-1, feat=0.5 and disp=0.3.
    weeks
        How many weeks of trips.
    stockpiling
        Whether pantry households stock up on deals.
    drift
        How far their needs drift, as the standard deviation of a log.
    seed
        The seed.
    """
    check_outputs((), out)
    panel = bc.simulate(
        process, households=households, purchases=purchases, brands=brands, loyalty=loyalty, gamma=gamma,
        repeat=repeat, tastes=tastes, marketing=numbers("--marketing", marketing) or None, weeks=weeks,
        stockpiling=stockpiling, drift=drift, seed=seed,
    )  # fmt: skip
    if out.suffix.lower() == ".parquet":
        panel.save(out)
    else:
        write_table(panel.to_frame(), out)
    kind = "trips" if panel.is_trips else "purchases"
    print(f"Wrote {panel.n_occasions:,} {kind} by {panel.n_households:,} households to {out}.")


def draft(data: Path, category: str | None = None, /, *, out: Path | None = None, json: Json = False) -> None:
    """Propose a recipe for a folder of tables, and compare the ways to form alternatives.

    Parameters
    ----------
    data
        The folder of the tables.
    category
        A value in any column of the product table. All products by default.
    out
        A new .toml file for the recipe. Without it, the recipe is printed.
    """
    check_outputs([], out)
    proposal = bc.draft(data, category)
    if out:
        proposal.save(out)
    text = (
        [proposal.ways, f"Wrote {out}, with the first of these. Read it before you use it."]
        if out
        else proposal.recipe
    )
    show({"recipe": proposal.recipe, "ways": proposal.ways} if json else text, json)


def prepare(recipe: Path, /, *, out: Path, data: Path | None = None, json: Json = False) -> None:
    """Turn receipt lines into a panel, and list what each step dropped or filled.

    Parameters
    ----------
    recipe
        A TOML file that names the tables, their columns and the rules.
    out
        The .parquet file to write. Other commands read it with no options.
    data
        The folder of the tables. The recipe's own by default.
    """
    if out.suffix.lower() != ".parquet":
        raise BrandChoiceError(f"A panel is a Parquet file, so end {out} in .parquet.")
    check_outputs([recipe], out)
    panel = bc.prepare(recipe, data)
    panel.save(out)
    show(panel.audit if json else [panel.audit, f"Wrote {out}: {', '.join(panel.alternatives)}."], json)
