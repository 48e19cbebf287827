"""The speed of demand models: `python benchmarks/demand.py [soda] [growth] [disk]`."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import polars as pl
from forecasts import FORMULA, PERIOD, trips_of
from harness import alone, header, row, seconds, timed
from scale import capped

import brandchoice as bc

SODA = "SOFT DRINKS 12/18&15PK CAN CAR"
ROLES = {
    "household": "household",
    "occasion": "occasion",
    "alternative": "brand",
    "choice": "chosen",
    "time": "date",
    "units": "units",
}


def command(*arguments, warm=True):
    """A slow one is run just once, without `warm`, when the kernels are compiled already."""
    work = partial(subprocess.run, ["brandchoice", *map(str, arguments)], check=True, capture_output=True)
    return timed(work) if warm else timed(work, lambda: None, 1e-9)


def soda(folder):
    trips, files = trips_of(SODA), (Path(folder, "soda.json"), Path(folder, "soda.parquet"))
    trips.save(files[1])
    fitted = timed(lambda: bc.fit_demand(trips, FORMULA, period=PERIOD))
    demand, cut = fitted.result, bc.Change("price", "1208", scale=0.75, periods=(1, 1))
    header(f"Soda, {trips.n_occasions:,} trips", "Python", "Command")
    fit = ("fit-demand", files[1], FORMULA, "--period", *PERIOD, "--save", files[0])
    row("Fit on weeks 14 to 42", seconds(fitted.seconds), seconds(command(*fit).seconds))
    tasks = {
        "Fit on all weeks": (lambda: bc.fit_demand(trips, FORMULA), fit[:3]),
        "A 13-week scenario with intervals": (
            lambda: demand.scenario(cut),
            ("scenario", *files, "--change", "price[1208]*=0.75@1"),
        ),
        "Elasticities": (demand.elasticities, ("elasticities", *files)),
        "Validation": (demand.validate, ("validate", *files)),
    }
    for name, (work, arguments) in tasks.items():
        row(name, seconds(timed(work).seconds), seconds(command(*arguments).seconds))


def fitted(households, weeks):
    trips = bc.simulate("pantry", households=households, weeks=weeks, brands=5)
    small = bc.simulate("pantry", households=100, weeks=20, brands=5)
    timing = timed(lambda: bc.fit_demand(trips, FORMULA).counts, lambda: bc.fit_demand(small, FORMULA))
    return trips.n_occasions, timing.seconds, timing.megabytes


def growth(_):
    header("Households", "Weeks", "Trips", "Time", "Peak MB")
    for size in ((1300, 52), (13_000, 52), (1300, 520)):
        count, took, peak = alone(fitted, *size)
        row(f"{size[0]:,}", size[1], f"{count:,}", seconds(took), f"{peak:,.0f}")


def from_disk(folder):
    start = time.perf_counter()
    demand = bc.fit_demand(bc.scan(folder, memory="2GB", **ROLES), FORMULA)
    return demand.counts.trips, time.perf_counter() - start


def disk(folder):
    for part in range(20):
        frame = bc.simulate("pantry", households=6400, brands=5, seed=part).to_frame()
        frame.with_columns(pl.col("household") + 6400 * part).write_parquet(Path(folder, f"{part}.parquet"))
    count, took, peak = alone(capped, from_disk, folder)
    header("Trips under a 2 GB cap", "Time", "Peak MB")
    row(f"{count:,.0f}", seconds(took), f"{peak:,.0f}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("soda", "growth", "disk"):
        with tempfile.TemporaryDirectory() as scratch:
            globals()[name](scratch)
