"""Restrictions, errors and the other forms of utility: `python benchmarks/inference.py [SHAPE...]`.

Cells are seconds, on the sweep's shapes and on ten times the households of its first.
"""

import sys

import numpy as np
import polars as pl
from harness import header, row
from sweep import SHAPES, cell, make

import brandchoice as bc

SIZES = {"small": SHAPES["small"], "1,000": (1_000, 15, 4, 3, 4), "10,000": (10_000, 15, 4, 3, 4)}
SIZES |= {name: SHAPES[name] for name in ("200 brands", "3 purchases", "2,000 purchases", "50 variables")}


def tasks(frame, mix):
    cost = frame["price"] + np.random.default_rng(0).normal(0, 0.2, len(frame))
    household = pl.col("household")
    frame = frame.with_columns(
        cost=cost, group=household % 2, store=household % 20, week=pl.col("occasion") % 50
    )
    panel = bc.read(frame, household="household", time="occasion", alternative="alternative", choice="chosen")
    loyal, made = f"{mix} + loyalty()", {}
    crossed = bc.Nested({"x": ["0", "1"], "y": ["1", "2"]})

    def fit(formula=loyal, name="", **options):
        return lambda: made.update({name: bc.fit(panel, formula, **options)})

    def after(name, work):
        def task():
            if name not in made:
                raise TimeoutError  # its fit ran out of time
            work(made[name])

        return task

    withdrawal = bc.Change("available", "0", to=0)
    return {
        "loyalty, with proof": fit(name="plain"),
        "with a tie and a bound": fit(same=[["feat", "const[1]"]], bounds={"price": (-1, 0)}),
        "errors by household and store-week": after(
            "plain", lambda found: found.with_errors(cluster=["household", "store:week"])
        ),
        "a control function": fit(f"{loyal} + control(price, cost)"),
        "a scale for one group": fit(scale="group"),
        "Box-Cox price": fit(loyal.replace("price", "boxcox(price)")),
        "overlapping nests": fit(model=crossed, fixed={"nest[x]": 0.7}),
        "a household term": fit(f"{loyal} + group:feat", "group", prove=False),
        "its marginal effects": after("group", lambda found: found.marginal_effects("group")),
        "a joint hypothesis": after("plain", lambda found: found.hypothesis("const = 0")),
        "surplus": after("plain", lambda found: found.surplus(withdrawal)),
        "mixed": fit(name="mixed", model=bc.Mixed({"price": "zero-ended triangular"}), constants=False),
        "its errors by store-week": after("mixed", lambda found: found.with_errors(cluster="store:week")),
        "its surplus": after("mixed", lambda found: found.surplus(withdrawal)),
        "its willingness to pay": after("mixed", lambda found: found.wtp_distribution()),
    }


def column(name):
    cells = {task: cell(work) for task, work in tasks(*make(*SIZES[name])).items()}
    print(name, cells, file=sys.stderr)
    return cells


if __name__ == "__main__":
    column("small")  # loads the kernels
    names = sys.argv[1:] or list(SIZES)
    columns = list(map(column, names))
    header("Task", *names)
    for task in columns[0]:
        row(task, *(each[task] for each in columns))
