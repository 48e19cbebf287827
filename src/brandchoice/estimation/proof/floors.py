"""Lower bounds that hold for every γ in a span, in a model with one dynamic feature.

Each takes the enclosure that is least kind to the choices. The likelihood is concave in the coefficients of
its rows, so over a polygon of them it is least at a corner.
"""

from functools import partial

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimiser import Job
from brandchoice.estimation.proof.relaxation import enclosed, spans_of
from brandchoice.models.likelihood import Likelihood
from brandchoice.models.logit import choose, utility
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.history.filter import VALUES, Form
from brandchoice.terms.history.loyalty import Loyalty
from brandchoice.terms.history.term import Spans

_TO_CORNERS = np.array([[1, 0, 0], [0, 1, 0], [-0.5, -0.5, 2]])  # from the ends and the middle of an arc


def floor_of(likelihood: Likelihood, a: float, b: float, thetas: Floats, form: Form = VALUES) -> Job[float]:
    """Of the profile or, in another `form`, of the best fit with that column in place of loyalty's. It is
    tight if `thetas` fit well at a, at b and half-way."""
    design, [each], h = likelihood.design, likelihood.design.dynamic, b - a
    sign = np.copysign(1.0, thetas[2, each.position])
    thetas = likelihood.parameters.allowed(_TO_CORNERS @ thetas)
    sizes = np.maximum(sign * thetas[:, each.position], 0.0)
    coefs = np.array([design.coefficients(theta) for theta in thetas])
    coefs[:, design.first_dynamic :] = sign * sizes[:, None] * [[1, 0, 0], [1, h, 0], [1, h / 2, -h * h / 2]]
    assert isinstance(each.term, Loyalty)
    spans = spans_of(each, {each.gammas[0]: (a, b)}, thetas[0])
    values = yield partial(_values, each.term, spans, form, bool(sign < 0), coefs)
    values = values - [likelihood.penalty(theta) for theta in thetas]
    # The arc stays this side of the points half-way from its ends to the third corner.
    share = (sizes[:2] + 1e-300) / (sizes[:2] + sizes[2] + 2e-300)
    return float(np.minimum(values[:2], values[:2] + share * (values[2] - values[:2])).min())


def _values(term: Loyalty, spans: Spans, form: Form, upward: bool, coefs: Floats, chunk: Chunk) -> Floats:
    [(prepared, multiplier)], columns = chunk.prepared, np.empty((3, *chunk.alternative.shape))
    enclosed(partial(term.enclose, prepared, spans, form=form), multiplier, upward, columns)
    return np.array([chunk.weight @ choose(chunk, utility(chunk, columns, coef))[1] for coef in coefs])
