"""Mixed and latent-class logit beside xlogit and lcl-choice: `python benchmarks/mixtures.py electricity.csv`.

Times run from a long frame in memory to estimates with errors. The peers are given the loyalty column
ready made, at γ = 0.75. They have no unseen history, so ours has none where it is set beside them.
"""

import sys

import panels
import peer_models
from harness import alone, header, row, seconds, timed

FIXED, FREE = (" + ".join([*panels.MIX, term]) for term in ("loyalty(gamma=0.75)", "loyalty()"))
RANDOM = [*panels.MIX, "loyalty"]


def load(path):
    return panels.electricity(path) if path else panels.synthetic(2_000, tastes=1.0)


def ours(path, formula, kind, options, seed=0):
    import brandchoice as bc

    frame, model = load(path), getattr(bc, kind)(**{"unseen_history": False} | options)

    def work():
        fit = bc.fit(bc.read(frame, **panels.ROLES), formula, model=model, constants=not path, seed=seed)
        return fit.log_likelihood, fit.details.get("simulation_error")

    return timed(work)


def peer_data(path):
    frame = load(path)
    if path:
        return frame, panels.ELECTRICITY, panels.ELECTRICITY
    frame, constants = peer_models.with_constants(frame)
    return frame.with_columns(loyalty=peer_models.loyalty_column(frame, 0.75)), constants + RANDOM, RANDOM


def xlogit(path, draws):
    data = peer_data(path)
    timing = timed(lambda: peer_models.xlogit_mixed(*data, draws), lambda: peer_models.xlogit_mixed(*data, 2))
    timing.result = timing.result[0], peer_models.halton_error(*data, draws, timing.result[1])
    return timing


def lcl():
    frame, names, _ = peer_data(None)
    return timed(lambda: (peer_models.lcl_classes(frame, names, 3), None))


def show(task, who, timing, against=None):
    value, error = timing.result
    ratio = f"{against.seconds / timing.seconds:.3g}x" if against else ""
    row(
        task,
        who,
        seconds(timing.seconds),
        f"{timing.megabytes:,.0f}",
        f"{value:.2f}",
        f"{error:.2f}" if error else "",
        ratio,
    )
    return timing


def with_gamma(kind, options, fixed):
    free = show("", "γ estimated", alone(ours, None, FREE, kind, options))
    row("", "", f"{free.seconds / fixed.seconds:.1f} times fixed γ", "", "", "", "")
    show("", "and unseen history", alone(ours, None, FREE, kind, options | {"unseen_history": True}))


if __name__ == "__main__":
    header("Task", "Tool", "Time", "Peak MB", "Log-likelihood", "Simulation error", "Speed-up")
    for task, path, draws in (
        ("Mixed, Electricity", sys.argv[1], 1000),
        ("Mixed, 40,000 occasions", None, 500),
    ):
        peer = show(task, f"xlogit, {draws:,} draws", alone(xlogit, path, draws))
        formula = " + ".join(panels.ELECTRICITY) if path else FIXED
        options = {"random": dict.fromkeys(panels.ELECTRICITY if path else RANDOM, "normal")}
        show("", f"`draws={draws}`", alone(ours, path, formula, "Mixed", options | {"draws": draws}), peer)
        default = show("", "default draws", alone(ours, path, formula, "Mixed", options), peer)
    with_gamma("Mixed", options, default)
    peer = show("Three classes, 40,000 occasions", "lcl-choice, one start", alone(lcl))
    show("", "one start", alone(ours, None, FIXED, "LatentClass", {"classes": 3, "starts": 1}), peer)
    default = show("", "default multistart", alone(ours, None, FIXED, "LatentClass", {"classes": 3}), peer)
    with_gamma("LatentClass", {"classes": 3}, default)
