"""The chain rule from each household's η to the coefficients of the design's columns.

The kernels hold each η's "jet": its linked value and two derivatives. A column's coefficient is its own
value, times the scale's in willingness-to-pay space, and so any derivative is a product of jets too.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from brandchoice.arrays import Ints
from brandchoice.kernels.draws import IDENTITY
from brandchoice.kernels.mixed import Chain, Products
from brandchoice.terms.design import Design

JET = 3  # rows for each η


def chain_of(design: Design, link: Ints, scale: int | None) -> Chain:
    one = JET * (len(link) + 1)  # after the jets of these η and of one more come a row of 1 and a row of -1
    minus_one = one + 1

    def factors(e: int) -> list[int]:
        return [e] if scale in (None, e) else [e, scale]

    def jets(e: int, *by: int) -> list[int]:
        """The rows whose product is the coefficient of e, differentiated by each of `by`."""
        rows = [JET * each + by.count(each) for each in factors(e)]
        return [*rows, minus_one if e == scale else one, one][:3]

    linear = list(zip(design.loading.tolist(), design.loaded.tolist(), strict=True))
    values = [(column, jets(e), ()) for e, column in linear]
    slopes = [(column, jets(e, by), (by,)) for e, column in linear for by in factors(e)]
    curves = [
        (column, jets(e, a, b), (a, b))
        for e, column in linear
        for a, b in product(factors(e), repeat=2)
        if a != b or link[a] != IDENTITY
    ]
    # A derivative by a smoothing constant has a column of its own, with the feature's coefficient.
    slopes += [(column, jets(e), (gamma,)) for column, e, gamma in design.slopes]
    pairs = [(column, jets(e, by), (by, gamma)) for column, e, gamma in design.slopes for by in factors(e)]
    pairs += [(column, jets(e), (gamma, other)) for column, e, gamma, other in design.curves]
    curves += [(column, rows, by) for column, rows, (a, b) in pairs for by in ((a, b), (b, a))]
    if design.unseen:  # κ has the last of the two columns that follow the design's
        slopes.append((design.n_columns + 1, [one] * 3, (design.unseen.at,)))
    return Chain(_table(values, 0, 0), _table(slopes, 1, design.skipped), _table(curves, 2, design.skipped))


def _table(terms: Sequence[tuple[int, list[int], tuple[int, ...]]], order: int, skipped: int) -> Products:
    column, jets, by = (np.array([term[k] for term in terms], np.int64) for k in range(3))
    return Products(column - skipped, jets.reshape(len(terms), 3), by.reshape(len(terms), order))
