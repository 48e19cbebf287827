"""Every feature on panels of several shapes, to find what is slow: `python benchmarks/sweep.py [SHAPE...]`.

Cells are seconds. The first row, a plain logit, is the floor to judge the others by.
"""

import contextlib
import io
import signal
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import plans
import polars as pl
from forecasts import FORMULA, categories, trips_of
from harness import header, row

import brandchoice as bc
from brandchoice.cli.main import run

PATIENCE = 30  # seconds
# households, purchases, brands, variables, brands that each store stocks
SHAPES = {
    "small": (100, 15, 4, 3, 4),
    "2 brands": (5_000, 20, 2, 3, 2),
    "200 brands": (500, 20, 200, 3, 200),
    "30 of 500": (2_500, 20, 500, 3, 30),
    "3 purchases": (20_000, 3, 6, 3, 6),
    "2,000 purchases": (25, 2_000, 6, 3, 6),
    "50 variables": (1_000, 20, 6, 50, 6),
}


# Trips of 1,000 simulated households, and the categories that follow those used for anything else.
TRIPS = {
    "5 items": lambda: bc.simulate("pantry", households=1000, brands=5),
    "12 items": lambda: bc.simulate("pantry", households=1000, brands=12),
} | {f"real {k + 1}": lambda k=k: real(k) for k in range(3)}


def real(k):
    [name] = categories(skip=20 + k, count=1)
    print(f"real {k + 1} is {name}", file=sys.stderr)
    return trips_of(name)


def command(*words):
    with contextlib.redirect_stdout(io.StringIO()):
        assert run(list(map(str, words))) == 0


def demand_tasks(trips, folder):
    files, made = (folder / "demand.json", folder / "trips.parquet"), {}
    trips.save(files[1])
    yield "fit_demand", lambda: made.update(demand=bc.fit_demand(trips, FORMULA))
    yield "command: fit-demand", lambda: command("fit-demand", files[1], FORMULA, "--json")
    demand = made.get("demand") or bc.fit_demand(trips, FORMULA)
    demand.save(files[0])
    first, cost = demand.alternatives[0], round(0.55 * trips.offers["price"].quantile(0.25), 2)
    questions = {
        "validate": (demand.validate, ["validate"]),
        "elasticities": (demand.elasticities, ["elasticities"]),
        "scenario": (
            lambda: demand.scenario(bc.Change("price", first, scale=0.9)),
            ["scenario", "--change", f"price[{first}]*=0.9"],
        ),
    }
    for name, (work, (verb, *words)) in (questions | plans.tasks(demand, cost, folder)).items():
        yield name[0].lower() + name[1:], work
        yield f"command: {verb}", lambda verb=verb, words=words: command(verb, *files, *words)


def make(households, purchases, brands, variables, stocked):
    marketing = {"price": -1.5, "feat": 0.6} | {f"x{k}": 0.2 for k in range(variables - 2)}
    options = {"households": households, "purchases": purchases, "brands": stocked, "marketing": marketing}
    frame = bc.simulate(**options, tastes=0.6, loyalty=2.0, seed=11).to_frame()
    # Each household keeps to one of 200 stores, and each store has its own range.
    ranges = np.argsort(np.random.default_rng(0).random((200, brands)), axis=1)[:, :stocked]
    slot = np.arange(len(frame)) % stocked
    brand = slot if stocked == brands else ranges[frame["household"].to_numpy() % 200, slot]
    return frame.with_columns(alternative=pl.Series(brand), size=pl.Series(brand % 2)), " + ".join(marketing)


