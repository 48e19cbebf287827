"""Guesses of the brand bought that need no model."""

from functools import partial

import numpy as np
import polars as pl

from brandchoice.applying.setting import Piece
from brandchoice.arrays import Floats, Ints
from brandchoice.execution.households import Households
from brandchoice.prediction.predictors import FORECAST, ONE_STEP

RULES = ("same as last time", "same as the last one fitted", "the market leader")
RIVAL_OF = (ONE_STEP, FORECAST, FORECAST)  # the method that knows as much as each rule


def baseline_hits(pieces: Households) -> pl.DataFrame:
    *hits, weight = pieces.sum(partial(_hits, pieces.sum(_purchases)))
    rates = np.array(hits) / (weight or np.nan)
    return pl.DataFrame({"baseline": RULES, "compare_with": RIVAL_OF, "hit_rate": rates})


def _purchases(piece: Piece) -> Ints:
    count = piece.grid.n_alternatives
    return np.bincount(piece.grid.choice, minlength=count + 1)[:count]


def _hits(purchases: Ints, piece: Piece) -> Floats:
    """For each rule, and then the whole weight. Where a rule has no brand on offer, it takes the leader."""
    grid, span = piece.grid, piece.grid.span
    offered, owner = grid.modelled(grid.alternative), grid.modelled(grid.owner)
    leader = np.take_along_axis(offered, np.append(purchases, -1)[offered].argmax(axis=0)[None], 0)[0]
    guesses = []
    for earlier in (span.modelled - 1, span.first[owner] - 1):
        brand = grid.choice[np.maximum(earlier, 0)]
        usable = (
            (earlier >= span.begin[owner]) & (brand < grid.n_alternatives) & (offered == brand).any(axis=0)
        )
        guesses.append(np.where(usable, brand, leader))
    return np.append(
        (np.array([*guesses, leader]) == grid.modelled(grid.choice)) @ grid.weight, grid.weight.sum()
    )
