"""A mixed logit's probabilities, each given the household's earlier purchases."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from brandchoice.arrays import Floats, Ints, normalised
from brandchoice.kernels.logit import softmax
from brandchoice.models.likelihood import Component
from brandchoice.models.mixed.layout import Layout
from brandchoice.models.mixed.proposals import Place, laplace
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.history.unseen import past_shares


class _Occasions(NamedTuple):
    """Occasions run along the last axis of each."""

    base: Floats
    x: Floats
    alternative: Ints
    omega: Floats
    chosen: Ints


def one_step_components(
    layout: Layout,
    theta: Floats,
    chunk: Chunk,
    conditional: bool,
    drawn: Callable[[Place], tuple[Floats, Floats]],
) -> Iterator[Component]:
    """`drawn` gives draws (H, Q, R) and their log weights. They are placed anew each time the history has
    grown fourfold."""
    design, position = layout.design, chunk.position
    dynamic = design.dynamic_columns(chunk, theta)
    omega = design.unseen_weights(chunk, theta).T
    whole = _Occasions(*layout.split_utility(theta, chunk, dynamic), chunk.alternative, omega, chunk.chosen)
    household = chunk.per_occasion(np.arange(chunk.n_households))
    renewals = [2 * 4**k for k in range(12) if conditional and 2 * 4**k <= position.max()]
    stages, logs = [], None
    for begin, end in pairwise([0, *renewals, len(position)]):
        z, prior = drawn(laplace(layout, theta, chunk, dynamic, begin))
        logs = np.empty((z.shape[2], len(position))) if logs is None else logs
        stages.append(np.moveaxis(layout.thetas_at(theta, chunk.traits, z), 2, 0))
        now = np.flatnonzero((position >= begin) & (position < end))
        logs[:, now] = prior.T[:, household[now]]
        if conditional:
            seen = np.flatnonzero(position < end)
            parts = _Occasions._make(each.take(seen, axis=-1) for each in whole), household[seen]
            at = np.searchsorted(seen, now)
            for row, own in zip(logs, stages[-1], strict=True):
                running = np.append(0.0, np.cumsum(_under(layout, *parts, own)[1]))
                row[now] += running[at] - running[at - position[now]]
    assert logs is not None
    rows = np.searchsorted(renewals, position, side="right") * chunk.n_households + household
    for draw, weight in enumerate(normalised(logs, 0)[0]):
        own = np.concatenate([stage[draw] for stage in stages])
        yield Component(weight, own, _under(layout, whole, rows, own)[0], rows)


def _under(layout: Layout, occasions: _Occasions, rows: Ints, own: Floats) -> tuple[Floats, Floats]:
    """Probabilities, and the log of the chosen one, with each occasion's coefficients in own[rows]."""
    design = layout.design
    v = occasions.base + np.einsum("kjn,kn->jn", occasions.x, own[:, layout.varying].T.take(rows, axis=1))
    if design.unseen:
        constants = np.zeros((len(own), len(design.alternatives)))
        constants[:, design.with_constant] = own[:, : len(design.with_constant)]
        shares = past_shares(constants, own[0, design.unseen.at])
        pull = sum(occasions.omega[f.column] * own[:, f.position].take(rows) for f in design.unseen.fadings)
        v += pull * shares.take(rows * shares.shape[1] + occasions.alternative)
    v, log_chosen = np.ascontiguousarray(v), np.empty(len(rows))
    softmax(v, occasions.chosen, log_chosen)
    return v, log_chosen
