"""A user's starting values, which are on the scale of the reported coefficients."""

from collections.abc import Mapping

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.uncertainty import with_slopes
from brandchoice.models.likelihood import Likelihood

MOST_STEPS = 30


def started_at(likelihood: Likelihood, theta: Floats, start: Mapping[str, float]) -> Floats:
    """The θ that reports these values, and otherwise what this one does. Newton's method finds it, so that no
    model has to say how."""
    parameters, meanings = likelihood.parameters, likelihood.meanings
    theta = parameters.allowed(theta)
    names, wanted, _ = with_slopes(likelihood.report, theta)
    theta = theta.copy()
    for name, value in start.items():
        if name not in names:
            raise unknown("coefficient to start called", name, names)
        meaning = meanings[name]
        if not meaning.lower <= meaning.from_reported(value) <= meaning.upper:
            raise BrandChoiceError(f"The start of `{name}`, {value:g}, is outside its bounds.")
        wanted[names.index(name)] = value
        if (meaning.smoothing or meaning.kind == "scale") and meaning.free:
            theta[parameters.position[name]] = meaning.from_reported(value)
    free = parameters.free_except([*parameters.smoothing, *parameters.of_kind("scale")])
    for _ in range(MOST_STEPS):
        reported, values, slopes = with_slopes(likelihood.report, theta)
        usable = np.isfinite(values + wanted) if reported == names else np.zeros(len(values), np.bool_)
        if not usable.any():  # at a limit of γ, other coefficients are reported
            break
        slopes = parameters.ties.pooled(slopes)[np.ix_(usable, free)]
        step = np.linalg.lstsq(slopes, (wanted - values)[usable])[0]
        theta[free] += step
        theta = parameters.allowed(theta)
        if (np.abs(step) <= 1e-9 * np.abs(theta[free])).all():
            break
    return theta
