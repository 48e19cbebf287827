"""`shrunk(maker, size)`: brand constants that are pulled towards what their attributes suggest.

Constant j is a common level, plus an effect for each of its attributes' levels, plus a part of its own.
Those effects are normal with a wide spread, and the own parts with a spread of `sd`. The log-likelihood gains
the log of that density, which is concave in the constants.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.errors import BrandChoiceError
from brandchoice.terms.formula.syntax import Node, calls_to, word

NAME = "shrunk"
LEAST_SD, FIRST_SD, MOST_SD = 0.02, 0.7, 10.0
ATTRIBUTE_SD = 3.0


@dataclass(frozen=True)
class Shrinkage:
    attributes: tuple[str, ...]
    sd: float | None  # None until it has been estimated
    place: slice  # in the formula's text

    @classmethod
    def among(cls, tree: Node) -> Shrinkage | None:
        if not (calls := calls_to(NAME, tree)):
            return None
        call, sd = calls[0], None
        if len(calls) > 1 or call not in (tree.children if tree.kind == "+" else (tree,)):
            raise BrandChoiceError(f"`{NAME}()` can stand once in a formula, as a term of its own.")
        for option in (each for each in call.children if each.kind == "option"):
            [value] = option.children
            if (
                option.value != "sd"
                or value.kind != "number"
                or not LEAST_SD <= float(value.value) <= MOST_SD
            ):
                raise BrandChoiceError(
                    f"`{call.source}` can't take `{option.source}`. It takes attributes, and an `sd` from "
                    f"{LEAST_SD} to {MOST_SD:g}."
                )
            sd = float(value.value)
        names = (word(call, each) for each in call.children if each.kind != "option")
        return cls(tuple(dict.fromkeys(names)), sd, call.place)

    def stated_in(self, formula: str, sd: float) -> str:
        """The formula with this `sd` written into its call."""
        opened = formula[: self.place.stop - 1].rstrip().removesuffix(",")
        return f"{opened}{', ' * bool(self.attributes)}sd={sd:.3g}{formula[self.place.stop - 1 :]}"


@dataclass
class Prior:
    levels: list[tuple[str | None, ...]]  # of each attribute, for each alternative
    count: int
    brands: list[int]  # whose constants lead θ; any other's is 0
    sd: float
    weight: float = 1.0  # the mean weight of a purchase

    def precision_at(self, sd: float) -> Floats:
        """Of the constants in θ. It takes no notice of their common level."""
        covariance = sd * sd * np.eye(self.count)
        for levels in self.levels:
            codes = np.unique([each or "" for each in levels], return_inverse=True)[1]
            covariance += ATTRIBUTE_SD**2 * (codes[:, None] == codes)
        inverse = np.linalg.inv(covariance)
        level = inverse.sum(axis=0)
        return (inverse - np.outer(level, level) / level.sum())[np.ix_(self.brands, self.brands)]

    @cached_property
    def _precision(self) -> Floats:
        return self.precision_at(self.sd)

    @property
    def curvature(self) -> Floats:
        return self.weight * self._precision

    def penalty(self, theta: Floats) -> float:
        constants = theta[: len(self.brands)]
        return self.weight * float(constants @ self._precision @ constants) / 2