def tasks(frame, mix, folder):
    roles = {"household": "household", "time": "occasion", "alternative": "alternative", "choice": "chosen"}
    panel, loyal = bc.read(frame, **roles), f"{mix} + loyalty()"
    fit, later = bc.fit(panel, loyal), {}
    data, saved, csv = (folder / name for name in ("panel.parquet", "fit.json", "panel.csv"))
    panel.save(data), fit.save(saved), frame.write_csv(csv)
    cut, few = bc.Change("price", "0", scale=0.9, periods=(1, 4)), len(panel.alternatives) <= 10

    def model(kind, **options):
        return lambda: later.update(fit=bc.fit(panel, loyal, model=kind, **options))

    return {
        "plain logit": lambda: bc.fit(panel, mix),
        "read CSV": lambda: bc.read(csv, **roles),
        "loyalty, with proof": lambda: bc.fit(panel, loyal),
        "share start, γ fixed": lambda: bc.fit(panel, f"{mix} + loyalty(start=share, gamma=0.7)", warmup=1),
        "two loyalty terms": len(panel.alternatives) > 2
        and (lambda: bc.fit(panel, f"{loyal} + loyalty(size)")),
        "reference price": lambda: bc.fit(panel, f"{loyal} + gain(price) + loss(price)"),
        "nested": len(panel.alternatives) > 2 and model(bc.Nested({"pair": ["0", "1"]})),
        "two classes": model(bc.LatentClass(2, common=() if few else "const")),
        "mixed": model(bc.Mixed({"price": "normal"} | ({"const": "normal"} if few else {})), constants=few),
        "its posterior": lambda: later["fit"].posterior(),
        "its shares": lambda: later["fit"].shares(),
        "compare_starts": lambda: bc.compare_starts(panel, loyal, prove=False),
        "lag_weights": lambda: bc.lag_weights(fit),
        "test_gamma, 19 panels": lambda: bc.test_gamma(fit, 0, replications=19),
        "test_no_loyalty, 19 panels": lambda: bc.test_no_loyalty(fit, replications=19),
        "beta_surface": lambda: bc.beta_surface(fit),
        "start_surface": lambda: bc.start_surface(fit),
        "beta_curve": lambda: bc.beta_curve(fit),
        "state dependence, 19 orders": few and (lambda: bc.test_state_dependence(fit, shuffles=19)),
        "save and load": lambda: (fit.save(saved), bc.load(saved)),
        "wtp and compare": lambda: (fit.wtp("price"), bc.compare([fit, fit]).latex()),
        "predict": fit.predict,
        "shares": fit.shares,
        "validate": fit.validate,
        "elasticities": fit.elasticities,
        "long-run elasticities": few and (lambda: fit.elasticities(run="long")),
        "lifts": lambda: fit.lifts("feat"),
        "switching": fit.switching,
        "delistings": lambda: fit.delistings(0.2, 1.0),
        "scenario": lambda: fit.scenario(cut),
        "best price": lambda: fit.best_prices({"0": 1.5}),
        "report": lambda: fit.report(folder / "report.html"),
        "command: check": lambda: command("check", data),
        "command: fit": lambda: command("fit", data, loyal, "--json"),
        "command: predict": lambda: command("predict", saved, data, "--out", folder / "out.parquet"),
        "command: elasticities": lambda: command("elasticities", saved, data),
        "command: validate": lambda: command("validate", saved, data),
        "command: switching": lambda: command("switching", saved, data, "--out", folder / "out.parquet"),
        "command: scenario": lambda: command("scenario", saved, data, "--change", "price[0]*=0.9@1-4"),
        "command: report": lambda: command("report", saved, data, "--out", folder / "report.html"),
    }


def give_up(*_):
    raise TimeoutError


def cell(task):
    if not task:
        return ""
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(PATIENCE)
    start = time.perf_counter()
    try:
        task()
    except bc.BrandChoiceError:
        return "refused"
    except TimeoutError:
        return f"over {PATIENCE}"
    finally:
        signal.alarm(0)
    return f"{time.perf_counter() - start:.2f}"


def column(shape):
    with tempfile.TemporaryDirectory() as scratch:
        if shape in TRIPS:
            found = demand_tasks(TRIPS[shape](), Path(scratch))
        else:
            found = tasks(*make(*SHAPES[shape]), Path(scratch)).items()
        cells = {name: cell(task) for name, task in found}
    print(shape, cells, file=sys.stderr)
    return cells


if __name__ == "__main__":
    for kind, first in ((SHAPES, "small"), (TRIPS, "5 items")):
        if shapes := [shape for shape in sys.argv[1:] or kind if shape in kind]:
            column(first)  # loads the kernels
            columns = [column(shape) for shape in shapes]
            header("Task", *shapes)
            for name in columns[0]:
                row(name, *(each[name] for each in columns))
