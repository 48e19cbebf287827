"""Biogeme's side of `published.py`. It fits one case to data.csv, and prints its figure and its time."""

import json
import sys

import pandas as pd
from biogeme import models
from biogeme.biogeme import BIOGEME
from biogeme.database import Database
from biogeme.expressions import Beta, Variable
from biogeme.nests import (
    NestsForCrossNestedLogit,
    NestsForNestedLogit,
    OneNestForCrossNestedLogit,
    OneNestForNestedLogit,
)
from harness import timed


def free(name, start=0, low=None, high=None):
    return Beta(name, start, low, high, 0)


def estimate(frame, log_probability):
    """With its default optimiser, and none of its output files."""
    quiet = {"generate_html": False, "generate_yaml": False, "save_iterations": False}
    model = BIOGEME(Database("data", frame), log_probability, **quiet)
    model.model_name = "case"
    return model.estimate().final_log_likelihood


def swissmetro(frame, case):
    frame = frame[frame.PURPOSE.isin([1, 3]) & (frame.CHOICE != 0)].reset_index(drop=True)
    utilities, offered, choice = {}, {}, Variable("CHOICE")
    for code, mode in enumerate(("TRAIN", "SM", "CAR"), 1):
        frame[f"time{code}"] = frame[f"{mode}_TT"] / 100
        frame[f"cost{code}"] = frame[f"{mode}_CO"] * ((frame.GA == 0) | (mode == "CAR")) / 100
        time = Variable(f"time{code}")
        time = models.boxcox(time, free("power", 1, -3, 3)) if case == "boxcox" else time
        utility = free("time") * time + free("cost") * Variable(f"cost{code}")
        utility = utility if mode == "SM" else free(mode) + utility
        if case == "scale":
            utility *= (Variable("GROUP") != 3) + (Variable("GROUP") == 3) * free("scale", 1, 0.001)
        utilities[code], offered[code] = utility, Variable(f"{mode}_AV")
    if case != "crossed":
        return estimate(frame, models.loglogit(utilities, offered, choice))
    share = free("allocation", 0.5, 0, 1)
    nests = (
        OneNestForCrossNestedLogit(free("existing", 1, 1, 10), {1: share, 2: 0.0, 3: 1.0}, "existing"),
        OneNestForCrossNestedLogit(free("public", 1, 1, 10), {1: 1 - share, 2: 1.0, 3: 0.0}, "public"),
    )
    return estimate(
        frame, models.logcnl(utilities, offered, NestsForCrossNestedLogit([1, 2, 3], nests), choice)
    )


def coded(frame, names):
    frame = frame.assign(depvar=frame.depvar.map(names.index)).select_dtypes("number")
    return frame.rename(columns=lambda name: name.replace(".", "_"))


def cooling(frame, _):
    names, utilities = ["gcc", "ecc", "erc", "hpc", "gc", "ec", "er"], {}
    frame = coded(frame, names)
    costs = [name for name in frame if name.startswith(("ic", "oc"))]
    frame[costs] = frame[costs] / 100  # as in the exercise
    for code, name in enumerate(names):
        utility = sum(free(x) * Variable(f"{x}_{name}") for x in ("ich", "och"))
        if code < 4:
            utility += free("cools") + sum(free(f"b_{x}") * Variable(x) for x in ("icca", "occa", "income"))
        utilities[code] = utility + free("room") * Variable("income") if name.startswith("er") else utility
    mu = free("mu", 1, 1, 10)
    nests = (OneNestForNestedLogit(mu, [0, 1, 2, 3], "a"), OneNestForNestedLogit(mu, [4, 5, 6], "b"))
    tree = NestsForNestedLogit(list(utilities), nests)
    return estimate(frame, models.lognested(utilities, None, tree, Variable("depvar")))


def heating(frame, _):
    names, values = ["ec", "er", "gc", "gr", "hp"], []
    frame = coded(frame, names)
    for with_income in (False, True):
        utilities = {}
        for code, name in enumerate(names):
            utility = sum(free(x) * Variable(f"{x}_{name}") for x in ("ic", "oc"))
            utility = utility + free(name) if code else utility
            utilities[code] = (
                utility + free(f"b_{name}") * Variable("income") if code and with_income else utility
            )
        values.append(estimate(frame, models.loglogit(utilities, None, Variable("depvar"))))
    return 2 * (values[1] - values[0])


if __name__ == "__main__":
    case, data = sys.argv[1], pd.read_csv("data.csv")
    work = {"cooling": cooling, "heating": heating}.get(case, swissmetro)
    timing = timed(lambda: work(data.copy(), case))
    print(json.dumps([timing.result, timing.seconds]))
