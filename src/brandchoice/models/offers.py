"""A chunk as the kernels with lanes of coefficients take it."""

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.offers import Purchases, lay_out
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Design


def purchases_of(
    design: Design, theta: Floats, chunk: Chunk, varying: Ints, centre: bool = True
) -> Purchases:
    """θ is the design's, and gives all coefficients but those at `varying`. Derivatives need columns measured
    from the chosen offer's. Predictions don't `centre` them, so that no choice affects its own."""
    count, n = len(design.alternatives), len(chunk.chosen)
    size, shared = np.count_nonzero(chunk.offered), design.coefficients(theta)[count:]
    columns = design.loaded[np.isin(design.loading, varying)] - count
    columns = columns[columns >= 0]
    shared[columns] = 0.0
    data = Purchases(
        np.empty(n + 1, np.int64),
        np.empty(n, np.int64),
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.empty((size, len(shared))),
        np.empty(size),
        np.zeros(len(shared)),
        design.unseen_weights(chunk, theta),
        columns,
        design.curved,
        count,
        count - design.skipped,
    )
    lay_out(
        chunk.static,
        design.dynamic_columns(chunk, theta),
        chunk.alternative,
        chunk.chosen,
        shared,
        centre,
        data,
    )
    return data
