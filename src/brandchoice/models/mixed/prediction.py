"""A mixed logit's probabilities, each given the household's earlier purchases."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.kernels.draws import Proposal
from brandchoice.kernels.mixed import block_for
from brandchoice.kernels.one_step import Predictions, Stage, kept_for, one_step_ahead
from brandchoice.kernels.sweep import VALUE, sweep_for
from brandchoice.models.components import Shifts
from brandchoice.models.mixed.layout import Layout
from brandchoice.models.mixed.proposals import Place, laplace
from brandchoice.terms.chunk import Chunk


def predictions(
    layout: Layout,
    theta: Floats,
    chunk: Chunk,
    conditional: bool,
    shifts: Shifts | None,
    proposal_at: Callable[[Place], Proposal],
) -> Predictions:
    """A household's draws are placed anew each time its history has grown fourfold."""
    design, shape = layout.design, chunk.alternative.shape
    shifts, count = shifts or Shifts([], np.empty((0, 0, *shape)), False), len(design.alternatives)
    moved = np.zeros((len(shifts.moves), count, count if shifts.cross else 1))
    out = Predictions(np.zeros(shape), design.column_of[shifts.positions], shifts.moves, chunk.weight, moved)
    data = layout.purchases(theta, chunk, centre=False)
    start, sizes = chunk.start[:-1], np.diff(chunk.start)
    renewals = [2 * 4**k for k in range(12) if conditional and 2 * 4**k < sizes.max()]
    mixing, work = layout.mixing(theta, chunk.traits), sweep_for(data, VALUE)
    block = block_for(mixing, layout.chain, VALUE)
    for first, end in pairwise([0, *renewals, sizes.max()]):
        stage = Stage(start, start + np.minimum(first, sizes), start + np.minimum(end, sizes), conditional)
        proposal = proposal_at(laplace(layout, theta, chunk, data, np.where(first < sizes, first, 0)))
        kept = kept_for(work, proposal)
        one_step_ahead(
            data, layout.kappa(theta), mixing, proposal, layout.chain.values, stage, block, kept, out
        )
    return out
