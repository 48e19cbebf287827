"""This checkout beside another, task by task: `python benchmarks/against.py OTHER_CHECKOUT [WORD ...]`."""

import os
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import panels
from harness import header, row, seconds, timed

import brandchoice as bc

PLAIN = " + ".join(panels.MIX)
LOYAL = PLAIN + " + loyalty()"
CUT = bc.Change("price", "0", scale=0.8, periods=(1, 4))
TASTES = bc.Mixed({"const": "normal"})


@cache
def panel(households):
    return bc.read(panels.synthetic(households), **panels.ROLES) if households else bc.read("example:cracker")


def fitting(households, formula=LOYAL, **options):
    return partial(bc.fit, panel(households), formula, **options)


def asking(households, question, *arguments, model=None, fixed=None, **options):
    return partial(
        getattr(bc, question),
        fitting(households, model=model, fixed=fixed, prove=False)(),
        *arguments,
        **options,
    )


def over_seeds(work):
    """A search's length depends on its luck."""
    return lambda: [work(seed=seed) for seed in range(4)]


def from_disk(folder):
    panel(25_000).save(path := Path(folder, "panel.parquet"))
    return lambda: bc.fit(bc.scan(path, memory="800MB"), LOYAL, prove=False)


def command(*words):
    return partial(
        subprocess.run, [sys.executable, "-m", "brandchoice", *words], check=True, capture_output=True
    )


NESTS = bc.Nested({"a": ["0", "1", "2"], "b": ["3", "4", "5"]})
TASKS = {
    "Cracker, proved": lambda _: fitting(0),
    "100,000 occasions, proved": lambda _: fitting(5_000),
    "1,000,000 occasions, plain logit": lambda _: fitting(50_000, PLAIN),
    "Reference prices": lambda _: fitting(1_000, PLAIN + " + gain(price) + loss(price)"),
    "Nested logit": lambda _: fitting(1_000, model=NESTS),
    "Two classes": lambda _: fitting(0, model=bc.LatentClass(2)),
    "Mixed logit": lambda _: fitting(0, model=TASTES),
    "Fit from disk": from_disk,
    "Predict": lambda _: asking(50_000, "predict"),
    "Shares": lambda _: asking(50_000, "shares"),
    "Elasticities": lambda _: asking(50_000, "elasticities"),
    "Elasticities, Cracker": lambda _: asking(0, "elasticities"),
    "Elasticities, nested": lambda _: asking(1_000, "elasticities", model=NESTS),
    "Elasticities, mixed": lambda _: asking(0, "elasticities", model=TASTES),
    "Validation": lambda _: asking(5_000, "validate"),
    "Scenario, as fitted": lambda _: asking(10_000, "scenario", CUT, tastes=False),
    "Scenario, with tastes": lambda _: asking(1_000, "scenario", CUT),
    "Scenario, nested": lambda _: asking(
        1_000, "scenario", CUT, model=NESTS, fixed={"nest[a]": 0.7, "nest[b]": 0.7}, tastes=False
    ),
    "Best prices, as fitted, four seeds": lambda _: over_seeds(
        asking(10_000, "best_prices", 1.5, list("01234"), tastes=False)
    ),
    "Best prices, Cracker": lambda _: asking(0, "best_prices", {"nabisco": 60, "private": 30}),
    "Lag weights": lambda _: asking(0, "lag_weights"),
    "Bootstrap test": lambda _: asking(0, "test_gamma", 0, replications=19),
    "Simulate": lambda _: partial(bc.simulate, households=20_000),
    "Report": lambda folder: partial(fitting(0)().report, Path(folder, "report.html")),
    "The command": lambda _: command("fit", "example:two-maxima", "price + feat + loyalty()"),
}


def time_in(checkout, task):
    environment = os.environ | {"PYTHONPATH": str(Path(checkout, "src"))}
    done = subprocess.run(
        [sys.executable, __file__, "--one", task], env=environment, capture_output=True, check=True
    )
    return float(done.stdout)


if __name__ == "__main__":
    if sys.argv[1] == "--one":
        with tempfile.TemporaryDirectory() as scratch:
            print(timed(TASKS[sys.argv[2]](scratch), patience=1.0).seconds)
    else:
        header("Task", "The other", "This", "Ratio")
        for name in TASKS:
            if any(word in name for word in sys.argv[2:] or [""]):
                # Each side's best of three turns keeps a slow spell of the machine out of the ratio.
                rounds = [
                    [time_in(each, name) for each in (sys.argv[1], Path(__file__).parents[1])]
                    for _ in range(3)
                ]
                other, this = map(min, zip(*rounds, strict=True))
                row(name, seconds(other), seconds(this), f"{this / other:.2f}")
