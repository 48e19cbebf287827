"""Lower bounds that hold for every γ in a span, in a model with one dynamic feature.

Each takes the enclosure that is least kind to the choices. The likelihood is concave in the coefficients of
its rows, so over a polygon of them it is least at a corner.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimiser import Job
from brandchoice.estimation.proof.relaxation import enclosed, spans_of
from brandchoice.models.likelihood import Likelihood
from brandchoice.models.logit import choose, utility
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.history.loyalty import Loyalty
from brandchoice.terms.history.term import Spans


def profile_floor(likelihood: Likelihood, a: float, b: float, thetas: Sequence[Floats]) -> Job[float]:
    """Of the profile. It is tight if `thetas` fit well at a, at b and half-way."""
    [each], (first, last, middle) = likelihood.design.dynamic, thetas
    sign, corners = (
        np.copysign(1.0, middle[each.position]),
        np.array([first, last, 2 * middle - (first + last) / 2]),
    )
    corners[:, each.position] = sign * np.maximum(sign * corners[:, each.position], 0.0)
    return _least(likelihood, a, b, None, corners, each.term.corners([(a, b)]).T)


def tangent_floor(likelihood: Likelihood, a: float, b: float, theta: Floats) -> Job[float]:
    """Of the fit with the loyalty column followed along its tangent from γ to θ's own constant c, which lies
    outside the span. If that beats the profile at γ, the profile slopes up towards c.

    The tangent is x(c) - (c - γ)² x[c, γ, γ].
    """
    c = float(theta[likelihood.design.dynamic[0].gammas[0]])
    rows = np.array([[1.0, c - a, -((c - end) ** 2)] for end in (a, b)])
    return _least(likelihood, a, b, c, np.array([theta, theta]), rows)


def _least(
    likelihood: Likelihood, a: float, b: float, node: float | None, thetas: Floats, rows: Floats
) -> Job[float]:
    design, [each] = likelihood.design, likelihood.design.dynamic
    coefs = np.array([design.coefficients(theta) for theta in thetas])
    coefs[:, design.first_dynamic :] = thetas[:, [each.position]] * rows
    spans, negative = spans_of(each, {each.gammas[0]: (a, b)}, thetas[0]), thetas[:, each.position].sum() < 0
    assert isinstance(each.term, Loyalty)
    values = yield partial(_values, each.term, spans, node, bool(negative), coefs)
    return float(min(value - likelihood.penalty(theta) for value, theta in zip(values, thetas, strict=True)))


def _values(
    term: Loyalty, spans: Spans, node: float | None, upward: bool, coefs: Floats, chunk: Chunk
) -> Floats:
    [(prepared, multiplier)], columns = chunk.prepared, np.empty((3, *chunk.alternative.shape))
    enclosed(partial(term.enclose, prepared, spans, node=node), multiplier, upward, columns)
    return np.array([chunk.weight @ choose(chunk, utility(chunk, columns, coef))[1] for coef in coefs])
