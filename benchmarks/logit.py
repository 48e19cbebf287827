"""The loyalty model and the plain logit beside xlogit and lcl-choice: `python benchmarks/logit.py`.

Times run from a long frame in memory to estimates with errors, so ours include `bc.read`.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import panels
import peer_models
from harness import alone, header, row, seconds, timed

PLAIN = " + ".join(panels.MIX)
LOYAL = PLAIN + " + loyalty()"


def load(households):
    return panels.synthetic(households) if households else panels.cracker()


def ours(households, formula, prove):
    import brandchoice as bc

    frame = load(households)
    return timed(lambda: bc.fit(bc.read(frame, **panels.ROLES), formula, prove=prove).log_likelihood)


def peer(name, households, formula):
    logit, (frame, constants) = peer_models.LOGITS[name], peer_models.with_constants(load(households))
    names = constants + panels.MIX
    if formula == PLAIN:
        return timed(lambda: logit(frame, names))
    return timed(
        lambda: peer_models.best_on_grid(logit, frame, names),
        warm_up=lambda: peer_models.best_on_grid(logit, frame, names, [0.75]),
    )


def compare(households, formula, tasks):
    peers = {name: alone(peer, name, households, formula) for name in peer_models.LOGITS}
    fastest = min(timing.seconds for timing in peers.values())
    for task, prove in tasks.items():
        mine = alone(ours, households, formula, prove)
        gain = mine.result - max(timing.result for timing in peers.values())
        cells = [f"{seconds(each.seconds)}, {each.megabytes:,.0f} MB" for each in (mine, *peers.values())]
        row(task, *cells, f"{fastest / mine.seconds:.1f}x", f"{gain:+.4f}")


def commands(folder):
    path = Path(folder, "cracker.csv")
    panels.cracker().write_csv(path)
    roles = [word for role, column in panels.ROLES.items() for word in (f"--{role}", column)]
    command = [sys.executable, "-m", "brandchoice", "fit", path, LOYAL, *roles]

    def run(command, **settings):
        return subprocess.run(command, check=True, capture_output=True, env=os.environ | settings)

    mine, theirs = (
        timed(lambda c=c: run(c)).seconds for c in (command, [sys.executable, peer_models.__file__, path])
    )
    row("The whole command, Cracker", seconds(mine), seconds(theirs), "", f"{theirs / mine:.1f}x", "")
    first = timed(lambda: run(command, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder)), warm_up=lambda: None)
    row("The same on first use, compiling", seconds(first.seconds), "", "", "", "")


if __name__ == "__main__":
    header("Task", "brandchoice", *peer_models.LOGITS, "Speed-up", "Log-likelihood gained")
    compare(0, LOYAL, {"Loyalty model with proof, Cracker": True})
    compare(
        5_000, LOYAL, {"Loyalty model with proof, 100,000 occasions": True, "The same, `prove=False`": False}
    )
    compare(0, PLAIN, {"Plain logit, Cracker": True})
    compare(50_000, PLAIN, {"Plain logit, 1,000,000 occasions": True})
    with tempfile.TemporaryDirectory() as scratch:
        commands(scratch)
