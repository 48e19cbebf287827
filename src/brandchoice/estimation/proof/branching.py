"""Branch and bound over the smoothing constants, to prove that no parameters beat the best fit."""

import math
from itertools import pairwise, product

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimiser import evaluate
from brandchoice.estimation.proof.boxes import FIRST_WIDTH, Bounded, Bounder, Box, Signs

MOST_BOXES = 20_000
NARROWEST = 2.0**-24
SHRINKAGE = 16  # of the slack when a span is halved: usually 8, and seldom more than this


def best_bound(bounder: Bounder) -> float:
    """An upper bound on the log-likelihood, or infinity. Adds to the findings any better fit it meets."""
    problem, findings = bounder.problem, bounder.findings
    boxes = [(box, None) for signs in bounder.rests for box in _first_boxes(bounder, signs)]
    bound, spent, pending = -np.inf, 0, list[tuple[Box, Floats | None]](boxes)
    while pending := [each for each in pending if _in_order(bounder, each[0])]:
        left = sum(box.widths.prod() for box, _ in pending) / len(bounder.rests)
        problem.progress.show("Proving the best", 1 - left)
        spent += len(pending)
        last_try = spent + 2 * len(pending) > MOST_BOXES or min(b.widest for b, _ in pending) < NARROWEST
        target = findings.best.value + bounder.tolerance
        solved = problem.run(bounder.bound(box, target, last_try, near) for box, near in pending)
        _look_for_better(bounder, [s for (b, _), s in zip(pending, solved, strict=True) if b.widest < 1 / 30])
        if findings.best.status in ("runaway", "unfinished"):
            return np.inf
        tried, pending = zip(pending, solved, strict=True), []
        for (box, _), each in tried:
            if last_try or each.bound <= findings.best.value + bounder.tolerance:
                bound = max(bound, each.bound)
            else:
                near = each.relaxed.nearest_theta(each.point.theta) if box.widest < 1 / 12 else None
                pending += [(piece, near) for piece in _pieces(bounder, box, each)]
    return bound


def _first_boxes(bounder: Bounder, signs: Signs) -> list[Box]:
    """A term that has the wrong sign will rest at 0, where its γ hardly matters."""
    right = np.equal(signs, bounder.signs_of(bounder.centre))
    cuts = []
    for axis in bounder.axes:
        active = any(
            right[k] and axis.position in each.gammas for k, each in enumerate(bounder.design.dynamic)
        )
        count = math.ceil(axis.length / (FIRST_WIDTH * len(bounder.axes) * (1 if active else 2)))
        cuts.append(list(pairwise(np.linspace(0, 1, count + 1).tolist())))
    return [Box(spans, signs) for spans in product(*cuts)]


def _in_order(bounder: Bounder, box: Box) -> bool:
    """Twins can be swapped, so a box with the longer memory first has nothing new."""
    spans = dict(zip(bounder.gammas, box.spans, strict=True))
    return all(spans[short.gammas[0]][0] < spans[long.gammas[0]][1] for short, long in bounder.design.twins)


def _slack(bounder: Bounder, solved: Bounded) -> tuple[Floats, Floats]:
    """Each axis's part in the slack, up to a common factor, is about size × width^power."""
    design, relaxed = bounder.design, solved.relaxed
    effects = np.abs(relaxed.basis @ solved.point.theta) * solved.point.evaluation.spread
    sizes, powers = np.zeros(len(bounder.axes)), np.full(len(bounder.axes), 3.0)
    for k, at in enumerate(bounder.gammas):
        own = [each for each in design.dynamic if at in each.gammas]
        sizes[k] = sum(effects[design.column_of[each.position]] for each in own)
        if len(own) > 1 or own[0].term.kinked:
            sizes[k], powers[k] = sizes[k] / 30, 2.0
    return np.maximum(sizes, 1e-4 * sizes.max() + 1e-300), powers


def _pieces(bounder: Bounder, box: Box, solved: Bounded) -> list[Box]:
    """Halves the axis with most slack, and goes on around the best fit while that looks needed."""
    if solved.relaxed.close:  # the slack comes from the range that both constants span together
        short, long = (bounder.gammas.index(each.gammas[0]) for each in solved.relaxed.close)
        if 2 * box.widths[[short, long]].max() > box.widest:
            return [part for half in box.halves(short) for part in half.halves(long)]
    best, (sizes, powers) = bounder.findings.best, _slack(bounder, solved)
    places = [axis.place(best.theta[axis.position]) for axis in bounder.axes]
    pieces, slack = list[Box](), solved.point.value - best.value
    for _ in range(8):
        halves = box.halves(int(np.argmax(sizes * box.widths**powers)))
        slack /= SHRINKAGE
        holding = [half for half in halves if half.holds(places, bounder.signs_of(best.theta))]
        if not (holding and slack > bounder.tolerance and box.widest > 256 * NARROWEST):
            return pieces + halves
        box = holding[0]
        pieces += [half for half in halves if half is not box]
    return [*pieces, box]


def _look_for_better(bounder: Bounder, solved: list[Bounded]) -> None:
    """A narrow box that stays above the best fit may hold a maximum that the search missed."""
    problem, findings = bounder.problem, bounder.findings
    above = [each for each in solved if each.point.value > findings.best.value + bounder.tolerance]
    highest = sorted(above, key=lambda each: -each.point.value)[:3]
    thetas = [each.relaxed.nearest_theta(each.point.theta) for each in highest]
    values = [each.value for each in problem.run(evaluate(problem.likelihood, theta) for theta in thetas)]
    if values and max(values) > findings.best.value + bounder.tolerance / 10:
        findings.climb_from([thetas[int(np.argmax(values))]])
