"""Fits from disk, on Dask, and at ten times the size: `python benchmarks/scale.py [disk] [dask] [growth]`.

`disk` writes about 1.6 GB of Parquet to the temporary folder, and its fits use about 12 GB more there.
"""

import os
import pickle
import sys
import tempfile
import threading
import time
import tracemalloc
from pathlib import Path

import panels
import polars as pl
from harness import alone, header, peak_megabytes, row, seconds, timed

import brandchoice as bc

PLAIN = " + ".join(panels.MIX)
LOYAL = PLAIN + " + loyalty()"
CAP = 2_000  # MB


def write(folder, millions):
    """Each household's first and last ten purchases are in different files."""
    for part in range(2 * millions):
        frame = panels.synthetic(25_000, seed=part).with_columns(
            pl.col("household") + 25_000 * part, pl.col("occasion") % 20
        )
        for (late,), half in frame.group_by(pl.col("occasion") >= 10):
            half.write_parquet(Path(folder, f"{int(late)}-{part:03}.parquet"))


def from_disk(folder, prove, **options):
    start = time.perf_counter()
    fit = bc.fit(bc.scan(folder, memory="2GB", **panels.ROLES), LOYAL, prove=prove, **options)
    took = time.perf_counter() - start
    fit.save(Path(folder, "fit.json"))
    return took, fit.log_likelihood, fit.coef["loyalty.gamma"], fit.upper_bound


def applied(folder, question):
    fit = bc.load(Path(folder, "fit.json"))
    start, dataset = time.perf_counter(), bc.scan(folder, memory="2GB", **panels.ROLES)
    if question == "write_predictions":
        fit.write_predictions(Path(folder, "_predictions.parquet"), dataset)
    else:
        getattr(fit, question)(panel=dataset)
    return (time.perf_counter() - start,)


def capped(work, *arguments):
    """The cap is on resident memory: allocators reserve far more address space than they ever touch."""

    def watch():
        while peak_megabytes() < CAP:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    return *work(*arguments), peak_megabytes()


def disk(folder):
    write(folder, 20)
    header("20,000,000 occasions under a 2 GB cap", "Time", "Peak MB", "γ", "Gap")
    for prove in (False, True):
        took, value, gamma, bound, peak = alone(capped, from_disk, folder, prove)
        row(
            f"`prove={prove}`",
            seconds(took),
            f"{peak:,.0f}",
            f"{gamma:.4f}",
            f"{bound - value:.4f}" if prove else "",
        )
    for question in ("shares", "elasticities", "write_predictions"):
        took, peak = alone(capped, applied, folder, question)
        row(f"`{question}`", seconds(took), f"{peak:,.0f}", "", "")


def dask(folder):
    from distributed import Client, LocalCluster

    from brandchoice.execution.cluster import Cluster

    write(folder, 5)
    traffic, ask = [], Cluster._ask

    def counted(self, question):
        answers = ask(self, question)
        traffic.append(
            len(answers) * len(pickle.dumps(question)) + sum(len(pickle.dumps(each)) for each in answers)
        )
        return answers

    Cluster._ask = counted
    header(
        "5,000,000 occasions",
        "Two threads",
        "Two workers",
        "Ratio",
        "Round trips",
        "Bytes",
        "Relative difference",
    )
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**settings) as local, Client(local) as client:
        for options in ({}, {"client": client}):
            bc.fit(bc.simulate(), LOYAL, **options)  # loads the kernels
        for prove in (False, True):
            threads = from_disk(folder, prove, threads=2)
            traffic.clear()
            workers = from_disk(folder, prove, client=client)
            times = seconds(threads[0]), seconds(workers[0]), f"{workers[0] / threads[0]:.2f}"
            row(
                f"`prove={prove}`",
                *times,
                len(traffic),
                f"{sum(traffic):,}",
                f"{abs(workers[1] / threads[1] - 1):.0e}",
            )


def cost(households, purchases, formula, model):
    panel = bc.read(
        panels.synthetic(households, purchases, tastes=0.0 if model is None else 1.0), **panels.ROLES
    )
    took = timed(lambda: bc.fit(panel, formula, model=model), patience=10).seconds
    tracemalloc.start()
    bc.fit(panel, formula, model=model)
    return took, tracemalloc.get_traced_memory()[1]


def growth(_):
    header("Ten times the", "Model", "From", "Time", "Memory")
    fixed = PLAIN + " + loyalty(gamma=0.75)"
    models = {
        "loyalty, with proof": (2_000, LOYAL, None),
        "two classes": (200, fixed, bc.LatentClass(2, starts=10)),
        "mixed": (200, fixed, bc.Mixed({"price": "normal", "feat": "normal"}, draws=128)),
    }

    def show(what, name, small, large):
        row(what, name, seconds(small[0]), *(f"{b / a:.1f}x" for a, b in zip(small, large, strict=True)))

    for name, (households, *model) in models.items():
        small = alone(cost, households, 20, *model)
        show("households", name, small, alone(cost, 10 * households, 20, *model))
        show("purchases", name, small, alone(cost, households, 200, *model))
    draws = [
        alone(cost, 200, 20, fixed, bc.Mixed({"price": "normal", "feat": "normal"}, draws=n))
        for n in (500, 5000)
    ]
    show("draws", "mixed", *draws)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["disk", "dask", "growth"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"disk": disk, "dask": dask, "growth": growth}[part](scratch)
        print()
